/* inject.h: stalls, sleeps, kernel time, faults and overflows that a test injects at a place in the
 * program. */
#pragma once

#include "tests/encoder/script.h"

struct tw_injection {
	enum tw_injection_kind {
		TW_INJECT_STALL,
		TW_INJECT_SLEEP,
		TW_INJECT_KERNEL,
		TW_INJECT_FAULT,
		TW_INJECT_OVERFLOW
	} kind;
	const char *function; // or null, and then `address` is in the image
	uint64_t address;
	bool before;   // just before the function is called, not at its first instruction
	double amount; // nanoseconds, or branches
	uint64_t nth;  // from 1; 0: each time
	uint64_t hits;
};

// Parses WHERE,AMOUNT[,N], and keeps pointers into the text.
bool tw_injection_parse(char *text, enum tw_injection_kind kind, struct tw_injection *out,
			struct tw_error *err);
// Whether it fires among the instructions between two steps. Counts the hit.
bool tw_injection_fires(struct tw_injection *injection, const struct tw_script_step *previous,
			const struct tw_script_step *step);
