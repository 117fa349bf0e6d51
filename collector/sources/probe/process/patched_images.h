/* patched_images.h: stores the patched code in the recording, for PT decoders. */
#pragma once

#include "collector/session/session.h"
#include "collector/sources/probe/codegen/stubs.h"

// Stores the patched image and the stubs as ELF files, and writes an MMAP2 record for each.
bool tw_patched_images_write(struct tw_session *session, const struct tw_task *task,
			     const struct tw_module *module, const struct tw_code_block *stubs,
			     const tw_patches *patches, struct tw_error *err);
