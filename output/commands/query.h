/* query.h: a reading command's inputs and output, and the cells that several commands print. */
#pragma once

#include "analysis/profile/call_list.h"
#include "decoder/timeline/calls.h"
#include "output/table/table.h"

#define TW_DEFAULT_RECORDING "tickwise.data"

struct tw_query {
	struct tw_timeline *timeline;
	const struct tw_search *search; // that the recording was opened with
	struct tw_filter filter;        // resolved
	struct tw_display display;
	enum tw_unit unit;
	uint32_t max_depth; // below the outermost calls that pass the filter; UINT32_MAX for all
	tw_time min_duration;
	uint64_t limit;     // of rows; 0: none
	bool chose_slowest; // the filter's call was asked for as the slowest
};

static inline bool tw_query_is_text(const struct tw_query *query)
{
	return query->display.format == TW_FORMAT_TEXT;
}

// The losses (losses.h) of what the query selects, once that has been read.
bool tw_query_losses(const struct tw_query *query, unsigned *out, struct tw_error *err);
// The list of the calls that the query selects, which is yet to be opened.
struct tw_call_list tw_query_calls(const struct tw_query *query, enum tw_call_order order,
				   struct tw_error *err);

// Opens a table on the query's display, with the query's limit.
bool tw_query_table(const struct tw_query *query, const struct tw_column *columns, size_t count,
		    struct tw_table **out, struct tw_error *err);

// The title of a column of instructions, or null if they are not counted or are the unit of time.
const char *tw_instructions_title(const struct tw_query *query);
// Writes a count, or null if the source does not count instructions.
void tw_instructions_cell(const struct tw_query *query, struct tw_table *table, uint64_t count);

// Writes the cells `file` and `line`.
void tw_line_cells(struct tw_table *table, struct tw_line line);
// Red for a gap, dim for [kernel] and the other pseudo-functions, otherwise plain.
enum tw_style tw_function_style(uint32_t function);

// In text, the line that introduces a track's rows.
void tw_track_heading(const struct tw_query *query, struct tw_table *table,
		      const struct tw_track *track, bool first);
// Time since the start of a track's snapshot, in whole units, as --from and --until take it.
void tw_offset_cell(const struct tw_query *query, struct tw_table *table, const char *mark,
		    const struct tw_track *track, tw_time time);
// What goes before a duration in text: "≥" for a lower bound, "~" for an estimate.
const char *tw_duration_mark(const struct tw_query *query, uint32_t span_flags);

// What --capture kept of a call, or null. Only a trigger call has that. It is untrusted text.
const char *tw_captured_of(const struct tw_timeline *timeline, const struct tw_call *call);
