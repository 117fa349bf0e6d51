/* snapshots.c: prints the list of snapshots. */
#include "output/commands/snapshots.h"

#include "base/cleanup.h"

#include <inttypes.h>
#include <time.h>

#define NS_PER_SECOND 1000000000

// RFC 3339 in UTC for CSV and JSON. Text has local time, like the logs that people compare it with.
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

// A register's type is unknown, so text guesses that a value over 32 bits is an address.
static void register_cell(struct tw_table *table, bool known, uint64_t value, bool text)
{
	if (!known)
		tw_table_null(table);
	else if (text && value <= UINT32_MAX)
		tw_table_id(table, value);
	else
		tw_table_address(table, value);
}

static void snapshot_cells(const struct tw_query *query, struct tw_table *table,
			   const struct tw_snapshot_summary *summary)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	const struct tw_snapshot *snapshot = &recording->snapshots.items[summary->index];
	const struct tw_thread *thread = tw_recording_thread(recording, snapshot->tid);
	bool text = tw_query_is_text(query);
	tw_table_id(table, summary->index + 1);
	tw_table_text(table, tw_reason_name(snapshot->reason));
	if (tw_table_known(table, snapshot->pid > 0))
		tw_table_id(table, snapshot->pid);
	if (tw_table_known(table, snapshot->tid > 0))
		tw_table_id(table, snapshot->tid);
	tw_table_text(table, thread && snapshot->tid > 0 ? thread->name : NULL);
	wall_time_cell(table, snapshot->wall_ns, text);
	if (tw_table_known(table, summary->duration))
		tw_table_time(table, summary->duration);
	if (tw_table_known(table, summary->decoded))
		tw_table_time(table, summary->history);
	tw_table_unit(table);
	size_t args = tw_snapshot_arg_count(snapshot);
	for (size_t i = 0; i < 2; i++)
		register_cell(table, i < args, snapshot->args[i], text);
	if (tw_table_known(table, summary->function != UINT32_MAX))
		tw_table_function(table, tw_function_name(tw_timeline_functions(query->timeline),
							  summary->function));
	for (size_t i = 2; i < TW_CALL_ARGS; i++)
		register_cell(table, i < args, snapshot->args[i], text);
	register_cell(table, snapshot->has_ret, snapshot->ret, text);
	tw_table_text(table, snapshot->captured);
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
		{ "function", "function", TW_ALIGN_LEFT },
		{ .field = "arg2" },
		{ .field = "arg3" },
		{ .field = "arg4" },
		{ .field = "arg5" },
		{ .field = "ret" },
		{ "captured", "captured", TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_vec_free) tw_snapshot_list list = { 0 };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_snapshots_list(query->timeline, &query->filter, order, query->min_duration, &list,
			       err) ||
	    !tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	bool ok = true;
	for (size_t i = 0; ok && i < list.len; i++) {
		snapshot_cells(query, table, &list.items[i]);
		ok = tw_table_end_row(table, err);
	}
	return tw_table_finish_after(table, ok, err);
}
