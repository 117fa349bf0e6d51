/* eh_frame.h: the entries of .eh_frame, each of which describes one stretch of code. Private to
 * image/. */
#pragma once

#include "image/internal.h"

struct tw_frame {
	uint64_t start, end;
	uint64_t lsda;     // the address of its exception table, or 0
	uint64_t previous; // the start of the entry before it in the section, or 0
	bool signal;       // a signal handler returns to it
	bool inherits; // its rules change before its first instruction, as no function's need to
};

typedef TW_VEC(struct tw_frame) tw_frames;

// By address, never overlapping.
const tw_frames *tw_image_frames(struct tw_image *image);
const struct tw_frame *tw_image_frame_at(struct tw_image *image, uint64_t address);

uint64_t tw_read_uleb(struct tw_cursor *cur);
// Reads a pointer in a DW_EH_PE encoding. `base` is the address of the cursor's first byte. An
// encoding that x86 toolchains do not use counts as an overrun.
uint64_t tw_read_pointer(const struct tw_image *image, struct tw_cursor *cur, uint64_t base,
			 uint8_t encoding);
