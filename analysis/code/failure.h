/* failure.h: tells whether code leads straight to a panic, an abort or a trap.
 *
 * The kind of failure comes from the name of the handler that it calls, such as __assert_fail. */
#pragma once

#include "analysis/code/disassembly.h"

#define TW_STACK_PROTECTOR "stack-protector"

struct tw_failure {
	const char *kind; // "bounds", "assert" and so on; null if the code does not fail
	uint64_t address; // of the call or the trap that ends it
};

struct tw_failure tw_failure_from(const struct tw_disassembler *disassembler,
				  struct tw_image *image, uint64_t address);
