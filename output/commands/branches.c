/* branches.c: lists every executed branch. */
#include "output/commands/branches.h"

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
#define KEPT_EDGES (1 << 15)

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

// The cells of a branch that do not depend on when it ran.
struct edge {
	const struct tw_view *view;
	uint64_t from, to;
	uint8_t kind;
	struct tw_phrase phrase;
};

struct listing {
	const struct tw_query *query;
	struct tw_table *table;
	const struct tw_track *track, *introduced;
	struct tw_phrase thread;
	bool estimated;
	struct tw_symbolizer places;
	struct edge edges[KEPT_EDGES];
};

static void address_cell(struct tw_table *table, uint64_t address)
{
	if (address)
		tw_table_address(table, address);
	else
		tw_table_null(table);
}

static void write_edge(struct listing *listing, const struct tw_view *view,
		       const struct tw_branch *branch)
{
	struct tw_table *table = listing->table;
	struct tw_addr_location from = tw_symbolize(&listing->places, view, branch->from);
	struct tw_addr_location to = tw_symbolize(&listing->places, view, branch->to);
	tw_table_unit(table);
	tw_table_name(table, kind_names[branch->kind]);
	address_cell(table, from.address);
	address_cell(table, to.address);
	tw_table_name(table, from.function);
	tw_table_name(table, to.function);
	if (listing->places.lines) {
		tw_line_cells(table, from.line);
		tw_line_cells(table, to.line);
	}
}

static void write_fields(struct listing *listing, const struct tw_view *view,
			 const struct tw_branch *branch)
{
	struct tw_table *table = listing->table;
	if (!tw_table_repeat(table, &listing->thread)) {
		tw_table_id(table, listing->track->snapshot + 1);
		tw_table_id(table, (uint32_t)listing->track->thread->tid);
		tw_table_keep(table, &listing->thread);
	}
	tw_table_time(table, branch->time);
	tw_table_time(table, branch->time_min);
	tw_table_time(table, branch->time_max);
	struct edge *edge = &listing->edges[(branch->from * 31 + branch->to) % KEPT_EDGES];
	if (edge->from != branch->from || edge->to != branch->to || edge->view != view ||
	    edge->kind != branch->kind)
		*edge = (struct edge){ view, branch->from, branch->to, .kind = branch->kind };
	if (!tw_table_repeat(table, &edge->phrase)) {
		write_edge(listing, view, branch);
		tw_table_keep(table, &edge->phrase);
	}
}

static void place_cells(struct tw_table *table, const struct tw_addr_location *place)
{
	tw_table_style(table, TW_STYLE_PLAIN);
	if (!place->function)
		address_cell(table, place->address);
	else if (place->inlined)
		tw_table_format(table, "%s (inlined)", place->function);
	else if (place->offset)
		tw_table_format(table, "%s+%#" PRIx64, place->function, place->offset);
	else
		tw_table_text(table, place->function);
	tw_table_style(table, TW_STYLE_DIM);
	if (place->line.file)
		tw_table_format(table, "%s:%u", basename(place->line.file), place->line.line);
	else
		tw_table_null(table);
}

static void write_text(struct listing *listing, const struct tw_view *view,
		       const struct tw_branch *branch)
{
	struct tw_table *table = listing->table;
	struct tw_addr_location from = tw_symbolize(&listing->places, view, branch->from);
	struct tw_addr_location to = tw_symbolize(&listing->places, view, branch->to);
	if (listing->introduced != listing->track)
		tw_track_heading(listing->query, table, listing->track, !listing->introduced);
	listing->introduced = listing->track;
	tw_time doubt = TW_MAX(branch->time - branch->time_min, branch->time_max - branch->time);
	bool estimate = doubt && !(branch->flags & TW_BRANCH_STAMPED);
	listing->estimated |= estimate;
	tw_table_format(table, "%s%s", estimate ? "~" : "",
			tw_show_offset(listing->query, listing->track, branch->time).text);
	tw_table_style(table, TW_STYLE_DIM);
	if (doubt)
		tw_table_format(table, "±%s", tw_show_time(doubt, listing->query->unit).text);
	else
		tw_table_null(table);
	tw_table_style(table, branch->kind == TW_BRANCH_GAP ? TW_STYLE_BAD : TW_STYLE_PLAIN);
	if (branch->kind == TW_BRANCH_GAP)
		tw_table_format(table, "[gap: %s]", tw_gap_name(branch->gap));
	else
		tw_table_text(table, kind_names[branch->kind]);
	tw_table_style(table, TW_STYLE_DIM);
	address_cell(table, from.address);
	place_cells(table, &from);
	place_cells(table, &to);
}

static bool write_branches(void *context, const struct tw_branch_batch *batch, struct tw_error *err)
{
	struct listing *listing = context;
	bool text = tw_query_is_text(listing->query);
	for (size_t i = 0; i < batch->len; i++) {
		const struct tw_branch *branch = &batch->items[i];
		if (branch->kind >= TW_COUNT(kind_names))
			continue;

		if (text)
			write_text(listing, batch->view, branch);
		else
			write_fields(listing, batch->view, branch);
		if (!tw_table_end_row(listing->table, err))
			return false;
	}
	return true;
}

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	(void)err;
	struct listing *listing = context;
	listing->track = track;
	listing->thread.cells = 0;
	return true;
}

bool tw_show_branches(const struct tw_query *query, bool lines, struct tw_error *err)
{
	bool text = tw_query_is_text(query);
	size_t count = text ? TW_COUNT(titles) : TW_COUNT(fields) - (lines ? 0 : LINE_FIELDS);
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	tw_cleanup(tw_free) struct listing *listing = calloc(1, sizeof(*listing));
	if (!listing)
		return tw_fail_memory(err);
	if (!tw_query_table(query, text ? titles : fields, count, &table, err))
		return false;
	listing->query = query;
	listing->table = table;

	listing->places.lines = lines || text;
	listing->places.inlined = query->filter.inlined;
	struct tw_flow_sink sink = { listing, .begin = begin_track, .branches = write_branches };
	bool ok = tw_branch_walk(query->timeline, &query->filter, &sink, err);
	if (listing->estimated)
		tw_table_line(table, TW_STYLE_DIM, "~ estimated by instruction count");
	return tw_table_finish_after(table, ok, err);
}
