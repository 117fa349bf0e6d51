/* function.h: describes a function of a live summary. */
#pragma once

#include "base/vec.h"

// The texts are untrusted, never null, and last as long as the reducer.
struct tw_live_function {
	const char *name, *image;
	bool undercounted; // not all its calls are seen
	bool dropped;      // because --max-overhead has taken its probes off
};

// By function. A function keeps its number from one reading to the next.
typedef TW_VEC(struct tw_live_function) tw_live_functions;
