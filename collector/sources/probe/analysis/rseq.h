/* rseq.h: finds the critical sections of an image's restartable sequences.
 *
 * The kernel restarts one only if it finds the thread between two fixed addresses, so no part may
 * run in a stub. Nor may the store that arms it, just before, or the signature be overwritten. */
#pragma once

#include "collector/sources/probe/analysis/elf.h"

// What the C libraries and tcmalloc put before an abort handler.
#define TW_RSEQ_SIGNATURE "\x53\x30\x05\x53"

struct tw_critical_section {
	uint64_t start, length, abort;
};

typedef TW_VEC(struct tw_critical_section) tw_critical_sections;

// `absolute` says that the image is linked at a fixed address. False when memory runs out.
bool tw_rseq_find(struct tw_image *image, const tw_load_segments *segments, bool absolute,
		  tw_critical_sections *out);
