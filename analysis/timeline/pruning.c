#include "analysis/timeline/pruning.h"

#include "analysis/profile/ancestry.h"
#include "base/cleanup.h"

struct pruner {
	struct tw_pruning pruning;
	const struct tw_span_sink *sink;
	tw_ancestry open;
	TW_VEC(struct tw_span) kept;
};

static void free_pruner(struct pruner *pruner)
{
	tw_vec_free(&pruner->open);
	tw_vec_free(&pruner->kept);
}

static bool begin_pruned(void *context, const struct tw_track *track, struct tw_error *err)
{
	struct pruner *pruner = context;
	pruner->open.len = 0;
	return pruner->sink->begin(pruner->sink->context, track, err);
}

static bool prune(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct pruner *pruner = context;
	pruner->kept.len = 0;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		const struct tw_ancestor *parent = tw_ancestry_parent(&pruner->open, span);
		// A gap says that the picture is incomplete, so its being short does not hide it.
		bool wanted = span->end - span->start >= pruner->pruning.min_duration ||
			      tw_function_is_gap(span->function);
		bool keep = wanted && pruner->open.len <= pruner->pruning.max_depth &&
			    (!parent || parent->data);
		if (!tw_ancestry_push(&pruner->open, span, keep, err))
			return false;
		if (keep && !tw_vec_push(&pruner->kept, *span))
			return tw_fail_memory(err);
	}
	return !pruner->kept.len || pruner->sink->spans(pruner->sink->context, pruner->kept.items,
							pruner->kept.len, err);
}

static bool end_pruned(void *context, const struct tw_track *track, const struct tw_totals *totals,
		       struct tw_error *err)
{
	const struct pruner *pruner = context;
	return pruner->sink->end(pruner->sink->context, track, totals, err);
}

bool tw_pruned_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		    struct tw_pruning pruning, const struct tw_span_sink *sink,
		    struct tw_error *err)
{
	tw_cleanup(free_pruner) struct pruner pruner = { .pruning = pruning, .sink = sink };
	struct tw_span_sink pruned = { &pruner, .begin = begin_pruned, .spans = prune,
				       .end = end_pruned };
	return tw_timeline_walk(timeline, filter, TW_BY_ENTRY, tw_prunes(pruning) ? &pruned : sink,
				err);
}
