/* resolve.h: checks a filter that a user typed against the recording, and completes it. */
#pragma once

#include "decoder/timeline/timeline.h"

// An unknown thread or function is refused with near matches, naming an inlined function sets
// `inlined`, and the slowest call becomes its id. Do this once, before opening a cursor.
bool tw_timeline_resolve(struct tw_timeline *timeline, struct tw_filter *filter,
			 struct tw_error *err);
