#include "decoder/timeline/spans.h"

#include "base/cleanup.h"
#include "base/wording.h"
#include "decoder/callstack/code_cache.h"
#include "decoder/timeline/filter.h"

#include <inttypes.h>

struct tw_span_position {
	struct tw_timeline *timeline;
	struct tw_filter filter;
	enum tw_order order;
	tw_time_ranges ranges;
	size_t next_range, next_batch;
	bool feeding; // the pass has events left
	struct tw_feeder *feeder;
	struct tw_builder builder;
	struct tw_span_filter selection;
};

static bool start(struct tw_span_position *at, struct tw_error *err)
{
	if (!tw_filter_ranges(at->timeline, &at->filter, &at->ranges, err))
		return false;
	enum tw_frames frames = at->order == TW_NO_SPANS ? TW_FRAMES_NONE
				: at->filter.inlined     ? TW_FRAMES_INLINED
							 : TW_FRAMES_CALLS;
	struct tw_reader *reader = tw_timeline_reader(at->timeline);
	at->feeder =
		reader->open_feeder(reader, at->ranges.items, at->ranges.len, frames, &at->builder);
	return at->feeder && !at->builder.failed;
}

struct tw_span_cursor tw_spans_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				    enum tw_order order, struct tw_error *err)
{
	struct tw_span_position *at = calloc(1, sizeof(*at));
	if (!at)
		return (struct tw_span_cursor){ .failed = !tw_fail_memory(err) };
	at->timeline = timeline;
	at->filter = order != TW_NO_SPANS ? *filter
					  : (struct tw_filter){ .snapshot = filter->snapshot,
								.thread = filter->thread };
	at->order = tw_filter_selects_calls(&at->filter) ? TW_BY_ENTRY : order;
	at->builder.err = err;
	at->selection.filter = &at->filter;
	at->selection.matcher.functions = tw_timeline_functions(timeline);
	at->selection.matcher.func = at->filter.function;
	return (struct tw_span_cursor){ .failed = !start(at, err), .position = at };
}

bool tw_snapshot_function(struct tw_timeline *timeline, const struct tw_snapshot *snapshot,
			  uint32_t *out, struct tw_error *err)
{
	struct tw_functions *functions = tw_timeline_functions(timeline);
	const struct tw_thread *thread =
		tw_recording_thread(tw_timeline_recording(timeline), snapshot->tid);
	*out = UINT32_MAX;
	if (!thread || !thread->space || !snapshot->address)
		return true;
	uint64_t until;
	struct tw_location location = tw_view_locate(
		tw_space_view(thread->space, snapshot->time, &until), snapshot->address);
	uint32_t symbol = location.image ? tw_image_symbol_at(location.image, location.address)
					 : TW_NO_SYMBOL;
	if (symbol == TW_NO_SYMBOL)
		return true;
	uint32_t count;
	enum tw_code_kind kind;
	const char *zone =
		tw_zone_of_marker(tw_image_symbols(location.image, &count)[symbol].name, &kind);
	return zone ? tw_functions_add_named(functions, zone, out, err)
		    : tw_functions_add_symbol(functions, location.image, symbol, out, err);
}

static bool find_trigger(struct tw_timeline *timeline, const struct tw_track *track,
			 struct tw_trigger_match *out, struct tw_error *err)
{
	if (!tw_track_has_trigger(timeline, track))
		return true;
	const struct tw_snapshot *snapshot =
		&tw_timeline_recording(timeline)->snapshots.items[track->snapshot];
	out->at_entry = snapshot->reason == TW_REASON_ENTRY || snapshot->reason == TW_REASON_MARKER;
	return tw_snapshot_function(timeline, snapshot, &out->function, err);
}

static void begin_pass(struct tw_span_position *at, enum tw_pass pass,
		       struct tw_trigger_match trigger)
{
	const struct tw_time_range *range = &at->ranges.items[at->next_range - 1];
	tw_builder_begin(&at->builder, range, pass, trigger);
	at->feeding = pass != TW_PASS_SECOND || !at->builder.order.logging;
	if (at->feeding)
		at->feeder->next_track(at->feeder, range);
	at->next_batch = 0;
}

// Feeds the builder until it has spans to release. False if the pass was over already.
static bool release_more(struct tw_span_cursor *cursor, struct tw_span_position *at)
{
	struct tw_builder *builder = &at->builder;
	if (!at->feeding || builder->failed)
		return false;
	tw_order_resume(&builder->order);
	at->next_batch = 0;
	const struct tw_totals *totals =
		tw_builder_wants_more(builder) ? at->feeder->feed(at->feeder) : NULL;
	if (totals && !builder->failed) {
		tw_builder_cut(builder);
		at->feeding = false;
		cursor->totals = *totals;
	}
	cursor->cycles_per_ns = builder->cycles_per_ns;
	return !builder->failed &&
	       tw_builder_check(builder, tw_order_release(&builder->order, !at->feeding));
}

