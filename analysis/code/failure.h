/* failure.h: tells whether code leads straight to a failure, and of which kind.
 *
 * Nothing in the code says why a path ends, so the kind comes from the function that the language's
 * runtime has for reporting it. */
#pragma once

#include "analysis/code/disassembly.h"

#define TW_STACK_PROTECTOR "stack-protector"

struct tw_failure {
	const char *kind; // "bounds", "assert" and so on; null if the code does not fail
	uint64_t address; // of the call or the trap that ends it
};

struct tw_failure tw_failure_from(const struct tw_disassembler *disassembler,
				  struct tw_image *image, uint64_t address);
