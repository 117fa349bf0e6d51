/* folding.c: merges the repeated calls of a call list into rows. */
#include "analysis/profile/folding.h"

#define WINDOW_CALLS (1 << 18)
#define OUTLIER_FACTOR 3

static void add_events(struct tw_folding *folding, struct tw_folded_row *row,
		       const struct tw_span *span)
{
	const struct tw_track_events *events =
		tw_timeline_events(folding->list->timeline, row->track);
	if (folding->finder.events != events)
		folding->finder = (struct tw_event_finder){ .events = events };
	struct tw_wait wait = tw_wait_of(events, span), *all = &row->wait;
	if (span == row->first)
		*all = wait;
	all->syscall = all->syscall == wait.syscall ? wait.syscall : TW_NO_SYSCALL;
	all->in_fault &= wait.in_fault;
	all->preempted &= wait.preempted;
	all->blocked &= wait.blocked;
	struct tw_event_counts counts;
	if (!tw_find_events(&folding->finder, span->start, span->end, &counts))
		return;
	tw_time_add(&row->events.off_cpu, counts.off_cpu);
	row->events.partial |= counts.partial;
	for (uint32_t event = 0; event < events->sampled; event++)
		row->events.samples[event] += counts.samples[event];
}

static struct tw_folded_row *add_call(struct tw_folding *folding, struct tw_folded_row *row,
				      const struct tw_track *track, const struct tw_span *span,
				      uint32_t level)
{
	tw_time duration = span->end - span->start;
	if (!row->calls)
		*row = (struct tw_folded_row){ track, span, span, level, .all_flags = span->flags };
	if (duration > row->slowest->end - row->slowest->start)
		row->slowest = span;
	row->calls += !row->calls || !(span->flags & TW_SPAN_CUT_START);
	if (!(span->flags & TW_SPAN_CUT)) {
		row->whole++;
		tw_time_add(&row->whole_time, duration);
	}
	row->instructions += span->instructions;
	tw_time_add(&row->total, duration);
	tw_time_add(&row->total_min, span->duration_min);
	tw_time_add(&row->total_max, span->duration_max);
	add_events(folding, row, span);
	row->any_flags |= span->flags;
	row->all_flags &= span->flags;
	return row;
}

// Keeps the callers of the next call, which is at `level`, from being folded.
static void pin_callers(struct tw_folding *folding, uint32_t level)
{
	for (size_t i = folding->window.len; level && i--;) {
		struct tw_loop_item *item = &folding->window.items[i];
		if (item->span.depth < level) {
			item->pinned = true;
			level = item->span.depth;
		}
	}
}

// Reads calls until the window is full or the track ends. False if there are none left.
static bool fill_window(struct tw_folding *folding)
{
	struct tw_call_list *list = folding->list;
	const struct tw_listed_call *call =
		folding->track ? folding->lookahead : tw_call_list_next(list);
	if (!call)
		return false;
	folding->track = call->track;
	folding->window.len = folding->next_item = 0;
	for (; call && call->track == folding->track; call = tw_call_list_next(list)) {
		// A trigger call keeps its own row, under its real callers. Nor can calls be folded
		// whose callees continue in the next window.
		bool trigger = call->span->flags & TW_SPAN_TRIGGER;
		if (trigger || folding->window.len == WINDOW_CALLS)
			pin_callers(folding, call->level);
		if (folding->window.len == WINDOW_CALLS)
			break;
		// Whoever selects a function's calls wants to see each of them.
		bool selected = !call->level && list->filter->function;
		struct tw_loop_item item = { *call->span, .pinned = trigger || selected };
		item.span.depth = call->level;
		if (!tw_vec_push(&folding->window, item))
			list->failed = !tw_fail_memory(list->err);
	}
	folding->lookahead = call;
	tw_loops_find(folding->window.items, folding->window.len);
	return !list->failed;
}

// Sums a run's calls by path, into a tree of rows. Row 0 stands for the run's parent.
static bool sum_run(struct tw_folding *folding, const struct tw_loop_item *item,
		    const struct tw_loop_item *end, struct tw_error *err)
{
	struct tw_span root = { .depth = item->span.depth - 1, .end = TW_TIME_MAX };
	uint32_t path;
	tw_call_tree_free(&folding->run);
	folding->rows.len = 0;
	if (!tw_call_tree_add(&folding->run, &root, &path, err))
		return false;
	folding->run_is_partial = false;
	for (; item < end; item++) {
		folding->run_is_partial |=
			tw_function_is_gap(item->span.function) || item->span.flags & TW_SPAN_CUT;
		if (!tw_call_tree_add(&folding->run, &item->span, &path, err))
			return false;
		if (!tw_vec_fill(&folding->rows, (size_t)path + 1))
			return tw_fail_memory(err);
		add_call(folding, &folding->rows.items[path], folding->track, &item->span,
			 item->span.depth);
	}
	for (path = folding->rows.len; --path;) {
		struct tw_folded_row *parent =
			&folding->rows.items[folding->run.paths.items[path].parent];
		folding->rows.items[path].next_sibling = parent->first_child;
		parent->first_child = path;
	}
	folding->next_row = 1;
	return true;
}

// Whether the run's outermost calls are of several functions. A gap among them is no call.
static bool is_interleaved(const struct tw_folded_row *rows)
{
	unsigned functions = 0;
	for (uint32_t at = rows->first_child; at && functions < 2; at = rows[at].next_sibling)
		functions += !tw_function_is_gap(rows[at].first->function);
	return functions > 1;
}

// Returns the run's next row, in preorder.
static const struct tw_folded_row *next_in_run(struct tw_folding *folding)
{
	const struct tw_path *paths = folding->run.paths.items;
	uint32_t at = folding->next_row;
	struct tw_folded_row *rows = folding->rows.items, *row = &rows[at];
	bool gap = tw_function_is_gap(row->first->function);
	row->mean = row->whole ? row->whole_time / (tw_time)row->whole : 0;
	row->has_outlier = !gap && row->whole &&
			   (row->slowest->end - row->slowest->start) / OUTLIER_FACTOR > row->mean;
	row->partial = folding->run_is_partial && !gap;
	row->interleaved = !paths[at].parent && !gap && is_interleaved(rows);
	for (folding->next_row = row->first_child; at && !folding->next_row; at = paths[at].parent)
		folding->next_row = rows[at].next_sibling;
	return row;
}

const struct tw_folded_row *tw_folding_next(struct tw_folding *folding)
{
	folding->single.calls = 0;
	if (!folding->fold) {
		const struct tw_listed_call *call = tw_call_list_next(folding->list);
		return call ? add_call(folding, &folding->single, call->track, call->span,
				       call->level)
			    : NULL;
	}
	if (folding->next_row)
		return next_in_run(folding);
	if (folding->list->failed ||
	    (folding->next_item == folding->window.len && !fill_window(folding)))
		return NULL;
	const struct tw_loop_item *item = &folding->window.items[folding->next_item];
	const struct tw_loop_item *end = &folding->window.items[item->run_end];
	folding->next_item = item->run_end;
	if (end == item + 1)
		return add_call(folding, &folding->single, folding->track, &item->span,
				item->span.depth);
	folding->list->failed = !sum_run(folding, item, end, folding->list->err);
	return folding->list->failed ? NULL : next_in_run(folding);
}

void tw_folding_free(struct tw_folding *folding)
{
	tw_vec_free(&folding->window);
	tw_call_tree_free(&folding->run);
	tw_vec_free(&folding->rows);
}
