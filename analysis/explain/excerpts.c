#include "analysis/explain/excerpts.h"

#include "base/cleanup.h"

#include <string.h>

#define MAX_KEPT_SPANS ((64 << 20) / sizeof(struct tw_span))

static void end_call(struct tw_excerpts *excerpts)
{
	struct tw_excerpt *held = excerpts->held;
	size_t len = excerpts->current.len, size = len * sizeof(struct tw_span);
	if (held && held->holders > 1 && !excerpts->overflowed && len &&
	    (held->spans = malloc(size))) {
		memcpy(held->spans, excerpts->current.items, size);
		held->len = len;
		excerpts->kept_spans += len;
	}
	tw_excerpt_release(excerpts, &excerpts->held);
	excerpts->current.len = 0;
	excerpts->overflowed = false;
	excerpts->count++;
}

void tw_excerpts_observe(void *context, const struct tw_span *span)
{
	struct tw_excerpts *excerpts = context;
	if (span->flags & TW_SPAN_BEGINS_SELECTION)
		end_call(excerpts);
	// Keeping a call copies it, so for a moment it counts twice.
	excerpts->overflowed = excerpts->overflowed ||
			       excerpts->kept_spans + 2 * excerpts->current.len >= MAX_KEPT_SPANS ||
			       !tw_vec_push(&excerpts->current, *span);
}

struct tw_excerpt *tw_excerpt_hold(struct tw_excerpts *excerpts, const struct tw_track *track)
{
	if (!excerpts->held) {
		if (!(excerpts->held = malloc(sizeof(*excerpts->held))))
			return NULL;
		*excerpts->held = (struct tw_excerpt){ track, excerpts->count, .holders = 1 };
	}
	excerpts->held->holders++;
	return excerpts->held;
}

void tw_excerpt_release(struct tw_excerpts *excerpts, struct tw_excerpt **excerpt)
{
	struct tw_excerpt *released = tw_take(*excerpt);
	if (!released || --released->holders)
		return;
	excerpts->kept_spans -= released->len;
	free(released->spans);
	free(released);
}

void tw_excerpts_finish(struct tw_excerpts *excerpts)
{
	end_call(excerpts);
	tw_vec_free(&excerpts->current);
}

static int by_sequence(const void *a, const void *b)
{
	const struct tw_excerpt *const *left = a, *const *right = b;
	return TW_COMPARE((*left)->sequence, (*right)->sequence);
}

void tw_excerpt_list_finish(tw_excerpt_list *list)
{
	tw_vec_each(excerpt, list)
		if (!*excerpt || !(*excerpt)->spans)
			list->len = 0;
	tw_vec_sort(list, by_sequence);
	size_t kept = 0;
	tw_vec_each(excerpt, list)
		if (!kept || *excerpt != list->items[kept - 1])
			list->items[kept++] = *excerpt;
	list->len = kept;
}

struct tw_excerpt_cursor tw_excerpt_cursor_open(const tw_excerpt_list *list,
						struct tw_timeline *timeline,
						const struct tw_filter *filter,
						struct tw_error *err)
{
	struct tw_excerpt_cursor cursor = { .list = list };
	if (!list->len)
		cursor.spans = tw_spans_open(timeline, filter, TW_BY_ENTRY, err);
	return cursor;
}

bool tw_excerpt_cursor_next_track(struct tw_excerpt_cursor *cursor)
{
	if (!cursor->list->len)
		return tw_spans_next_track(&cursor->spans);
	while (tw_excerpt_cursor_next(cursor))
		continue;
	if (cursor->next == cursor->list->len)
		return false;
	cursor->spans.track = cursor->list->items[cursor->next]->track;
	return true;
}

const struct tw_span *tw_excerpt_cursor_next(struct tw_excerpt_cursor *cursor)
{
	struct tw_span_cursor *spans = &cursor->spans;
	if (spans->next == spans->end && cursor->next < cursor->list->len &&
	    cursor->list->items[cursor->next]->track == spans->track) {
		const struct tw_excerpt *excerpt = cursor->list->items[cursor->next++];
		spans->next = excerpt->spans;
		spans->end = excerpt->spans + excerpt->len;
	}
	return tw_spans_next(spans);
}

void tw_excerpt_cursor_close(struct tw_excerpt_cursor *cursor)
{
	tw_spans_close(&cursor->spans);
}
