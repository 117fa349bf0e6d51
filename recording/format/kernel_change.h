/* kernel_change.h: the kernel's KSYMBOL and TEXT_POKE records, by which it reports each change to
 * its own code. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum tw_kernel_change_kind {
	TW_KERNEL_POKE,        // `old_size` bytes were replaced by `size` others; either may be 0
	TW_KERNEL_BPF,         // a BPF function or trampoline was loaded
	TW_KERNEL_FUNCTION,    // tickwise read a new function, and wrote its bytes in a blob
	TW_KERNEL_OUT_OF_LINE, // room for ftrace or kprobes, which pokes will fill
};

struct tw_kernel_change {
	uint64_t time, address;
	uint32_t order; // among the records
	enum tw_kernel_change_kind kind;
	uint32_t size, old_size;
	const uint8_t *bytes;     // or null; of a poke, the old ones and then the new
	const char *name, *image; // unless it is a poke; untrusted
};

// Fills in all but the time and the order, from the body of a record. The name and the bytes point
// into that. False if the record is damaged, or only says that code is gone.
bool tw_kernel_change_decode(uint32_t type, struct tw_cursor *body, struct tw_kernel_change *out);
