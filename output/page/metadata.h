/* metadata.h: all that the page shows besides its spans, as JSON. js/data.js gives the types. */
#pragma once

#include "output/page/columns.h"

// Appends one object. It also adds to `spans` the typical calls that its explanations refer to.
bool tw_page_add_metadata(struct tw_buffer *out, struct tw_page_spans *spans, struct tw_export *job,
			  struct tw_error *err);
