/* calls.h: lists the calls of a timeline: a row each for programs, an indented tree for people. */
#pragma once

#include "output/commands/query.h"

// All but the first are largest first, and hold their rows in memory.
enum tw_call_order {
	TW_CALLS_BY_START,
	TW_CALLS_BY_DURATION,
	TW_CALLS_BY_SELF,
	TW_CALLS_BY_INSTRUCTIONS
};

struct tw_calls_options {
	enum tw_call_order order;
	bool all;      // text shows everything, although there is a trigger call
	bool unfolded; // text gives every repeated call its own row
};

bool tw_show_calls(const struct tw_query *query, const struct tw_calls_options *options,
		   struct tw_error *err);
