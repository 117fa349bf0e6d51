/* snapshots.c: why and when each snapshot was taken, and how much history it holds. */
#include "output/commands/overview.h"

#include "base/cleanup.h"
#include "decoder/timeline/calls.h"

#include <inttypes.h>
#include <time.h>

#define NS_PER_SECOND 1000000000

// What decoding tells of a snapshot.
struct history {
	tw_time first, last; // the events of its chosen threads
	tw_time duration;    // of its trigger call; 0: unknown
	bool known;
	size_t snapshot;
	tw_time key; // to sort by
};

typedef TW_VEC(struct history) histories;

static bool add_track(void *context, const struct tw_track *track, const struct tw_totals *totals,
		      struct tw_error *err)
{
	histories *all = context;
	if (!tw_vec_fill(all, (size_t)track->snapshot + 1))
		return tw_fail_memory(err);
	struct history *history = &all->items[track->snapshot];
	history->first = history->known ? TW_MIN(history->first, totals->first) : totals->first;
	history->last = TW_MAX(history->last, totals->last);
	history->known = true;
	return true;
}

static bool add_trigger(void *context, const struct tw_call *call, struct tw_error *err)
{
	(void)err;
	histories *all = context;
	if (call->track->snapshot < all->len && !(call->span.flags & TW_SPAN_CUT) &&
	    !all->items[call->track->snapshot].duration)
		all->items[call->track->snapshot].duration = tw_call_time(call);
	return true;
}

// The collector cannot time a short call that it caught with breakpoints, but the timeline can.
static bool find_durations(const struct tw_query *query, histories *all, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	if (!tw_vec_fill(all, recording->snapshots.len))
		return tw_fail_memory(err);
	bool untimed = false;
	for (size_t i = 0; i < recording->snapshots.len; i++) {
		const struct tw_snapshot *snapshot = &recording->snapshots.items[i];
		if (snapshot->duration < TW_TIME_MAX / TW_TIME_SCALE &&
		    recording->unit == query->unit)
			all->items[i].duration = (tw_time)snapshot->duration * TW_TIME_SCALE;
		untimed |= !all->items[i].duration && (snapshot->reason == TW_REASON_TRIGGER ||
						       snapshot->reason == TW_REASON_REGION);
	}
	struct tw_filter triggers = query->filter;
	triggers.call = TW_CALL_TRIGGER;
	return !untimed || tw_invocations_walk(query->timeline, &triggers, add_trigger, all, err);
}

// RFC 3339 in UTC for programs. People match it with logs, which are mostly in local time.
static void wall_time_cell(struct tw_table *table, uint64_t wall_ns, bool local)
{
	time_t seconds = wall_ns / NS_PER_SECOND;
	uint64_t ns = wall_ns % NS_PER_SECOND;
	struct tm parts;
	char date[40], zone[16];
	if (!wall_ns || !(local ? localtime_r : gmtime_r)(&seconds, &parts)) {
		tw_table_null(table);
	} else if (local) {
		strftime(date, sizeof(date), "%F %T", &parts);
		strftime(zone, sizeof(zone), "%z", &parts);
		tw_table_format(table, "%s.%06" PRIu64 " %s", date, ns / 1000, zone);
	} else {
		strftime(date, sizeof(date), "%FT%T", &parts);
		tw_table_format(table, "%s.%09" PRIu64 "Z", date, ns);
	}
}

static void id_cell(struct tw_table *table, int32_t id)
{
	if (id > 0)
		tw_table_id(table, id);
	else
		tw_table_null(table);
}

// An argument is a whole register, and nothing tells a number from an address.
static void argument_cell(struct tw_table *table, const struct tw_snapshot *snapshot, size_t index,
			  bool text)
{
	uint64_t value = snapshot->args[index];
	if (!snapshot->has_args)
		tw_table_null(table);
	else if (text && value <= UINT32_MAX)
		tw_table_id(table, value);
	else
		tw_table_address(table, value);
}

static bool write_snapshot(const struct tw_query *query, struct tw_table *table,
			   struct history history, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	const struct tw_snapshot *snapshot = &recording->snapshots.items[history.snapshot];
	const struct tw_thread *thread = tw_recording_thread(recording, snapshot->tid);
	bool text = tw_query_is_text(query);
	tw_table_id(table, history.snapshot + 1);
	tw_table_text(table, tw_reason_name(snapshot->reason));
	id_cell(table, snapshot->pid);
	id_cell(table, snapshot->tid);
	tw_table_text(table, thread && snapshot->tid > 0 ? thread->name : NULL);
	wall_time_cell(table, snapshot->wall_ns, text);
	if (history.duration)
		tw_table_time(table, history.duration);
	else
		tw_table_null(table);
	if (history.known)
		tw_table_time(table, history.last - history.first);
	else
		tw_table_null(table);
	tw_table_unit(table);
	argument_cell(table, snapshot, 0, text);
	argument_cell(table, snapshot, 1, text);
	return tw_table_end_row(table, err);
}

static int largest_first(const void *a, const void *b)
{
	const struct history *left = a, *right = b;
	int order = TW_COMPARE(right->key, left->key);
	return order ? order : TW_COMPARE(left->snapshot, right->snapshot);
}

static bool write_snapshots(const struct tw_query *query, enum tw_snapshot_order order,
			    struct tw_table *table, histories *all, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	const struct tw_filter *filter = &query->filter;

	all->len = 0;
	for (size_t i = 0; i < recording->snapshots.len; i++) {
		struct history history = all->items[i];

		history.snapshot = i;
		if (order != TW_SNAPSHOTS_BY_NUMBER)
			history.key = order == TW_SNAPSHOTS_BY_DURATION
					      ? history.duration
					      : history.last - history.first;
		if ((!filter->snapshot || filter->snapshot == i + 1) &&
		    (!filter->thread || history.known) && history.duration >= query->min_duration)
			all->items[all->len++] = history;
	}
	tw_vec_sort(all, largest_first);
	tw_vec_each(history, all)
		if (!write_snapshot(query, table, *history, err))
			return false;
	return true;
}

bool tw_show_snapshots(const struct tw_query *query, enum tw_snapshot_order order,
		       struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ "snapshot", "snapshot", TW_ALIGN_RIGHT },
		{ "reason", "reason", TW_ALIGN_LEFT },
		{ "pid", "pid", TW_ALIGN_RIGHT },
		{ "tid", "tid", TW_ALIGN_RIGHT },
		{ NULL, "thread", TW_ALIGN_LEFT },
		{ "wall_time", "when", TW_ALIGN_LEFT },
		{ "duration", "duration", TW_ALIGN_RIGHT },
		{ "history", "history", TW_ALIGN_RIGHT },
		{ "unit", NULL, TW_ALIGN_RIGHT },
		{ "arg0", "arg0", TW_ALIGN_RIGHT },
		{ "arg1", "arg1", TW_ALIGN_RIGHT },
	};
	tw_cleanup(tw_vec_free) histories all = { 0 };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	struct tw_span_sink sink = { &all, .end = add_track };
	return tw_timeline_count(query->timeline, &query->filter, &sink, err) &&
	       find_durations(query, &all, err) &&
	       tw_query_table(query, columns, TW_COUNT(columns), &table, err) &&
	       tw_table_finish_after(table, write_snapshots(query, order, table, &all, err), err);
}
