#include "library/cursor.h"

#include "analysis/profile/coverage.h"
#include "analysis/rows/branches.h"
#include "analysis/rows/calls.h"
#include "analysis/rows/listed.h"
#include "decoder/timeline/branches.h"
#include "decoder/timeline/filter.h"
#include "decoder/timeline/losses.h"
#include "library/errors.h"
#include "library/selection.h"
#include "output/commands/caveats.h"

#include <limits.h>
#include <string.h>

struct branch_source {
	struct tw_branch_cursor cursor;
	struct tw_branch_batch rest; // of the last batch
	uint32_t unlisted; // instructions since the last row, as before a transaction began
	struct tw_symbolizer symbolizer;
	struct tickwise_branch_row rows[TW_ROW_BATCH];
};

struct call_source {
	struct tw_call_list list;
	struct tw_call_rows maker;
	struct tickwise_call_row rows[TW_ROW_BATCH];
	struct tw_event_fields events[TW_ROW_BATCH];
};

struct tickwise_cursor {
	struct tickwise_recording *recording;
	struct tw_selection selection;
	uint64_t position; // how many rows have been read
	bool ended, complete, failed;
	struct tw_error err;
	// `list` has every table's fields and row size, and the rows of those without a source.
	struct tw_row_list list;
	struct call_source *calls;
	struct branch_source *branches;
};

static const size_t first_row_sizes[] = {
	[TICKWISE_THREADS] = TW_SIZE_THROUGH(tickwise_thread_row, traced),
	[TICKWISE_SNAPSHOTS] = TW_SIZE_THROUGH(tickwise_snapshot_row, captured),
	[TICKWISE_CALLS] = TW_SIZE_THROUGH(tickwise_call_row, events),
	[TICKWISE_BRANCHES] = TW_SIZE_THROUGH(tickwise_branch_row, to_line),
	[TICKWISE_REPORT] = TW_SIZE_THROUGH(tickwise_report_row, events),
};

static bool open_calls(struct tickwise_cursor *cursor)
{
	const struct tw_query *query = &cursor->selection.query;
	struct call_source *calls = cursor->calls = calloc(1, sizeof(*calls));
	if (!calls)
		return tw_fail_memory(&cursor->err);
	tw_call_fields(query->timeline, &cursor->list.fields);
	cursor->list.row_size = sizeof(*calls->rows);
	calls->list = tw_query_calls(query, cursor->selection.order, &cursor->err);
	calls->maker.list = &calls->list;
	tw_call_list_open(&calls->list);
	return !calls->list.failed && !calls->list.spans.failed;
}

static size_t read_calls(struct call_source *calls, size_t count)
{
	size_t len = 0;
	for (size_t more = 1; more && len < count; len += more)
		more = tw_call_rows_read(&calls->maker, calls->rows + len, calls->events + len,
					 count - len);
	return len;
}

static bool open_branches(struct tickwise_cursor *cursor)
{
	const struct tw_query *query = &cursor->selection.query;
	struct branch_source *branches = cursor->branches = calloc(1, sizeof(*branches));
	if (!branches)
		return tw_fail_memory(&cursor->err);
	tw_branch_fields(cursor->selection.lines, &cursor->list.fields);
	cursor->list.row_size = sizeof(*branches->rows);
	branches->symbolizer.lines = cursor->selection.lines;
	branches->symbolizer.inlined = query->filter.inlined;
	branches->cursor = tw_branches_open(query->timeline, &query->filter, &cursor->err);
	return !branches->cursor.failed;
}

static bool find_branches(struct branch_source *branches)
{
	const struct tw_branch_batch *batch;
	while (!(batch = tw_branches_next(&branches->cursor))) {
		branches->unlisted = 0;
		if (!tw_branches_next_track(&branches->cursor))
			return false;
	}
	branches->rest = *batch;
	return true;
}

static size_t read_branches(struct branch_source *branches, enum tw_unit unit, size_t count)
{
	struct tw_branch_batch *rest = &branches->rest;
	size_t len = 0;
	for (; len < count && (rest->len || find_branches(branches)); rest->items++, rest->len--) {
		branches->unlisted += rest->items->instructions;
		if (!tw_branch_has_row(rest->items))
			continue;
		struct tickwise_branch_row *row = &branches->rows[len++];
		tw_branch_row_time(row, branches->cursor.track, rest->items);
		tw_branch_row_locate(row, &branches->symbolizer, unit, rest->view, rest->items);
		row->instructions = branches->unlisted;
		branches->unlisted = 0;
	}
	return len;
}

static bool open_table(struct tickwise_cursor *cursor)
{
	const struct tw_selection *selection = &cursor->selection;
	const struct tw_query *query = &selection->query;
	switch (selection->table) {
	case TICKWISE_THREADS:
		return tw_thread_rows(query->timeline, &query->filter, &cursor->list, &cursor->err);
	case TICKWISE_SNAPSHOTS:
		return tw_snapshot_rows(query->timeline, &query->filter, selection->order,
					query->min_duration, &cursor->list, &cursor->err);
	case TICKWISE_CALLS:
		return open_calls(cursor);
	case TICKWISE_BRANCHES:
		return open_branches(cursor);
	default:
		return tw_report_rows(query->timeline, &query->filter,
				      (struct tw_group_options){ .grouping = selection->grouping,
								 .order = selection->order },
				      query->min_duration, &cursor->list, &cursor->err);
	}
}

