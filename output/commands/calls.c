/* calls.c: prints the call timeline. */
#include "output/commands/calls.h"

#include "analysis/profile/coverage.h"
#include "analysis/profile/folding.h"
#include "analysis/rows/calls.h"
#include "base/cleanup.h"
#include "base/digits.h"
#include "decoder/timeline/calls.h"
#include "output/commands/event_cells.h"
#include "output/commands/rows.h"

#include <string.h>

// Deeper calls start again at the left margin, after the number of levels left out: "+32 ".
#define MAX_INDENT 32

// The cells that recur in many rows of CSV or JSON.
struct recurring_cells {
	struct tw_cell_cache thread, quiet; // of the current track
	TW_VEC(struct tw_cell_cache) functions;
};

static void free_recurring_cells(struct recurring_cells *cells)
{
	tw_vec_free(&cells->functions);
}

// As tw_field_cells, but several times faster.
static void plain_cells(struct tw_table *table, const struct tickwise_call_row *row,
			struct recurring_cells *cells)
{
	tw_table_id(table, row->id);
	if (!tw_table_replay_cells(table, &cells->thread)) {
		tw_table_id(table, row->snapshot);
		tw_table_id(table, row->pid);
		tw_table_id(table, row->tid);
		tw_table_name(table, row->thread);
		tw_table_cache_cells(table, &cells->thread);
	}
	tw_table_id(table, row->depth);
	if (!tw_table_replay_cells(table, &cells->functions.items[row->function_id])) {
		tw_table_name(table, row->function);
		tw_table_name(table, row->image);
		if (tw_table_known(table, row->address != TICKWISE_NO_ADDRESS))
			tw_table_address(table, row->address);
		tw_table_cache_cells(table, &cells->functions.items[row->function_id]);
	}
	tw_table_time(table, row->start);
	tw_table_time(table, row->end);
	tw_table_time(table, row->duration);
	tw_table_time(table, row->duration_min);
	tw_table_time(table, row->duration_max);
	tw_table_name(table, row->unit);
	if (tw_table_known(table, row->instructions != TICKWISE_UNKNOWN))
		tw_table_id(table, row->instructions);
	tw_table_name(table, row->flag_names);
}

static bool write_fields(struct tw_call_rows *source, const struct tw_fields *fields,
			 struct tw_table *table, struct tw_error *err)
{
	tw_cleanup(free_recurring_cells) struct recurring_cells cells = { 0 };
	struct tickwise_call_row rows[TW_ROW_BATCH];
	struct tw_event_fields events[TW_ROW_BATCH];
	const struct tw_track *track = NULL;
	for (size_t count; (count = tw_call_rows_read(source, rows, events, TW_ROW_BATCH));) {
		if (source->track != track)
			cells.thread.cells = cells.quiet.cells = 0;
		track = source->track;
		for (const struct tickwise_call_row *row = rows; row < rows + count; row++) {
			if (!tw_vec_fill(&cells.functions, (size_t)row->function_id + 1))
				return tw_fail_memory(err);
			plain_cells(table, row, &cells);
			if (!tw_call_row_is_quiet(source, row)) {
				tw_field_cells(table, fields, TW_CALL_PLAIN_FIELDS, row);
			} else if (!tw_table_replay_cells(table, &cells.quiet)) {
				tw_field_cells(table, fields, TW_CALL_PLAIN_FIELDS, row);
				tw_table_cache_cells(table, &cells.quiet);
			}
			if (!tw_table_end_row(table, err))
				return false;
		}
	}
	return !source->list->failed;
}

static bool show_fields(const struct tw_query *query, struct tw_call_list *list,
			struct tw_error *err)
{
	struct tw_fields fields = { 0 };
	tw_call_fields(query->timeline, &fields);
	tw_cleanup(tw_call_rows_free) struct tw_call_rows rows = { .list = list };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	return tw_fields_table(query, &fields, &table, err) &&
	       tw_table_finish_after(table, write_fields(&rows, &fields, table, err), err);
}

// On a narrow terminal, the indent must leave room for the names.
static uint32_t max_indent(const struct tw_display *display)
{
	size_t width = display->width;
	return width ? TW_MIN((TW_MAX(width, 72) - 56) / 3, MAX_INDENT) : MAX_INDENT;
}

