/* branches.c: prints every executed branch. */
#include "output/commands/branches.h"

#include "analysis/profile/coverage.h"
#include "analysis/rows/branches.h"
#include "base/cleanup.h"
#include "decoder/timeline/branches.h"
#include "output/commands/rows.h"

#include <inttypes.h>
#include <string.h>

#define CACHED_EDGES (1 << 15)

static const struct tw_column titles[] = {
	{ NULL, "time", TW_ALIGN_RIGHT }, { NULL, "within", TW_ALIGN_RIGHT },
	{ NULL, "kind", TW_ALIGN_LEFT },  { NULL, "address", TW_ALIGN_RIGHT },
	{ NULL, "from", TW_ALIGN_LEFT },  { NULL, "line", TW_ALIGN_LEFT },
	{ NULL, "to", TW_ALIGN_LEFT },    { NULL, "line", TW_ALIGN_LEFT },
};

// The formatted cells of a branch that are the same each time that it runs.
struct cached_edge {
	const struct tw_view *view;
	uint64_t from, to;
	uint8_t kind, gap;
	struct tw_cell_cache cells;
};

struct branch_printer {
	const struct tw_query *query;
	struct tw_table *table;
	struct tw_fields fields;
	const struct tw_track *track;
	const struct tw_track *headed; // the last track to get a heading
	struct tw_cell_cache thread;
	bool estimated;
	struct tw_symbolizer symbolizer;
	struct cached_edge edges[CACHED_EDGES];
};

static void address_cell(struct tw_table *table, uint64_t address)
{
	if (tw_table_known(table, address))
		tw_table_address(table, address);
}

static inline struct cached_edge *
edge_of(struct branch_printer *printer, const struct tw_view *view, const struct tw_branch *branch)
{
	struct cached_edge *edge = &printer->edges[(branch->from * 31 + branch->to) % CACHED_EDGES];
	enum tickwise_branch_kind kind = tw_branch_row_kind(branch);
	uint8_t gap = branch->kind == TW_BRANCH_GAP ? branch->gap : 0;
	if (edge->from != branch->from || edge->to != branch->to || edge->view != view ||
	    edge->kind != kind || edge->gap != gap)
		*edge = (struct cached_edge){ view, branch->from, branch->to, kind, .gap = gap };
	return edge;
}

static void write_fields(struct branch_printer *printer, const struct tw_view *view,
			 const struct tw_branch *branch)
{
	struct tw_table *table = printer->table;
	struct tickwise_branch_row row;
	tw_branch_row_time(&row, printer->track, branch);
	if (!tw_table_replay_cells(table, &printer->thread)) {
		tw_table_id(table, row.snapshot);
		tw_table_id(table, row.tid);
		tw_table_cache_cells(table, &printer->thread);
	}
	tw_table_time(table, row.time);
	tw_table_time(table, row.time_min);
	tw_table_time(table, row.time_max);
	struct cached_edge *edge = edge_of(printer, view, branch);
	if (!tw_table_replay_cells(table, &edge->cells)) {
		tw_branch_row_locate(&row, &printer->symbolizer, printer->query->unit, view,
				     branch);
		tw_field_cells(table, &printer->fields, TW_BRANCH_TIMED_FIELDS, &row);
		tw_table_cache_cells(table, &edge->cells);
	}
}

static void location_cells(struct tw_table *table, const struct tw_addr_location *location)
{
	tw_table_style(table, TW_STYLE_PLAIN);
	char offset[24] = "";
	if (location->offset)
		snprintf(offset, sizeof(offset), "+%#" PRIx64, location->offset);
	if (location->function)
		tw_table_function_between(table, "", location->function,
					  location->inlined ? " (inlined)" : offset);
	else
		address_cell(table, location->address);
	tw_table_style(table, TW_STYLE_DIM);
	if (tw_table_known(table, location->line.file))
		tw_table_format(table, "%s:%u", basename(location->line.file), location->line.line);
}

