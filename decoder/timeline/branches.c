#include "decoder/timeline/branches.h"

#include "base/cleanup.h"
#include "decoder/timeline/filter.h"

struct tw_branch_cursor tw_branches_open(struct tw_timeline *timeline,
					 const struct tw_filter *filter, struct tw_error *err)
{
	struct tw_branch_cursor cursor = { .timeline = timeline, .filter = *filter, .err = err };
	tw_cleanup(tw_vec_free) tw_time_ranges ranges = { 0 };
	if (!tw_timeline_flow(timeline, &cursor.source, err) ||
	    !tw_filter_ranges(timeline, filter, &ranges, err))
		cursor.failed = true;
	else if (tw_filter_selects_calls(filter))
		cursor.spans = tw_spans_open(timeline, filter, TW_BY_ENTRY, err);
	else
		cursor.flow = tw_flow_cursor_open(cursor.source, ranges.items, ranges.len,
						  TW_DETAIL_BRANCHES, err);
	return cursor;
}

// Finds how many instructions of a range's flow precede a call, from the time of its start. False
// if that time leaves it open, or if the call's end is then not where it should be.
static bool place_call(struct tw_flow *flow, const struct tw_time_range *range,
		       const struct tw_span *call, uint64_t *before)
{
	struct tw_error ignored;
	tw_cleanup(tw_flow_cursor_close) struct tw_flow_cursor cursor =
		tw_flow_cursor_open(flow, range, 1, TW_DETAIL_CALLS, &ignored);
	if (!tw_flow_next_track(&cursor))
		return false;
	uint64_t count = 0;
	bool begun = false;
	for (const struct tw_branch_batch *batch; (batch = tw_flow_next(&cursor));)
		for (size_t i = 0; i < batch->len; i++) {
			const struct tw_branch *branch = &batch->items[i];
			count += branch->instructions;
			if (branch->time == call->start) {
				if (begun && count != *before)
					return false;
				begun = true;
				*before = count;
			}
			if (begun && branch->time == call->end &&
			    count == *before + call->instructions)
				return branch->time != call->start;
		}
	return false;
}

struct tw_branch_cursor tw_branches_of_call(struct tw_timeline *timeline,
					    const struct tw_call *call,
					    const struct tw_filter *found_by, struct tw_error *err)
{
	struct tw_branch_cursor cursor = { .timeline = timeline, .err = err };
	// One more chunk on each side gives the call's own the neighbours that they always have.
	struct tw_time_range range = { call->track, call->span.start, call->span.end, .margin = 1 };
	uint64_t before = 0;
	// With these, the call's edges need not be branches, or it may go on beyond them.
	uint32_t unplaced =
		TW_SPAN_CUT_START | TW_SPAN_INLINED | (found_by->until ? TW_SPAN_CUT_END : 0);
	if (!(call->span.flags & unplaced) && tw_timeline_flow(timeline, &cursor.source, err) &&
	    place_call(cursor.source, &range, &call->span, &before) &&
	    tw_vec_push(&cursor.calls, (struct tw_instruction_range){
					       before, before + call->span.instructions })) {
		cursor.flow =
			tw_flow_cursor_open(cursor.source, &range, 1, TW_DETAIL_BRANCHES, err);
		return cursor;
	}
	// Otherwise only the stack can tell where the call is.
	struct tw_filter filter = tw_call_window(timeline, call, found_by->inlined);
	return tw_branches_open(timeline, &filter, err);
}

static bool add_call(struct tw_branch_cursor *cursor, const struct tw_span *span)
{
	struct tw_instruction_range range = { span->first_instruction,
					      span->first_instruction + span->instructions };
	struct tw_instruction_range *last = cursor->calls.len ? tw_vec_last(&cursor->calls) : NULL;
	if (!last || range.after > last->last)
		return tw_vec_push(&cursor->calls, range) || tw_fail_memory(cursor->err);
	last->last = TW_MAX(last->last, range.last);
	return true;
}

