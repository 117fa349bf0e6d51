/* metadata.h: gathers all that the page shows: its spans, and the rest as JSON. js/types.js gives
 * the types. */
#pragma once

#include "output/page/columns.h"

// Appends one object to `out`, and fills `spans`, which must start zeroed.
bool tw_page_gather(struct tw_buffer *out, struct tw_page_spans *spans, struct tw_export *job,
		    struct tw_error *err);