static void edge_cells(struct branch_printer *printer, const struct tw_view *view,
		       const struct tw_branch *branch)
{
	struct tw_table *table = printer->table;
	struct tw_addr_location from = tw_symbolize(&printer->symbolizer, view, branch->from);
	struct tw_addr_location to = tw_symbolize(&printer->symbolizer, view, branch->to);
	tw_table_style(table, branch->kind == TW_BRANCH_GAP ? TW_STYLE_BAD : TW_STYLE_PLAIN);
	if (branch->kind == TW_BRANCH_GAP)
		tw_table_format(table, "[gap: %s]", tw_gap_name(branch->gap));
	else
		tw_table_text(table, tw_branch_kind_name(tw_branch_row_kind(branch)));
	tw_table_style(table, TW_STYLE_DIM);
	address_cell(table, from.address);
	location_cells(table, &from);
	location_cells(table, &to);
}

static void write_text(struct branch_printer *printer, const struct tw_view *view,
		       const struct tw_branch *branch)
{
	struct tw_table *table = printer->table;
	if (printer->headed != printer->track)
		tw_track_heading(printer->query, table, printer->track, !printer->headed);
	printer->headed = printer->track;
	tw_time uncertainty = tw_uncertainty(branch->time, branch->time_min, branch->time_max);
	bool estimate = uncertainty && !(branch->flags & TW_BRANCH_STAMPED);
	printer->estimated |= estimate;
	tw_offset_cell(printer->query, table, estimate ? "~" : "", printer->track, branch->time);
	tw_table_style(table, TW_STYLE_DIM);
	if (tw_table_known(table, uncertainty))
		tw_table_marked_time(table, "±", uncertainty);
	struct cached_edge *edge = edge_of(printer, view, branch);
	if (!tw_table_replay_cells(table, &edge->cells)) {
		edge_cells(printer, view, branch);
		tw_table_cache_cells(table, &edge->cells);
	}
}

static bool write_branches(struct branch_printer *printer, struct tw_error *err)
{
	const struct tw_query *query = printer->query;
	bool text = tw_query_is_text(query);
	tw_cleanup(tw_branches_close) struct tw_branch_cursor branches =
		tw_branches_open(query->timeline, &query->filter, err);
	while (tw_branches_next_track(&branches)) {
		printer->track = branches.track;
		printer->thread.cells = 0;
		for (const struct tw_branch_batch *batch; (batch = tw_branches_next(&branches));) {
			for (size_t i = 0; i < batch->len; i++) {
				if (!tw_branch_has_row(&batch->items[i]))
					continue;
				(text ? write_text : write_fields)(printer, batch->view,
								   &batch->items[i]);
				if (!tw_table_end_row(printer->table, err))
					return false;
			}
		}
	}
	return !branches.failed;
}

bool tw_show_branches(const struct tw_query *query, bool lines, struct tw_error *err)
{
	bool text = tw_query_is_text(query);
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	tw_cleanup(tw_free) struct branch_printer *printer = calloc(1, sizeof(*printer));
	if (!printer)
		return tw_fail_memory(err);
	tw_branch_fields(lines, &printer->fields);
	if (!(text ? tw_query_table(query, titles, TW_COUNT(titles), &table, err)
		   : tw_fields_table(query, &printer->fields, &table, err)))
		return false;
	static const char *const spare[] = { "address", "line", NULL };
	tw_table_spare_columns(table, spare);
	printer->query = query;
	printer->table = table;
	printer->symbolizer.lines = lines || text;
	printer->symbolizer.inlined = query->filter.inlined;
	bool ok = write_branches(printer, err);
	if (ok && !printer->headed)
		tw_table_line(table, TW_STYLE_PLAIN, "No branches.");
	if (printer->estimated)
		tw_table_line(table, TW_STYLE_DIM, "~ estimated by instruction count");
	return tw_table_finish_after(table, ok, err);
}
