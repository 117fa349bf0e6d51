/* outline.h: writes calls as an indented tree for people, with repeated calls folded. */
#pragma once

#include "output/commands/query.h"

struct tw_outline;

enum tw_outline_shape {
	TW_OUTLINE_FOLDED,
	TW_OUTLINE_UNFOLDED,
	TW_OUTLINE_LIST, // calls in any order, each with its thread
};

bool tw_outline_open(const struct tw_query *query, enum tw_outline_shape shape,
		     struct tw_outline **out, struct tw_error *err);
// `level` counts from the outermost call that is shown.
bool tw_outline_add(struct tw_outline *outline, const struct tw_track *track,
		    const struct tw_span *span, uint32_t level, struct tw_error *err);
// Like tw_table_finish_after. It explains the marks that were used.
bool tw_outline_finish_after(struct tw_outline *outline, bool ok, struct tw_error *err);
void tw_outline_destroy(struct tw_outline **outline);
