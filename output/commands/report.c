/* report.c: the flat profile: time and calls by function, or by image, source file or thread. */
#include "output/commands/report.h"

#include "base/cleanup.h"

#include <string.h>

struct flat {
	const struct tw_query *query;
	struct tw_flat_options options;
	tw_groups groups;
	tw_time time;
};

static void free_flat(struct flat *flat)
{
	tw_vec_free(&flat->groups);
}

static uint64_t sort_key(const struct tw_cost *cost, enum tw_flat_order order)
{
	const uint64_t keys[] = { [TW_FLAT_BY_SELF] = cost->self,
				  [TW_FLAT_BY_TOTAL] = cost->total,
				  [TW_FLAT_BY_CALLS] = cost->calls,
				  [TW_FLAT_BY_INSTRUCTIONS] = cost->instructions,
				  [TW_FLAT_BY_NAME] = 0 };
	return keys[order];
}

static int compare_groups(const void *a, const void *b, void *context)
{
	const struct flat *flat = context;
	const struct tw_group *left = a, *right = b;
	int order = TW_COMPARE(sort_key(&right->cost, flat->options.order),
			       sort_key(&left->cost, flat->options.order));
	if (!order)
		order = strcmp(left->name, right->name);
	if (order)
		return order;
	if (flat->options.grouping == TW_BY_THREAD)
		return TW_COMPARE(left->thread->tid, right->thread->tid);
	return tw_function_compare(tw_timeline_functions(flat->query->timeline), left->function,
				   right->function);
}

// Whatever the grouping, the first three fields say what the row is about.
static void subject_fields(const struct flat *flat, struct tw_table *table,
			   const struct tw_group *group)
{
	if (flat->options.grouping == TW_BY_FUNCTION) {
		tw_function_cells(flat->query, table, group->function);
		return;
	}
	tw_table_text(table, group->name);
	if (flat->options.grouping == TW_BY_THREAD) {
		tw_table_id(table, (uint32_t)group->thread->pid);
		tw_table_id(table, (uint32_t)group->thread->tid);
	} else {
		tw_table_null(table);
		tw_table_null(table);
	}
}

static void text_cells(const struct flat *flat, struct tw_table *table,
		       const struct tw_group *group)
{
	const struct tw_cost *cost = &group->cost;
	bool by_function = flat->options.grouping == TW_BY_FUNCTION;
	tw_table_style(table, tw_function_style(group->function));
	tw_table_time(table, cost->self);
	tw_table_percent(table, (double)cost->self / (double)flat->time);
	tw_table_time(table, cost->total);
	tw_table_percent(table, (double)cost->total / (double)flat->time);
	tw_table_count(table, cost->calls);
	if (by_function && cost->whole)
		tw_table_time(table, (tw_time)(cost->whole_time / (double)cost->whole));
	else
		tw_table_null(table);
	tw_table_count(table, cost->instructions);
	struct tw_functions *functions = tw_timeline_functions(flat->query->timeline);
	if (flat->options.grouping == TW_BY_THREAD)
		tw_table_id(table, (uint32_t)group->thread->tid);
	else
		tw_table_text(table, by_function ? basename(tw_function_image_name(functions,
										   group->function))
						 : NULL);
	tw_table_text(table, group->name);
}

static bool write_groups(const struct flat *flat, struct tw_table *table, struct tw_error *err)
{
	tw_vec_each(group, &flat->groups) {
		if (!group->cost.spans || group->cost.total < flat->query->min_duration)
			continue;
		if (tw_query_is_text(flat->query)) {
			text_cells(flat, table, group);
		} else {
			subject_fields(flat, table, group);
			tw_table_count(table, group->cost.calls);
			tw_table_time(table, group->cost.self);
			tw_table_time(table, group->cost.total);
			tw_table_unit(table);
			tw_instructions_cell(flat->query, table, group->cost.instructions);
		}
		if (!tw_table_end_row(table, err))
			return false;
	}
	return true;
}

static bool open_table(const struct flat *flat, struct tw_table **out, struct tw_error *err)
{
	static const char *const subjects[][3] = {
		[TW_BY_FUNCTION] = { "function", "image", "address" },
		[TW_BY_IMAGE] = { "image" },
		[TW_BY_FILE] = { "file" },
		[TW_BY_THREAD] = { "thread", "pid", "tid" },
	};
	const char *const *subject = subjects[flat->options.grouping];
	const struct tw_column fields[] = {
		{ .field = subject[0] }, { .field = subject[1] },     { .field = subject[2] },
		{ .field = "calls" },    { .field = "self" },         { .field = "total" },
		{ .field = "unit" },     { .field = "instructions" },
	};
	const struct tw_column titles[] = {
		{ .title = "self" },
		{ .title = "%" },
		{ .title = "total" },
		{ .title = "%" },
		{ .title = "calls" },
		{ .title = "per call" },
		{ .title = tw_instructions_title(flat->query) },
		{ NULL, flat->options.grouping == TW_BY_THREAD ? "tid" : "image", TW_ALIGN_LEFT },
		{ NULL, subject[0], TW_ALIGN_LEFT },
	};
	if (tw_query_is_text(flat->query))
		return tw_query_table(flat->query, titles, TW_COUNT(titles), out, err);
	return tw_query_table(flat->query, fields, TW_COUNT(fields), out, err);
}

bool tw_show_flat(const struct tw_query *query, const struct tw_flat_options *options,
		  struct tw_error *err)
{
	tw_cleanup(free_flat) struct flat flat = { query, .options = *options };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_groups_build(query->timeline, &query->filter, options->grouping, &flat.groups, err))
		return false;
	tw_vec_each(group, &flat.groups)
		tw_time_add(&flat.time, group->cost.self);
	if (flat.groups.len)
		qsort_r(flat.groups.items, flat.groups.len, sizeof(struct tw_group), compare_groups,
			&flat);
	return open_table(&flat, &table, err) &&
	       tw_table_finish_after(table, write_groups(&flat, table, err), err);
}
