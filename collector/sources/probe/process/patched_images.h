/* patched_images.h: stores patched code in the recording, for PT decoders.
 *
 * A decoder follows the trace through the code, so it needs the bytes that really ran. The stubs
 * and the patched image each get their own build-id, by which perf also finds them in its cache. */
#pragma once

#include "collector/session/session.h"
#include "collector/sources/probe/codegen/stubs.h"

// Stores the patched image and the stubs as ELF files, and writes an MMAP2 record for each.
bool tw_patched_images_write(struct tw_session *session, const struct tw_task *task,
			     const struct tw_module *module, const struct tw_code_block *stubs,
			     const tw_patches *patches, uint64_t tsc, struct tw_error *err);