static void label_cell(const struct tw_query *query, struct tw_table *table,
		       const struct tw_folded_row *row, const char *remarks)
{
	uint32_t indent = row->level % max_indent(&query->display);
	char before[2 * MAX_INDENT + 32];
	char *at = before;
	if (row->level > indent)
		at = stpcpy(tw_put_decimal(stpcpy(at, "+"), row->level - indent), " ");
	memset(at, ' ', 2 * MAX_INDENT);
	stpcpy(at + 2 * indent, row->interleaved ? "↻ " : "");
	tw_table_function_between(
		table, before,
		tw_function_name(tw_timeline_functions(query->timeline), row->first->function),
		remarks);
}

// Room for all remarks at once: a wait, three figures, each flag, and the trigger's time.
#define REMARKS_BYTES (TW_SPAN_PUBLIC_FLAGS * sizeof(" [some cut-start]") + 320)

// Writes what follows the function's name.
static bool format_remarks(const struct tw_query *query, const struct tw_folded_row *row,
			   char remarks[REMARKS_BYTES], struct tw_error *err)
{
	// Where the trace leaves a trigger call's length open, the snapshot's record may tell it.
	tw_time recorded = 0;
	uint32_t flags = row->any_flags;
	if (flags & TW_SPAN_TRIGGER && flags & (TW_SPAN_CUT_START | TW_SPAN_UNCERTAIN) &&
	    tw_recorded_time(query->timeline, row->track)) {
		struct tw_call trigger;
		if (!tw_trigger_call_of(query->timeline, row->track, &trigger, err))
			return false;
		if (trigger.track && !(trigger.span.flags & TW_SPAN_UNCERTAIN))
			flags &= ~TW_SPAN_UNCERTAIN;
		recorded = trigger.recorded;
	}

	bool counted = query->unit == TW_UNIT_INSTRUCTIONS;
	struct tw_syscall_name wait = tw_show_wait(row->wait);
	char *at = *wait.text ? stpcpy(stpcpy(remarks, " "), wait.text) : remarks;
	if (row->calls > 1)
		at = tw_put_decimal(stpcpy(at, row->partial ? " ×≥" : " ×"), row->calls);
	if (row->calls > 1 && row->mean)
		at = stpcpy(tw_put_shown_time(stpcpy(at, "  "), row->mean, counted), " each");
	if (row->has_outlier) {
		at = tw_put_shown_time(stpcpy(at, ", but "),
				       row->slowest->end - row->slowest->start, counted);
		at = tw_put_decimal(stpcpy(at, " in call "), row->slowest->id);
	}
	for (uint32_t left = flags % TW_CALL_FLAG_SETS; left; left &= left - 1) {
		unsigned bit = __builtin_ctz(left);
		at = stpcpy(at, row->all_flags >> bit & 1 ? " [" : " [some ");
		at = stpcpy(stpcpy(at, tw_span_flag_name(bit)), "]");
	}
	if (recorded)
		at = tw_put_shown_time(stpcpy(at, "  the trigger timed the whole call at "),
				       recorded, counted);
	*at = '\0';
	return true;
}

static void text_cells(const struct tw_query *query, struct tw_table *table,
		       const struct tw_folded_row *row, const char *remarks)
{
	tw_time uncertainty = tw_uncertainty(row->total, row->total_min, row->total_max);
	enum tw_style style = row->any_flags & TW_SPAN_TRIGGER
				      ? TW_STYLE_BOLD
				      : tw_function_style(row->first->function);
	tw_table_style(table, TW_STYLE_DIM);
	tw_table_id(table, row->first->id);
	tw_table_id(table, row->track->snapshot + 1);
	tw_table_id(table, (uint32_t)row->track->thread->tid);
	tw_offset_cell(query, table, "", row->track, row->first->start);
	tw_table_style(table, style);
	tw_table_marked_time(table, row->partial ? "≥" : tw_duration_mark(query, row->any_flags),
			     row->total);
	tw_table_style(table, TW_STYLE_DIM);
	if (tw_table_known(table,
			   uncertainty > 0 && !row->partial && !(row->any_flags & TW_SPAN_CUT)))
		tw_table_marked_time(table, "±", uncertainty);
	tw_table_style(table, style);
	tw_table_time_at_least(table, row->first->self, row->any_flags & TW_SPAN_PARTIAL);
	if (tw_table_known(table, row->first->function >= TW_FUNCTION_FIRST || row->instructions))
		tw_table_count_at_least(table, row->instructions,
					row->partial || row->any_flags & TW_SPAN_PARTIAL);
	bool partial = row->events.partial || row->partial || row->any_flags & TW_SPAN_PARTIAL;
	tw_event_cells(query, table, &row->events, partial);
	label_cell(query, table, row, remarks);
}

