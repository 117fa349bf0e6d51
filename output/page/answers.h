/* answers.h: what the page says of its trigger calls and its long waits, as JSON. js/types.js gives
 * the types. */
#pragma once

#include "output/page/columns.h"

// Appends "triggers", "answers" and "wakeups" to an open object. It also adds to `spans` the
// typical calls that the answers refer to.
bool tw_page_add_answers(struct tw_buffer *out, struct tw_page_spans *spans, struct tw_export *job,
			 struct tw_error *err);
