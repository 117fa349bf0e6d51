/* columns.h: the page's spans, as a column of varints for each field.
 *
 * Like values lie together, and times are steps, so a span compresses to a few bytes. */
#pragma once

#include "analysis/profile/ancestry.h"
#include "base/map.h"
#include "decoder/timeline/calls.h"
#include "output/export/export.h"
#include "output/export/labels.h"

// js/data.js reads them in this order.
enum tw_page_column {
	TW_COLUMN_SITE,
	TW_COLUMN_LEVEL, // the number of its ancestors in the page
	TW_COLUMN_FLAGS,
	TW_COLUMN_SECONDS, // the whole seconds of its start, less those of the span before
	TW_COLUMN_START,   // the rest of its start; if the seconds are equal, less that of the same
	TW_COLUMN_DURATION,
	TW_COLUMN_BELOW, // its duration less the least that it can be; signed
	TW_COLUMN_ABOVE, // the most that its duration can be, less that; signed
	TW_COLUMN_INSTRUCTIONS,
	TW_COLUMN_ID, // less that of the span before; signed
	TW_COLUMNS,
};

// A function, and one place that calls it.
struct tw_page_site {
	uint32_t label;
	struct tw_line called_from; // a null file: unknown
};

struct tw_page_track {
	const struct tw_track *track;
	uint64_t spans;
	tw_time last_start;
	bool aside; // not in the choice: it holds a call to compare with
};

struct tw_page_trigger {
	struct tw_call call;
	uint64_t index; // of its first span, among all
};

// Start with only `labels.functions` set.
struct tw_page_spans {
	struct tw_buffer columns[TW_COLUMNS];
	struct tw_labels labels;
	TW_VEC(struct tw_page_site) sites;
	TW_VEC(struct tw_page_track) tracks; // none is empty
	TW_VEC(struct tw_page_trigger) triggers;
	uint64_t count, last_id;
	struct tw_map site_numbers, place_numbers, image_numbers;
	tw_ancestry open;
	bool aside, in_trigger;
};

// Appends the spans of a job. Those set aside do not count towards the page's limit.
bool tw_page_add_spans(struct tw_page_spans *spans, const struct tw_export *job, bool aside,
		       struct tw_error *err);
void tw_page_spans_free(struct tw_page_spans *spans);
