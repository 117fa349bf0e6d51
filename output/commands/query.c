/* query.c: the cells and headings that several commands share. */
#include "output/commands/query.h"

#include "analysis/rows/fields.h"
#include "decoder/timeline/losses.h"

#include <inttypes.h>
#include <string.h>

bool tw_query_losses(const struct tw_query *query, unsigned *out, struct tw_error *err)
{
	// The slowest call was chosen from all that were recorded.
	struct tw_filter all = query->filter;
	all.call = TW_CALL_ANY;
	unsigned of_all = 0;
	if (!tw_losses_find(query->timeline, &query->filter, out, err) ||
	    (query->chose_slowest && !tw_losses_find(query->timeline, &all, &of_all, err)))
		return false;
	*out |= of_all & TW_LOSS_OMITTED;
	return true;
}

struct tw_call_list tw_query_calls(const struct tw_query *query, enum tw_call_order order,
				   struct tw_error *err)
{
	return (struct tw_call_list){ .timeline = query->timeline,
				      .filter = &query->filter,
				      .order = order,
				      .max_level = query->max_depth,
				      .min_duration = query->min_duration,
				      .limit = query->limit,
				      .err = err };
}

bool tw_query_table(const struct tw_query *query, const struct tw_column *columns, size_t count,
		    struct tw_table **out, struct tw_error *err)
{
	if (!tw_table_open(&query->display, columns, count, query->unit, out, err))
		return false;
	tw_table_limit(*out, query->limit);
	return true;
}

const char *tw_instructions_title(const struct tw_query *query)
{
	return tw_counts_instructions(query->timeline) && query->unit == TW_UNIT_NS ? "instructions"
										    : NULL;
}

void tw_instructions_cell(const struct tw_query *query, struct tw_table *table, uint64_t count)
{
	if (tw_table_known(table, tw_counts_instructions(query->timeline)))
		tw_table_count(table, count);
}

void tw_line_cells(struct tw_table *table, struct tw_line line)
{
	tw_table_name(table, line.file);
	if (tw_table_known(table, line.file))
		tw_table_id(table, line.line);
}

enum tw_style tw_function_style(uint32_t function)
{
	if (tw_function_is_gap(function))
		return TW_STYLE_BAD;
	return function < TW_FUNCTION_FIRST ? TW_STYLE_DIM : TW_STYLE_PLAIN;
}

void tw_track_heading(const struct tw_query *query, struct tw_table *table,
		      const struct tw_track *track, bool first)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	enum tw_reason reason = track->snapshot < recording->snapshots.len
					? recording->snapshots.items[track->snapshot].reason
					: TW_REASON_UNKNOWN;
	char suffix[32] = "";
	if (reason != TW_REASON_UNKNOWN)
		snprintf(suffix, sizeof(suffix), " (%s)", tw_reason_name(reason));
	if (!first)
		tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	tw_table_line(table, TW_STYLE_BOLD, "Snapshot %u%s, thread %d%s%s", track->snapshot + 1,
		      suffix, track->thread->tid, *track->thread->name ? " " : "",
		      track->thread->name);
}

void tw_offset_cell(const struct tw_query *query, struct tw_table *table, const char *mark,
		    const struct tw_track *track, tw_time time)
{
	tw_time offset = time - tw_timeline_snapshot_start(query->timeline, track->snapshot);
	tw_table_marked_count(table, mark, TW_MAX(offset, 0) / TW_TIME_SCALE,
			      query->unit == TW_UNIT_NS ? " ns" : "");
}

const char *tw_duration_mark(const struct tw_query *query, uint32_t span_flags)
{
	// A clock that counts instructions stands still in a gap.
	if (span_flags & (query->unit == TW_UNIT_NS ? TW_SPAN_CUT : TW_SPAN_PARTIAL))
		return "≥";
	return span_flags & (TW_SPAN_START_ESTIMATED | TW_SPAN_END_ESTIMATED) ? "~" : "";
}

const char *tw_captured_of(const struct tw_timeline *timeline, const struct tw_call *call)
{
	if (!(call->span.flags & TW_SPAN_TRIGGER) || !tw_track_has_trigger(timeline, call->track))
		return NULL;
	return tw_timeline_recording(timeline)->snapshots.items[call->track->snapshot].captured;
}
