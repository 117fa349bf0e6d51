/* eh_frame.h: the frame description entries (FDEs) of .eh_frame. Private to image/. */
#pragma once

#include "image/elf/state.h"

struct tw_fde {
	uint64_t start, end;
	uint64_t lsda;          // the address of its exception table, or 0
	uint64_t previous;      // `start` of the FDE before it in the section, or 0
	bool signal;            // it is a signal trampoline: its CIE has the 'S' augmentation
	bool has_initial_rules; // it changes the CIE's rules at its start, as a function never does
	bool defines_cfa;       // and the first of those rules gives both a register and an offset
};

typedef TW_VEC(struct tw_fde) tw_fdes;

// By address, never overlapping.
const tw_fdes *tw_image_fdes(struct tw_image *image);
const struct tw_fde *tw_image_fde_at(struct tw_image *image, uint64_t address);

uint64_t tw_read_leb(struct tw_cursor *cur, bool is_signed);
// Reads a pointer in a DW_EH_PE encoding. `base` is the address of the cursor's first byte. An
// encoding that x86 toolchains do not use counts as an overrun.
uint64_t tw_read_pointer(const struct tw_image *image, struct tw_cursor *cur, uint64_t base,
			 uint8_t encoding);
