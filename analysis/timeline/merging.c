#include "analysis/timeline/merging.h"

// The calls that have been merged so far.
struct run {
	size_t level; // how many ancestors they have
	tw_time longest, last_start;
	uint32_t last_depth;
};

struct tw_merging_cursor tw_merging_open(struct tw_timeline *timeline,
					 const struct tw_filter *filter, struct tw_pruning pruning,
					 const struct tw_merge_plan *plan, struct tw_error *err)
{
	return (struct tw_merging_cursor){ tw_pruned_open(timeline, filter, pruning, err),
					   .plan = plan };
}

// The grain that the span falls under, or 0 if it stays apart.
static unsigned grain_over(const struct tw_merging_cursor *cursor, const struct tw_span *span)
{
	struct tw_merge_place place =
		tw_merge_place_of(cursor->plan, cursor->pruned.spans.track, span);
	unsigned grain = cursor->plan->grains[place.band];
	return place.size < grain ? grain : 0;
}

static bool joins(struct tw_merging_cursor *cursor, const struct run *run,
		  const struct tw_span *span)
{
	tw_ancestry_parent(&cursor->open, span);
	return cursor->open.len == run->level &&
	       tw_bit_length(span->start ^ run->last_start) < grain_over(cursor, span) &&
	       (!(cursor->run.flags & TW_SPAN_TAIL) || span->flags & TW_SPAN_TAIL);
}

static void add_call(struct tw_merging_cursor *cursor, struct run *run, const struct tw_span *span)
{
	tw_time duration = span->end - span->start;
	if (duration > run->longest) {
		run->longest = duration;
		cursor->run.function = span->function;
	}
	run->last_start = span->start;
	run->last_depth = span->depth;
	cursor->run.end = span->end;
	cursor->run.instructions += span->instructions;
	cursor->run.flags |= span->flags & TW_SPAN_PARTIAL;
	cursor->merged.busy += duration;
}

// Leaves in `next` the first span that is not part of the run.
static const struct tw_span *merge_from(struct tw_merging_cursor *cursor,
					const struct tw_span *span)
{
	struct tw_span first = *span;
	struct run run = { cursor->open.len, .longest = -1 };
	cursor->run = (struct tw_span){ .id = span->id,
					.start = span->start,
					.depth = span->depth,
					.flags = span->flags & TW_SPAN_TAIL };
	for (; span; span = tw_pruned_next(&cursor->pruned)) {
		bool is_first = !cursor->merged.spans;
		if (is_first || span->depth <= run.last_depth || span->end > cursor->run.end) {
			if (!is_first && !joins(cursor, &run, span))
				break;
			add_call(cursor, &run, span);
		}
		cursor->merged.spans++;
		if (tw_function_is_off_cpu(span->function))
			cursor->merged.off_cpu += span->end - span->start;
		if (tw_function_is_gap(span->function))
			cursor->run.flags |= TW_SPAN_HAS_GAP;
	}
	cursor->next = span;
	cursor->has_next = true;
	cursor->run.duration_min = cursor->run.duration_max = cursor->run.end - cursor->run.start;
	if (cursor->merged.spans == 1) {
		cursor->merged = (struct tw_merged){ 0 };
		cursor->run = first;
	}
	return &cursor->run;
}

const struct tw_span *tw_merging_next(struct tw_merging_cursor *cursor)
{
	if (!cursor->plan->merges)
		return tw_pruned_next(&cursor->pruned);
	const struct tw_span *span =
		cursor->has_next ? cursor->next : tw_pruned_next(&cursor->pruned);
	cursor->has_next = false;
	cursor->merged = (struct tw_merged){ 0 };
	tw_ancestry_parent(&cursor->open, span);
	if (span && grain_over(cursor, span))
		return merge_from(cursor, span);
	if (!span || tw_ancestry_push(&cursor->open, span, 0, cursor->pruned.err))
		return span;
	cursor->pruned.spans.failed = true;
	return NULL;
}

void tw_merging_close(struct tw_merging_cursor *cursor)
{
	tw_pruned_close(&cursor->pruned);
	tw_vec_free(&cursor->open);
}
