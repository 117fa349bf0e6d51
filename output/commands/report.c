/* report.c: prints the flat profile. */
#include "output/commands/report.h"

#include "base/cleanup.h"
#include "output/commands/event_cells.h"
#include "output/commands/rows.h"

#include <string.h>

static void text_cells(const struct tw_query *query, enum tw_grouping grouping,
		       struct tw_table *table, const struct tw_group *group)
{
	struct tw_functions *functions = tw_timeline_functions(query->timeline);
	tw_table_style(table, tw_function_style(group->function));
	tw_table_time_at_least(table, group->cost.self, group->partial);
	tw_table_percent(table, group->self_share);
	tw_table_time_at_least(table, group->cost.total, group->partial);
	tw_table_percent(table, group->total_share);
	tw_table_count_at_least(table, group->cost.calls, group->partial);
	if (tw_table_known(table, grouping == TW_BY_FUNCTION && group->cost.whole))
		tw_table_time(table, group->mean);
	tw_table_count_at_least(table, group->cost.instructions, group->partial);
	tw_event_cells(query, table, &group->events, group->partial || group->events.partial);
	if (grouping == TW_BY_THREAD)
		tw_table_id(table, (uint32_t)group->thread->tid);
	else if (tw_table_known(table, grouping == TW_BY_FUNCTION))
		tw_table_text(table, basename(tw_function_image_name(functions, group->function)));
	(grouping == TW_BY_FUNCTION ? tw_table_function : tw_table_text)(table, group->name);
}

static bool open_table(const struct tw_query *query, enum tw_grouping grouping,
		       struct tw_table **out, struct tw_error *err)
{
	static const char *const names[] = {
		[TW_BY_FUNCTION] = "function",
		[TW_BY_IMAGE] = "image",
		[TW_BY_FILE] = "file",
		[TW_BY_THREAD] = "thread",
	};
	const struct tw_column titles[] = {
		{ .title = "self" },
		{ .title = "%" },
		{ .title = "total" },
		{ .title = "%" },
		{ .title = "calls" },
		{ .title = "per call" },
		{ .title = tw_instructions_title(query) },
	};
	struct tw_column columns[TW_COUNT(titles) + TW_EVENT_COLUMNS + 2];
	memcpy(columns, titles, sizeof(titles));
	size_t count = TW_COUNT(titles) + tw_event_columns(query, columns + TW_COUNT(titles));
	const char *place = grouping == TW_BY_THREAD ? "tid" : "image";
	columns[count++] = (struct tw_column){ NULL, place, TW_ALIGN_LEFT };
	columns[count++] = (struct tw_column){ NULL, names[grouping], TW_ALIGN_LEFT };
	return tw_query_table(query, columns, count, out, err);
}

static bool show_text(const struct tw_query *query, const struct tw_group_options *options,
		      struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_groups groups = { 0 };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	// Text has the [off-cpu] row, so context switches alone are not worth the slower sums.
	struct tw_group_options wanted = *options;
	wanted.with_events = tw_timeline_recording(query->timeline)->setup.sampling.count;
	bool ok = tw_groups_build(query->timeline, &query->filter, &wanted, query->min_duration,
				  &groups, err);
	if (!ok || !open_table(query, options->grouping, &table, err))
		return false;
	static const char *const spare[] = { "instructions", "per call", "off CPU",
					     "faults",       "image",    NULL };
	tw_table_spare_columns(table, spare);
	if (!groups.len)
		tw_table_line(table, TW_STYLE_PLAIN, "No calls.");
	for (size_t i = 0; ok && i < groups.len; i++) {
		text_cells(query, options->grouping, table, &groups.items[i]);
		ok = tw_table_end_row(table, err);
	}
	return tw_table_finish_after(table, ok, err);
}

bool tw_show_report(const struct tw_query *query, const struct tw_group_options *options,
		    struct tw_error *err)
{
	if (tw_query_is_text(query))
		return show_text(query, options, err);
	tw_cleanup(tw_row_list_free) struct tw_row_list list = { 0 };
	return tw_report_rows(query->timeline, &query->filter, *options, query->min_duration, &list,
			      err) &&
	       tw_show_rows(query, &list, err);
}
