/* caveats.h: warns, on the timeline's stream for notes, of what a query's results lack. */
#pragma once

#include "output/commands/query.h"

// Call it once the filter is resolved. A summary has no inlined calls, so this drops `inlined`
// from a filter that means one, or fails if its function has only such calls.
bool tw_check_summary_has_function(struct tw_query *query, struct tw_error *err);

// The rest are for when the selection has been read.

// Warns of gaps in the trace. Unless `allow_undecodable`, fails if none of it decoded.
bool tw_warn_of_gaps(const struct tw_query *query, bool allow_undecodable, struct tw_error *err);

// Finds which of the `relevant` losses the selection has, and warns of those that neither the
// reader nor tw_warn_of_gaps does. `slowest` says that its call was chosen as the slowest.
bool tw_warn_of_losses(const struct tw_query *query, bool slowest, unsigned relevant,
		       unsigned *losses, struct tw_error *err);
