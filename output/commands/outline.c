/* outline.c: writes calls as an indented tree for people, with repeated calls folded.
 *
 * Calls are held a window at a time, so a longer run is folded into several rows. */
#include "output/commands/outline.h"

#include "analysis/profile/call_tree.h"
#include "analysis/profile/loops.h"
#include "base/buffer.h"
#include "base/cleanup.h"

#include <inttypes.h>

#define WINDOW (1 << 18)
// Deeper calls start again at the left, after the number of levels that are left out.
#define INDENTED_LEVELS 32
// A folded row names its slowest call if that took this many times the mean.
#define OUTLIER 3

// One call, or all the calls of a run that share a path.
struct row {
	const struct tw_span *first, *slowest;
	uint64_t calls, instructions;
	tw_time total, total_min, total_max;
	uint32_t any_flags, all_flags;
	uint32_t child, last_child, sibling; // rows of the run; 0: none
};

struct tw_outline {
	const struct tw_query *query;
	enum tw_outline_shape shape;
	struct tw_table *table;
	const struct tw_track *track;
	TW_VEC(struct tw_loop_item) window;
	struct tw_call_tree run;
	TW_VEC(struct row) rows; // one for each path of `run`
	struct tw_buffer label;
	bool used_estimate, used_cut, used_turns;
};

bool tw_outline_open(const struct tw_query *query, enum tw_outline_shape shape,
		     struct tw_outline **out, struct tw_error *err)
{
	bool list = shape == TW_OUTLINE_LIST;
	const struct tw_column columns[] = {
		{ .title = "id" },
		{ .title = list ? "snapshot" : NULL },
		{ .title = list ? "tid" : NULL },
		{ .title = "start" },
		{ .title = "duration" },
		{ .title = "within" },
		{ .title = list ? "self" : NULL },
		{ .title = tw_instructions_title(query) },
		{ .title = "call", .align = TW_ALIGN_LEFT },
	};
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return tw_fail_memory(err);
	(*out)->query = query;
	(*out)->shape = shape;
	return tw_query_table(query, columns, TW_COUNT(columns), &(*out)->table, err);
}

void tw_outline_destroy(struct tw_outline **outline)
{
	if (!*outline)
		return;
	tw_table_destroy(&(*outline)->table);
	tw_vec_free(&(*outline)->window);
	tw_call_tree_free(&(*outline)->run);
	tw_vec_free(&(*outline)->rows);
	tw_buffer_free(&(*outline)->label);
	free(tw_take(*outline));
}

static tw_time duration(const struct tw_span *span)
{
	return span->end - span->start;
}

static void add_to_row(struct row *row, const struct tw_span *span)
{
	if (!row->calls++) {
		row->first = row->slowest = span;
		row->all_flags = span->flags;
	}
	if (duration(span) > duration(row->slowest))
		row->slowest = span;
	row->instructions += span->instructions;
	tw_time_add(&row->total, duration(span));
	tw_time_add(&row->total_min, span->duration_min);
	tw_time_add(&row->total_max, span->duration_max);
	row->any_flags |= span->flags;
	row->all_flags &= span->flags;
}

static void write_label(struct tw_outline *outline, const struct row *row, bool takes_turns)
{
	struct tw_buffer *label = &outline->label;
	enum tw_unit unit = outline->query->unit;
	uint32_t level = row->first->depth, indent = level % INDENTED_LEVELS;
	label->len = 0;
	if (level > indent)
		tw_buffer_format(label, "+%u ", level - indent);
	tw_buffer_format(label, "%*s%s%s", 2 * (int)indent, "", takes_turns ? "↻ " : "",
			 tw_function_name(tw_timeline_functions(outline->query->timeline),
					  row->first->function));
	if (row->calls > 1) {
		tw_time mean = row->total / (tw_time)row->calls;
		tw_buffer_format(label, " ×%" PRIu64, row->calls);
		if (mean)
			tw_buffer_format(label, "  %s each", tw_show_time(mean, unit).text);
		if (duration(row->slowest) / OUTLIER > mean)
			tw_buffer_format(label, ", but %s in call %" PRIu64,
					 tw_show_time(duration(row->slowest), unit).text,
					 row->slowest->id);
	}
	for (unsigned bit = 0; bit < TW_SPAN_PUBLIC_FLAGS; bit++)
		if (row->any_flags >> bit & 1)
			tw_buffer_format(label, " [%s%s]", row->all_flags >> bit & 1 ? "" : "some ",
					 tw_span_flag_name(bit));
}

static bool write_row(struct tw_outline *outline, const struct row *row, bool takes_turns,
		      struct tw_error *err)
{
	const struct tw_query *query = outline->query;
	struct tw_table *table = outline->table;
	tw_time doubt = TW_MAX(row->total - row->total_min, row->total_max - row->total);
	bool cut = row->any_flags & TW_SPAN_CUT;
	outline->used_cut |= cut;
	outline->used_estimate |= !cut && *tw_duration_mark(row->any_flags);
	outline->used_turns |= takes_turns;
	write_label(outline, row, takes_turns);
	if (outline->label.failed)
		return tw_fail_memory(err);

