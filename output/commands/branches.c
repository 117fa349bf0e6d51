/* branches.c: prints every executed branch. */
#include "output/commands/branches.h"

#include "analysis/profile/coverage.h"
#include "analysis/profile/symbolizer.h"
#include "base/cleanup.h"
#include "decoder/timeline/branches.h"

#include <inttypes.h>
#include <string.h>

static const char *const kind_names[] = {
	[TW_BRANCH_CALL] = "call",
	[TW_BRANCH_RETURN] = "return",
	[TW_BRANCH_JUMP] = "jump",
	[TW_BRANCH_TAKEN] = "taken",
	[TW_BRANCH_NOT_TAKEN] = "not-taken",
	[TW_BRANCH_SYSCALL] = "syscall",
	[TW_BRANCH_INTERRUPT] = "interrupt",
	[TW_BRANCH_RESUME] = "resume",
	[TW_BRANCH_GAP] = "gap",
};

#define LINE_FIELDS 4
#define CACHED_EDGES (1 << 15)

static const struct tw_column fields[] = {
	{ .field = "snapshot" },    { .field = "tid" },       { .field = "time" },
	{ .field = "time_min" },    { .field = "time_max" },  { .field = "unit" },
	{ .field = "kind" },        { .field = "from" },      { .field = "to" },
	{ .field = "from_symbol" }, { .field = "to_symbol" }, { .field = "from_file" },
	{ .field = "from_line" },   { .field = "to_file" },   { .field = "to_line" },
};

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
	uint8_t kind;
	bool followed;
	struct tw_cell_cache cells;
};

struct branch_printer {
	const struct tw_query *query;
	struct tw_table *table;
	const struct tw_track *track;
	const struct tw_track *headed; // the last track to get a heading
	struct tw_cell_cache thread;
	bool estimated;
	struct tw_symbolizer symbolizer;
	struct cached_edge edges[CACHED_EDGES];
};

static const char *kind_name(const struct tw_branch *branch)
{
	if (branch->flags & TW_BRANCH_FAR_RETURN)
		return "far-return";
	bool stops = branch->kind == TW_BRANCH_INTERRUPT && tw_is_kernel_address(branch->from) &&
		     !(branch->flags & TW_BRANCH_FOLLOWED);
	return stops ? "trace-off" : kind_names[branch->kind];
}

static void address_cell(struct tw_table *table, uint64_t address)
{
	if (tw_table_known(table, address))
		tw_table_address(table, address);
}

static void write_edge(struct branch_printer *printer, const struct tw_view *view,
		       const struct tw_branch *branch)
{
	struct tw_table *table = printer->table;
	struct tw_addr_location from = tw_symbolize(&printer->symbolizer, view, branch->from);
	struct tw_addr_location to = tw_symbolize(&printer->symbolizer, view, branch->to);
	tw_table_unit(table);
	tw_table_name(table, kind_name(branch));
	address_cell(table, from.address);
	address_cell(table, to.address);
	tw_table_name(table, from.function);
	tw_table_name(table, to.function);
	if (printer->symbolizer.lines) {
		tw_line_cells(table, from.line);
		tw_line_cells(table, to.line);
	}
}

static void write_fields(struct branch_printer *printer, const struct tw_view *view,
			 const struct tw_branch *branch)
{
	struct tw_table *table = printer->table;
	if (!tw_table_replay_cells(table, &printer->thread)) {
		tw_table_id(table, printer->track->snapshot + 1);
		tw_table_id(table, (uint32_t)printer->track->thread->tid);
		tw_table_cache_cells(table, &printer->thread);
	}
	tw_table_time(table, branch->time);
	tw_table_time(table, branch->time_min);
	tw_table_time(table, branch->time_max);
	struct cached_edge *edge = &printer->edges[(branch->from * 31 + branch->to) % CACHED_EDGES];
	bool followed = branch->flags & TW_BRANCH_FOLLOWED;
	if (edge->from != branch->from || edge->to != branch->to || edge->view != view ||
	    edge->kind != branch->kind || edge->followed != followed)
		*edge = (struct cached_edge){ view, branch->from, branch->to, .kind = branch->kind,
					      .followed = followed };
	if (!tw_table_replay_cells(table, &edge->cells)) {
		write_edge(printer, view, branch);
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

static void write_text(struct branch_printer *printer, const struct tw_view *view,
		       const struct tw_branch *branch)
{
	struct tw_table *table = printer->table;
	struct tw_addr_location from = tw_symbolize(&printer->symbolizer, view, branch->from);
	struct tw_addr_location to = tw_symbolize(&printer->symbolizer, view, branch->to);
	if (printer->headed != printer->track)
		tw_track_heading(printer->query, table, printer->track, !printer->headed);
	printer->headed = printer->track;
	tw_time uncertainty = tw_uncertainty(branch->time, branch->time_min, branch->time_max);
	bool estimate = uncertainty && !(branch->flags & TW_BRANCH_STAMPED);
	printer->estimated |= estimate;
	tw_table_format(table, "%s%s", estimate ? "~" : "",
			tw_show_offset(printer->query, printer->track, branch->time).text);
	tw_table_style(table, TW_STYLE_DIM);
	if (tw_table_known(table, uncertainty))
		tw_table_format(table, "±%s", tw_show_time(uncertainty, printer->query->unit).text);
	tw_table_style(table, branch->kind == TW_BRANCH_GAP ? TW_STYLE_BAD : TW_STYLE_PLAIN);
	if (branch->kind == TW_BRANCH_GAP)
		tw_table_format(table, "[gap: %s]", tw_gap_name(branch->gap));
	else
		tw_table_text(table, kind_name(branch));
	tw_table_style(table, TW_STYLE_DIM);
	address_cell(table, from.address);
	location_cells(table, &from);
	location_cells(table, &to);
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
				if (batch->items[i].kind >= TW_COUNT(kind_names))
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
	size_t count = text ? TW_COUNT(titles) : TW_COUNT(fields) - (lines ? 0 : LINE_FIELDS);
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	tw_cleanup(tw_free) struct branch_printer *printer = calloc(1, sizeof(*printer));
	if (!printer)
		return tw_fail_memory(err);
	if (!tw_query_table(query, text ? titles : fields, count, &table, err))
		return false;
	static const char *const spare[] = { "address", "line", NULL };
	tw_table_spare_columns(table, spare);
	printer->query = query;
	printer->table = table;
	printer->symbolizer.lines = lines || text;
	printer->symbolizer.inlined = query->filter.inlined;
	bool ok = write_branches(printer, err);
	if (printer->estimated)
		tw_table_line(table, TW_STYLE_DIM, "~ estimated by instruction count");
	return tw_table_finish_after(table, ok, err);
}
