/* summary.h: decides whether a query reads a recording's summary or its snapshots. */
#pragma once

#include "output/commands/query.h"

// What a query asks for that a summary cannot give.
struct tw_trace_need {
	const char *what;   // as in "--thread"; null if there is nothing
	const char *remedy; // for a recording without snapshots
	bool is_expected;   // the query never reads a summary, so no note need say that it does not
};

// Sets the filter's `summary`, before the filter is resolved.
bool tw_choose_summary(struct tw_query *query, struct tw_trace_need need, struct tw_error *err);
// Call it once the filter is resolved. A summary has no inlined calls, so this drops `inlined`
// from a filter that means one, or fails if its function has only such calls.
bool tw_check_summary_has_function(struct tw_query *query, struct tw_error *err);