	enum tw_style style = row->any_flags & TW_SPAN_TRIGGER
				      ? TW_STYLE_BOLD
				      : tw_function_style(row->first->function);
	tw_table_style(table, TW_STYLE_DIM);
	tw_table_id(table, row->first->id);
	tw_table_id(table, outline->track->snapshot + 1);
	tw_table_id(table, (uint32_t)outline->track->thread->tid);
	tw_table_text(table, tw_show_offset(query, outline->track, row->first->start).text);
	tw_table_style(table, style);
	tw_table_format(table, "%s%s", tw_duration_mark(row->any_flags),
			tw_show_time(row->total, query->unit).text);
	tw_table_style(table, TW_STYLE_DIM);
	if (doubt > 0 && !cut)
		tw_table_format(table, "±%s", tw_show_time(doubt, query->unit).text);
	else
		tw_table_null(table);
	tw_table_style(table, style);
	tw_table_time(table, row->first->self);
	if (row->first->function < TW_FUNCTION_FIRST && !row->instructions)
		tw_table_null(table);
	else
		tw_table_count(table, row->instructions);
	tw_table_text(table, (const char *)outline->label.data);
	return tw_table_end_row(table, err);
}

// Sums the spans by path. Path 0 stands for the run's parent.
static bool sum_run(struct tw_outline *outline, const struct tw_loop_item *items, size_t count,
		    struct tw_error *err)
{
	struct tw_span parent = { .depth = items->span.depth - 1, .end = TW_TIME_MAX };
	uint32_t path;
	tw_call_tree_free(&outline->run);
	outline->rows.len = 0;
	if (!tw_call_tree_add(&outline->run, &parent, &path, err))
		return false;
	for (const struct tw_loop_item *item = items; item < items + count; item++) {
		if (!tw_call_tree_add(&outline->run, &item->span, &path, err))
			return false;
		if (!tw_vec_fill(&outline->rows, (size_t)path + 1))
			return tw_fail_memory(err);
		struct row *rows = outline->rows.items;
		if (!rows[path].calls) {
			struct row *above = &rows[outline->run.paths.items[path].parent];
			*(above->child ? &rows[above->last_child].sibling : &above->child) = path;
			above->last_child = path;
		}
		add_to_row(&rows[path], &item->span);
	}
	return true;
}

static bool write_run(struct tw_outline *outline, struct tw_error *err)
{
	const struct row *rows = outline->rows.items;
	const struct tw_path *paths = outline->run.paths.items;
	bool several = rows[0].child != rows[0].last_child;
	for (uint32_t at = rows[0].child; at;) {
		if (!write_row(outline, &rows[at], several && !paths[at].parent, err))
			return false;
		uint32_t next = rows[at].child;
		for (; at && !next; at = paths[at].parent)
			next = rows[at].sibling;
		at = next;
	}
	return true;
}

static bool write_call(struct tw_outline *outline, const struct tw_span *span, struct tw_error *err)
{
	struct row row = { 0 };
	add_to_row(&row, span);
	return write_row(outline, &row, false, err);
}

static bool write_window(struct tw_outline *outline, struct tw_error *err)
{
	struct tw_loop_item *items = outline->window.items;
	uint32_t count = outline->window.len;
	outline->window.len = 0;
	tw_loops_find(items, count);
	for (uint32_t at = 0; at < count; at = items[at].run_end) {
		uint32_t len = items[at].run_end - at;
		if (len == 1 ? !write_call(outline, &items[at].span, err)
			     : !sum_run(outline, items + at, len, err) || !write_run(outline, err))
			return false;
	}
	return true;
}

// The callers of the span that comes next are not whole in the window, so they cannot be folded.
static void pin_callers(struct tw_outline *outline, uint32_t level)
{
	for (size_t i = outline->window.len; level && i--;) {
		struct tw_loop_item *item = &outline->window.items[i];
		if (item->span.depth < level) {
			item->pinned = true;
			level = item->span.depth;
		}
	}
}

bool tw_outline_add(struct tw_outline *outline, const struct tw_track *track,
		    const struct tw_span *span, uint32_t level, struct tw_error *err)
{
	const struct tw_filter *filter = &outline->query->filter;
	if (track != outline->track) {
		if (!write_window(outline, err))
			return false;
		if (outline->shape != TW_OUTLINE_LIST)
			tw_track_heading(outline->query, outline->table, track, !outline->track);
		outline->track = track;
	}
	struct tw_loop_item item = { .span = *span };
	item.span.depth = level;
	if (outline->shape != TW_OUTLINE_FOLDED)
		return write_call(outline, &item.span, err);
	// Whoever chooses calls wants to see each of them.
	item.pinned = (span->flags & TW_SPAN_TRIGGER) || (!level && filter->function);
	if (span->flags & TW_SPAN_TRIGGER || outline->window.len == WINDOW)
		pin_callers(outline, level);
	if (outline->window.len == WINDOW && !write_window(outline, err))
		return false;
	return tw_vec_push(&outline->window, item) || tw_fail_memory(err);
}

bool tw_outline_finish_after(struct tw_outline *outline, bool ok, struct tw_error *err)
{
	ok = ok && write_window(outline, err);
	if (outline->used_estimate || outline->used_cut || outline->used_turns)
		tw_table_line(outline->table, TW_STYLE_PLAIN, "%s", "");
	if (outline->used_estimate)
		tw_table_line(outline->table, TW_STYLE_DIM,
			      "~ an estimate; the truth is within the given distance of it");
	if (outline->used_cut)
		tw_table_line(outline->table, TW_STYLE_DIM, "≥ only a part of the call is here");
	if (outline->used_turns)
		tw_table_line(outline->table, TW_STYLE_DIM,
			      "↻ these calls take turns; --no-fold shows their order");
	return tw_table_finish_after(outline->table, ok, err);
}