struct tickwise_cursor *tickwise_select(struct tickwise_recording *recording,
					enum tickwise_table table,
					const struct tickwise_query *query,
					struct tickwise_error *error)
{
	struct tw_error err;
	struct tickwise_cursor *cursor = NULL;
	if (!tw_require(recording, &err) ||
	    !((cursor = calloc(1, sizeof(*cursor))) || tw_fail_memory(&err))) {
		tw_export_error(&err, error);
		return NULL;
	}
	cursor->recording = recording;
	recording->references++;
	if (tw_selection_make(recording, table, query, &cursor->selection, &cursor->err) &&
	    open_table(cursor))
		return cursor;
	tw_export_error(&cursor->err, error);
	tickwise_cursor_close(cursor);
	return NULL;
}

// Ends the decoding threads. The text of rows stays.
static void stop_decoding(struct tickwise_cursor *cursor)
{
	if (cursor->calls)
		tw_call_list_close(&cursor->calls->list);
	if (cursor->branches)
		tw_branches_close(&cursor->branches->cursor);
}

void tickwise_cursor_close(struct tickwise_cursor *cursor)
{
	if (!cursor)
		return;
	stop_decoding(cursor);
	if (cursor->calls)
		tw_call_rows_free(&cursor->calls->maker);
	free(cursor->calls);
	free(cursor->branches);
	tw_row_list_free(&cursor->list);
	tw_selection_free(&cursor->selection);
	tickwise_close(cursor->recording);
	free(cursor);
}

void tw_library_cursor_keep_all(struct tickwise_cursor *cursor, bool keeps_all)
{
	const struct tw_query *query = &cursor->selection.query;
	bool every_span = cursor->calls && !tw_filter_selects_calls(&query->filter) &&
			  query->max_depth == UINT32_MAX && !query->min_duration && !query->limit;
	tw_timeline_keep_all(query->timeline, keeps_all && every_span);
}

static bool find_losses(struct tickwise_cursor *cursor, unsigned *losses)
{
	const struct tw_selection *selection = &cursor->selection;
	const struct tw_query *query = &selection->query;
	if (selection->table == TICKWISE_THREADS)
		return true;
	bool snapshots = selection->table == TICKWISE_SNAPSHOTS;
	if (!tw_query_losses(query, losses, &cursor->err))
		return false;
	if (snapshots)
		*losses &= TW_LOSSES_OF_SNAPSHOTS;
	if (!tw_warn_of_losses(query, *losses, &cursor->err))
		return false;
	// Other cursors may have met gaps that are of no concern to this one.
	bool concerned =
		*losses & TW_LOSS_GAP || tw_nothing_decoded(query->timeline, &query->filter);
	return !concerned || tw_warn_of_gaps(query, snapshots, &cursor->err);
}

// At the limit, the rest of the thread's trace is not decoded, so what it lacks is unknown.
static bool finish(struct tickwise_cursor *cursor, bool at_limit)
{
	bool streams = cursor->branches || (cursor->calls && !cursor->selection.order);
	unsigned losses = 0;
	stop_decoding(cursor);
	cursor->ended = true;
	if (!find_losses(cursor, &losses))
		return false;
	cursor->complete = !losses && !(at_limit && streams);
	return true;
}

static bool read_batch(struct tickwise_cursor *cursor, size_t count, struct tw_row_batch *out)
{
	uint64_t limit = cursor->selection.query.limit;
	if (limit && cursor->position == limit)
		return finish(cursor, true);
	count = TW_MIN(count, TW_ROW_BATCH);
	count = limit ? TW_MIN(count, limit - cursor->position) : count;
	bool failed = false;
	if (cursor->calls) {
		out->rows = cursor->calls->rows;
		out->len = read_calls(cursor->calls, count);
		failed = cursor->calls->list.failed;
	} else if (cursor->branches) {
		out->rows = cursor->branches->rows;
		out->len = read_branches(cursor->branches, cursor->selection.query.unit, count);
		failed = cursor->branches->cursor.failed;
	} else {
		out->rows = tw_row_at(&cursor->list, cursor->position);
		out->len = TW_MIN(count, cursor->list.len - cursor->position);
	}
	cursor->position += out->len;
	return !failed && (out->len || finish(cursor, false));
}

bool tw_library_cursor_next_batch(struct tickwise_cursor *cursor, size_t count,
				  struct tw_row_batch *out, struct tw_error *err)
{
	*out = (struct tw_row_batch){ .row_size = cursor->list.row_size };
	if (!cursor->failed && !cursor->ended)
		cursor->failed = !read_batch(cursor, count, out);
	if (cursor->failed)
		*err = cursor->err;
	return !cursor->failed;
}

void tw_library_cursor_break(struct tickwise_cursor *cursor, const struct tw_error *err)
{
	cursor->failed = true;
	cursor->err = *err;
}

const struct tw_fields *tw_library_cursor_fields(const struct tickwise_cursor *cursor)
{
	return &cursor->list.fields;
}

ptrdiff_t tickwise_read(struct tickwise_cursor *cursor, void *rows, size_t row_size, size_t count,
			struct tickwise_error *error)
{
	struct tw_error err;
	struct tw_row_batch batch;
	if (!tw_require(cursor, &err) || !tw_require(rows, &err) ||
	    !(count || tw_fail(&err, TW_USAGE, "", "`count` is 0")) ||
	    !tw_check_size(row_size, first_row_sizes[cursor->selection.table],
			   cursor->list.row_size, &err) ||
	    !tw_library_cursor_next_batch(cursor, count, &batch, &err)) {
		tw_export_error(&err, error);
		return -1;
	}
	for (size_t i = 0; i < batch.len; i++)
		memcpy((char *)rows + i * row_size, (const char *)batch.rows + i * batch.row_size,
		       row_size);
	return batch.len;
}

bool tickwise_is_complete(const struct tickwise_cursor *cursor)
{
	return cursor && cursor->complete && !cursor->failed;
}
