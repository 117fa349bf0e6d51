/* caveats.h: warns, on the timeline's stream for notes, of what a query's results lack.
 *
 * Call these once the selection has been read. */
#pragma once

#include "output/commands/query.h"

// Warns of gaps in the trace. Unless `allow_undecodable`, fails if none of it decoded.
bool tw_warn_of_gaps(const struct tw_query *query, bool allow_undecodable, struct tw_error *err);

// Warns of those losses that neither the reader nor tw_warn_of_gaps does.
bool tw_warn_of_losses(const struct tw_query *query, unsigned losses, struct tw_error *err);