// Writes the rows, then a legend of the symbols that they used.
static bool write_text(const struct tw_query *query, struct tw_folding *folding,
		       struct tw_table *table, struct tw_error *err)
{
	char remarks[REMARKS_BYTES];
	const struct tw_track *track = NULL;
	bool ok = true, estimated = false, cut = false, interleaved = false, uncertain = false;
	for (const struct tw_folded_row *row; ok && (row = tw_folding_next(folding));) {
		if ((!track || row->track != track) && folding->list->order == TW_CALLS_BY_START)
			tw_track_heading(query, table, row->track, !track);
		track = row->track;
		estimated |= *tw_duration_mark(query, row->any_flags) == '~';
		cut |= row->partial || row->any_flags & TW_SPAN_PARTIAL;
		uncertain |= (row->any_flags &
			      (TW_SPAN_HAS_GAP | TW_SPAN_UNCERTAIN | TW_SPAN_TRIGGER)) ==
			     (TW_SPAN_HAS_GAP | TW_SPAN_UNCERTAIN);
		interleaved |= row->interleaved;
		if (!format_remarks(query, row, remarks, err))
			return false;
		text_cells(query, table, row, remarks);
		ok = tw_table_end_row(table, err);
	}
	ok &= !folding->list->failed;
	if (estimated || cut || interleaved)
		tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	if (estimated)
		tw_table_line(table, TW_STYLE_DIM,
			      "~ an estimate; the truth is within the given distance of it");
	if (cut)
		tw_table_line(table, TW_STYLE_DIM,
			      "≥ a lower bound, as the trace holds only a part");
	if (uncertain)
		tw_table_line(table, TW_STYLE_DIM,
			      "[uncertain] a call may have returned in a gap, and the next begun");
	if (interleaved)
		tw_table_line(table, TW_STYLE_DIM,
			      "↻ these calls take turns; --no-fold shows their order");
	if (ok && !track)
		tw_table_line(table, TW_STYLE_PLAIN, "No calls.");
	else if (ok && folding->list->only_triggers)
		tw_table_line(table, TW_STYLE_DIM,
			      "Only trigger calls are shown; --all shows everything.");
	return ok;
}

static bool show_text(const struct tw_query *query, struct tw_call_list *list, bool unfolded,
		      struct tw_error *err)
{
	bool sorted = list->order != TW_CALLS_BY_START;
	const struct tw_column titles[] = {
		{ .title = "id" },
		{ .title = sorted ? "snapshot" : NULL },
		{ .title = sorted ? "tid" : NULL },
		{ .title = "start" },
		{ .title = "duration" },
		{ .title = "within" },
		{ .title = sorted ? "self" : NULL },
		{ .title = tw_instructions_title(query) },
	};
	struct tw_column columns[TW_COUNT(titles) + TW_EVENT_COLUMNS + 1];
	memcpy(columns, titles, sizeof(titles));
	size_t count = TW_COUNT(titles) + tw_event_columns(query, columns + TW_COUNT(titles));
	columns[count++] = (struct tw_column){ .title = "call", .align = TW_ALIGN_LEFT };
	tw_cleanup(tw_folding_free) struct tw_folding folding = { list,
								  .fold = !sorted && !unfolded };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, columns, count, &table, err))
		return false;
	static const char *const spare[] = { "instructions", NULL };
	tw_table_spare_columns(table, spare);
	return tw_table_finish_after(table, write_text(query, &folding, table, err), err);
}

bool tw_show_calls(const struct tw_query *query, const struct tw_calls_options *options,
		   struct tw_error *err)
{
	bool text = tw_query_is_text(query);
	tw_cleanup(tw_call_list_close) struct tw_call_list list =
		tw_query_calls(query, options->order, err);
	list.only_triggers = text && !options->all;
	tw_call_list_open(&list);
	return text ? show_text(query, &list, options->unfolded, err)
		    : show_fields(query, &list, err);
}
