/* tracks.h: the page's snapshots, and their threads with the samples of each, as JSON. js/types.js
 * gives the types. */
#pragma once

#include "output/page/columns.h"

// Appends "events", "tracks" and "snapshots" to an open object.
void tw_page_add_tracks(struct tw_buffer *out, const struct tw_page_spans *spans,
			const struct tw_timeline *timeline);