// The same for a second pass that has a log to read.
static bool replay_more(struct tw_span_cursor *cursor, struct tw_span_position *at)
{
	struct tw_builder *builder = &at->builder;
	if (!tw_window_log_has_more(&builder->order.log) || builder->failed)
		return false;
	tw_order_resume(&builder->order);
	at->next_batch = 0;
	return tw_builder_check(builder, tw_order_replay(&builder->order, &cursor->cycles_per_ns));
}

static bool begin_track(struct tw_span_cursor *cursor, struct tw_span_position *at)
{
	cursor->track = at->ranges.items[at->next_range++].track;
	at->selection.call.open = at->selection.function.open = false;
	struct tw_trigger_match trigger = { .function = UINT32_MAX };
	if (at->order != TW_BY_ENTRY) {
		begin_pass(at, at->builder.order.sums ? TW_PASS_SUMS : TW_PASS_ANY_ORDER, trigger);
	} else if (!find_trigger(at->timeline, cursor->track, &trigger, at->builder.err)) {
		return false;
	} else if (tw_order_needs_two_passes(cursor->track)) {
		// The log is seldom smaller than the trace, and one that overflows is wasted work.
		size_t limit = tw_timeline_log_limit(at->timeline);
		at->builder.order.log_limit = cursor->track->bytes <= limit ? limit : 0;
		begin_pass(at, TW_PASS_FIRST, trigger);
		while (release_more(cursor, at))
			tw_order_log(&at->builder.order, cursor->cycles_per_ns);
		if (!at->builder.failed)
			begin_pass(at, TW_PASS_SECOND, trigger);
	} else {
		begin_pass(at, TW_PASS_WHOLE, trigger);
	}
	cursor->trigger = at->selection.trigger = trigger.function;
	return !at->builder.failed;
}

bool tw_spans_next_track(struct tw_span_cursor *cursor)
{
	while (tw_spans_next_batch(cursor))
		continue;
	struct tw_span_position *at = cursor->position;
	if (at && !cursor->failed) {
		if (at->next_range < at->ranges.len)
			return !(cursor->failed = !begin_track(cursor, at));
		if (at->filter.call == TW_CALL_ID && !at->selection.found_call)
			cursor->failed = !tw_fail(
				at->builder.err, TW_NOT_FOUND,
				TW_CLI_OR_LIBRARY("'tickwise calls --format csv' lists the ids",
						  "the table of calls lists the ids"),
				"no call has the id %" PRIu64, at->filter.call_id);
	}
	tw_spans_close(cursor);
	return false;
}

bool tw_spans_next_batch(struct tw_span_cursor *cursor)
{
	struct tw_span_position *at = cursor->position;
	cursor->next = cursor->end = NULL;
	if (!at || cursor->failed)
		return false;
	const struct tw_span_order *order = &at->builder.order;
	do {
		while (at->order != TW_NO_SPANS && at->next_batch < order->batches.len) {
			struct tw_span_batch batch = order->batches.items[at->next_batch++];
			if (tw_filter_selects_calls(&at->filter))
				tw_filter_spans(&at->selection, &batch);
			if (!batch.len)
				continue;
			cursor->next = batch.items;
			cursor->end = batch.items + batch.len;
			return true;
		}
	} while (release_more(cursor, at) || replay_more(cursor, at));
	if (at->filter.call == TW_CALL_ID && !at->builder.failed)
		tw_builder_check(&at->builder,
				 tw_timeline_add_call_flags(at->timeline, at->filter.call_id,
							    at->selection.call_flags));
	cursor->failed = at->builder.failed;
	if (cursor->track && !cursor->failed)
		tw_timeline_add_seen(at->timeline, cursor->track, &cursor->totals);
	return false;
}

void tw_spans_close(struct tw_span_cursor *cursor)
{
	struct tw_span_position *at = tw_take(cursor->position);
	if (!at)
		return;
	if (at->feeder)
		at->feeder->close(at->feeder);
	tw_builder_free(&at->builder);
	tw_vec_free(&at->selection.matcher.known);
	tw_vec_free(&at->ranges);
	free(at);
}

bool tw_timeline_sum(struct tw_timeline *timeline, const struct tw_filter *filter, tw_costs *sums,
		     struct tw_error *err)
{
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_ANY_ORDER, err);
	// Unless spans must be seen to be selected, the builder adds them up and returns none.
	if (spans.position && spans.position->order == TW_ANY_ORDER)
		spans.position->builder.order.sums = sums;
	while (tw_spans_next_track(&spans))
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			if (!tw_vec_fill(sums, (size_t)span->function + 1))
				return tw_fail_memory(err);
			tw_cost_add(&sums->items[span->function], span, span->unique);
		}
	return !spans.failed;
}

bool tw_timeline_read_totals(struct tw_timeline *timeline, const struct tw_filter *filter,
			     struct tw_error *err)
{
	struct tw_span_cursor spans = tw_spans_open(timeline, filter, TW_NO_SPANS, err);
	while (tw_spans_next_track(&spans))
		continue;
	return !spans.failed;
}
