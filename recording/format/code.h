/* code.h: records of code that no file holds: which bytes were at an address from what time on,
 * and what they are called. A TW_BLOB_CODE is an image's name and a run of these. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define TW_JIT_IMAGE "[jit]"
// The pid of records about the kernel's code, as in perf.
#define TW_KERNEL_PID (-1)

// These numbers are stored in recordings.
enum tw_code_event {
	TW_CODE_LOADED = 1, // a function, which replaces whatever was there
	TW_CODE_MOVED,      // the function that began at `old_address` is now here
	TW_CODE_WRITTEN,    // whole instructions: a patch to a function, or else code with no name
};

struct tw_code_record {
	enum tw_code_event change;
	uint64_t time, address, size, old_address;
	const char *name;     // of a function that is loaded; untrusted
	const uint8_t *bytes; // unless it is moved
};

// Whether it has a size that is within the limit, and fits the address space.
bool tw_code_record_is_valid(const struct tw_code_record *record);
void tw_code_record_encode(struct tw_buffer *out, const struct tw_code_record *record);
// Its name and bytes point into the cursor's. False at the end, or if the cursor overruns.
bool tw_code_record_decode(struct tw_cursor *in, struct tw_code_record *out);
