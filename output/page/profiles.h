/* profiles.h: the page's table, histograms and flame graph, as JSON. js/types.js gives the types.
 *
 * They are added up here and not in the page, so they do not depend on which spans it holds. */
#pragma once

#include "output/export/export.h"

// Appends one object, of the summary if `filter` means that. Gives the number of spans summed.
bool tw_page_add_profile(struct tw_buffer *out, struct tw_export *job,
			 const struct tw_filter *filter, uint64_t *spans, struct tw_error *err);