// Finds the next track that holds selected calls, and opens the flow over it alone.
static void find_calls(struct tw_branch_cursor *cursor)
{
	struct tw_span_cursor *spans = &cursor->spans;
	cursor->calls.len = cursor->next_call = cursor->instructions = 0;
	while (!cursor->calls.len && tw_spans_next_track(spans))
		for (const struct tw_span *span; !cursor->failed && (span = tw_spans_next(spans));)
			cursor->failed = !add_call(cursor, span);
	cursor->failed |= spans->failed;
	tw_flow_cursor_close(&cursor->flow);
	if (!cursor->calls.len || cursor->failed)
		return;
	struct tw_time_range range =
		tw_filter_range(cursor->timeline, &cursor->filter, spans->track);
	cursor->flow =
		tw_flow_cursor_open(cursor->source, &range, 1, TW_DETAIL_BRANCHES, cursor->err);
}

bool tw_branches_next_track(struct tw_branch_cursor *cursor)
{
	while (tw_branches_next(cursor))
		continue;
	if (!cursor->failed && tw_filter_selects_calls(&cursor->filter))
		find_calls(cursor);
	if (cursor->failed || !tw_flow_next_track(&cursor->flow)) {
		cursor->failed |= cursor->flow.failed;
		cursor->track = NULL;
		return false;
	}
	cursor->track = cursor->flow.track;
	cursor->range = tw_filter_range(cursor->timeline, &cursor->filter, cursor->track);
	cursor->previous = (struct tw_branch){ .kind = TW_BRANCH_GAP };
	return true;
}

static bool in_selected_call(struct tw_branch_cursor *cursor, const struct tw_branch *branch)
{
	cursor->instructions += branch->instructions;
	// An event that is no instruction, such as a resume, belongs with the instruction after it.
	bool between = branch->kind == TW_BRANCH_RESUME || branch->kind == TW_BRANCH_INTERRUPT;
	uint64_t number = cursor->instructions + between;
	for (; cursor->next_call < cursor->calls.len; cursor->next_call++)
		if (number <= cursor->calls.items[cursor->next_call].last)
			return number > cursor->calls.items[cursor->next_call].after;
	return false;
}

// How many of the first branches of `rest` are selected. The one after them is judged too.
static size_t count_selected(struct tw_branch_cursor *cursor)
{
	const struct tw_branch *items = cursor->rest.items;
	size_t count = 0, len = cursor->rest.len;
	tw_time from = cursor->range.from, until = cursor->range.until;
	if (!cursor->calls.len && items[0].time >= from && items[len - 1].time <= until)
		return len;
	while (count < len && (!cursor->calls.len || in_selected_call(cursor, &items[count])) &&
	       items[count].time >= from && items[count].time <= until)
		count++;
	return count;
}

const struct tw_branch_batch *tw_branches_next(struct tw_branch_cursor *cursor)
{
	struct tw_branch_batch *rest = &cursor->rest;
	while (cursor->track) {
		const struct tw_branch_batch *batch =
			rest->len ? rest : tw_flow_next(&cursor->flow);
		if (!batch) {
			if (!(cursor->failed |= cursor->flow.failed))
				tw_timeline_add_seen(cursor->timeline, cursor->track,
						     &cursor->flow.totals);
			break;
		}
		*rest = *batch;
		size_t count = count_selected(cursor), judged = TW_MIN(count + 1, rest->len);
		if (count) {
			cursor->before = cursor->previous;
			cursor->selected = *rest;
			cursor->selected.len = count;
		}
		cursor->previous = rest->items[judged - 1];
		rest->items += judged;
		rest->len -= judged;
		if (count)
			return &cursor->selected;
	}
	return NULL;
}

void tw_branches_close(struct tw_branch_cursor *cursor)
{
	tw_flow_cursor_close(&cursor->flow);
	tw_spans_close(&cursor->spans);
	tw_vec_free(&cursor->calls);
}
