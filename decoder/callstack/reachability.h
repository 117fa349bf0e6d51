/* reachability.h: what a function's code can do from some address on, found by following every
 * path.
 *
 * Calls are taken to return. Where the paths cannot all be followed, as at a jump table, everything
 * is taken to be possible. */
#pragma once

#include "base/map.h"
#include "decoder/functions.h"

enum tw_reach {
	TW_REACH_RETURN = 1 << 0,    // it can return to its caller
	TW_REACH_TAIL_CALL = 1 << 1, // it can jump to another function
	// It can make the call that leads to the start once more: from an entry, that is direct
	// recursion; from a return address, a loop around that call.
	TW_REACH_AGAIN = 1 << 2,
	TW_REACH_ALL = (1 << 3) - 1,
};

// Zero all but `functions`.
struct tw_reachability {
	struct tw_functions *functions;
	struct tw_map known;
};

// Returns tw_reach bits. `address` is in the function's image; 0 stands for its entry.
unsigned tw_reachable(struct tw_reachability *memo, uint32_t function, uint64_t address);
