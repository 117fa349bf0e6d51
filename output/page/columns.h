/* columns.h: the page's spans, as a column of varints for each field.
 *
 * Similar values lie together and times are delta-encoded, so a span compresses to a few bytes. */
#pragma once

#include "analysis/timeline/trigger_calls.h"
#include "base/map.h"
#include "output/export/export.h"

// js/data.js reads them in this order. A delta is from the previous span, and a signed value is
// zigzag-encoded.
enum tw_page_column {
	TW_COLUMN_SITE,
	TW_COLUMN_LEVEL, // the number of its ancestors in the page
	TW_COLUMN_FLAGS,
	TW_COLUMN_SECONDS, // the whole seconds of its start, as a delta within the track
	TW_COLUMN_START,   // the fraction of a second; as a delta if the seconds did not change
	TW_COLUMN_DURATION,
	TW_COLUMN_BELOW, // duration - duration_min; signed
	TW_COLUMN_ABOVE, // duration_max - duration; signed
	TW_COLUMN_INSTRUCTIONS,
	TW_COLUMN_ID, // a signed delta
	TW_COLUMNS,
};

// A function, and one of its call sites.
struct tw_page_site {
	uint32_t label;             // an index in the list of labels
	struct tw_line called_from; // a null file: unknown
};

struct tw_page_track {
	const struct tw_track *track;
	uint64_t spans;
	tw_time last_start;
	bool baseline; // it holds only a typical call, added to compare a slow one with
};

// A zeroed one is empty.
struct tw_page_spans {
	struct tw_buffer columns[TW_COLUMNS];
	TW_VEC(struct tw_page_site) sites;
	TW_VEC(struct tw_page_track) tracks; // none is empty
	struct tw_trigger_calls triggers;    // outside the baseline tracks
	uint64_t count, last_id;
	// Dense numbers for images, (image, address) pairs and (pair, function) sites, so that each
	// key fits 64 bits.
	struct tw_map image_numbers, address_numbers, site_numbers;
	tw_ancestry open;
};

// Appends the spans that the job selects; or, with a `baseline` filter, the spans that it selects,
// which may exceed the page's limit.
bool tw_page_add_spans(struct tw_page_spans *spans, struct tw_export *job,
		       const struct tw_filter *baseline, struct tw_error *err);
void tw_page_spans_free(struct tw_page_spans *spans);
