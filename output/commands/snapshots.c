/* snapshots.c: prints the list of snapshots. */
#include "output/commands/snapshots.h"

#include "base/cleanup.h"
#include "output/commands/rows.h"

#include <inttypes.h>
#include <time.h>

#define NS_PER_SECOND 1000000000

// Local time, like the logs that people compare it with.
static void wall_time_cell(struct tw_table *table, uint64_t wall_ns)
{
	time_t seconds = wall_ns / NS_PER_SECOND;
	struct tm parts;
	char date[40], zone[16];
	if (!tw_table_known(table, localtime_r(&seconds, &parts)))
		return;
	strftime(date, sizeof(date), "%F %T", &parts);
	strftime(zone, sizeof(zone), "%z", &parts);
	tw_table_format(table, "%s.%06" PRIu64 " %s", date, wall_ns % NS_PER_SECOND / 1000, zone);
}

// A register's type is unknown, so this guesses that a value over 32 bits is an address.
static void register_cell(struct tw_table *table, const uint64_t *value)
{
	if (value)
		(*value <= UINT32_MAX ? tw_table_id : tw_table_address)(table, *value);
	else
		tw_table_null(table);
}

static void text_cells(struct tw_table *table, const struct tickwise_snapshot_row *row)
{
	tw_table_id(table, row->snapshot);
	tw_table_text(table, row->reason);
	if (tw_table_known(table, row->pid != TICKWISE_UNKNOWN))
		tw_table_id(table, row->pid);
	if (tw_table_known(table, row->tid != TICKWISE_UNKNOWN))
		tw_table_id(table, row->tid);
	tw_table_text(table, row->thread);
	if (tw_table_known(table, row->wall_time))
		wall_time_cell(table, row->wall_ns);
	if (tw_table_known(table, row->duration != TICKWISE_UNKNOWN))
		tw_table_time(table, row->duration);
	if (tw_table_known(table, row->history != TICKWISE_UNKNOWN))
		tw_table_time(table, row->history);
	register_cell(table, row->args[0]);
	register_cell(table, row->args[1]);
	tw_table_function(table, row->function);
	tw_table_text(table, row->captured);
}

static bool show_text(const struct tw_query *query, const struct tw_row_list *list,
		      struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ NULL, "snapshot", TW_ALIGN_RIGHT }, { NULL, "reason", TW_ALIGN_LEFT },
		{ NULL, "pid", TW_ALIGN_RIGHT },      { NULL, "tid", TW_ALIGN_RIGHT },
		{ NULL, "thread", TW_ALIGN_LEFT },    { NULL, "when", TW_ALIGN_LEFT },
		{ NULL, "duration", TW_ALIGN_RIGHT }, { NULL, "history", TW_ALIGN_RIGHT },
		{ NULL, "arg0", TW_ALIGN_RIGHT },     { NULL, "arg1", TW_ALIGN_RIGHT },
		{ NULL, "function", TW_ALIGN_LEFT },  { NULL, "captured", TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	if (!list->len)
		tw_table_line(table, TW_STYLE_PLAIN, "No snapshots.");
	bool ok = true;
	for (size_t i = 0; ok && i < list->len; i++) {
		text_cells(table, tw_row_at(list, i));
		ok = tw_table_end_row(table, err);
	}
	return tw_table_finish_after(table, ok, err);
}

bool tw_show_snapshots(const struct tw_query *query, enum tw_snapshot_order order,
		       struct tw_error *err)
{
	tw_cleanup(tw_row_list_free) struct tw_row_list list = { 0 };
	return tw_snapshot_rows(query->timeline, &query->filter, order, query->min_duration, &list,
				err) &&
	       (tw_query_is_text(query) ? show_text : tw_show_rows)(query, &list, err);
}
