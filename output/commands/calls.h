/* calls.h: prints the call timeline: an indented tree in text, a row per call in CSV and JSON. */
#pragma once

#include "analysis/profile/call_list.h"
#include "output/commands/query.h"

struct tw_calls_options {
	enum tw_call_order order;
	bool all;      // text shows every call, even if there are trigger calls
	bool unfolded; // text gives every repeated call its own row
};

bool tw_show_calls(const struct tw_query *query, const struct tw_calls_options *options,
		   struct tw_error *err);
