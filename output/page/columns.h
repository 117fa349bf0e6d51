/* columns.h: the page's spans, as a column of varints for each field.
 *
 * Similar values lie together and times are delta-encoded, so a span compresses to a few bytes. */
#pragma once

#include "analysis/timeline/long_waits.h"
#include "analysis/timeline/merging.h"
#include "analysis/timeline/trigger_calls.h"
#include "base/map.h"
#include "decoder/events/detail.h"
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
	// Only merged spans have these: the fields of struct tw_merged.
	TW_COLUMN_SPANS,
	TW_COLUMN_BUSY,
	TW_COLUMN_OFF_CPU,
	TW_COLUMNS,
};

// The page gets only the flags of a span that are below this one.
#define TW_PAGE_MERGED TW_SPAN_HAS_OVERFLOW

// A function, and one of its call sites or kinds of wait.
struct tw_page_site {
	uint32_t label;             // an index in the list of labels
	struct tw_line called_from; // a null file: unknown
	struct tw_wait wait;
};

struct tw_page_track {
	const struct tw_track *track;
	uint64_t spans;
	tw_time start, end, last_start;    // of its spans
	tw_time traced_from, traced_until; // which a filter does not narrow
	bool baseline; // it holds only a typical call, added to compare a slow one with
};

// A zeroed one is empty.
struct tw_page_spans {
	struct tw_buffer columns[TW_COLUMNS];
	TW_VEC(struct tw_page_site) sites;
	TW_VEC(struct tw_page_track) tracks; // none is empty
	struct tw_trigger_calls triggers;    // outside the baseline tracks
	struct tw_long_waits waits;          // likewise
	uint64_t count, merged, last_id;
	// Dense numbers for images, (image, address) pairs, kinds of wait and sites, so that each
	// key fits 64 bits.
	struct tw_map image_numbers, address_numbers, wait_numbers, site_numbers;
	tw_ancestry open;
};

// Appends the spans that a filter selects, pruned as the job says.
bool tw_page_add_spans(struct tw_page_spans *spans, struct tw_export *job,
		       const struct tw_filter *filter, const struct tw_merge_plan *plan,
		       bool baseline, struct tw_error *err);
void tw_page_spans_free(struct tw_page_spans *spans);
