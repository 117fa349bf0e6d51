#include "analysis/timeline/pruning.h"

struct tw_pruned_cursor tw_pruned_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				       struct tw_pruning pruning, struct tw_error *err)
{
	return (struct tw_pruned_cursor){ tw_spans_open(timeline, filter, TW_BY_ENTRY, err),
					  pruning, .err = err };
}

const struct tw_span *tw_pruned_next_slow(struct tw_pruned_cursor *cursor)
{
	for (const struct tw_span *span; (span = tw_spans_next(&cursor->spans));) {
		const struct tw_ancestor *parent = tw_ancestry_parent(&cursor->open, span);
		bool keep = (!parent || parent->data) &&
			    cursor->open.len <= cursor->pruning.max_depth &&
			    (span->end - span->start >= cursor->pruning.min_duration ||
			     tw_function_is_gap(span->function));
		if (!tw_ancestry_push(&cursor->open, span, keep, cursor->err)) {
			cursor->spans.failed = true;
			break;
		}
		if (keep)
			return span;
	}
	cursor->open.len = 0;
	return NULL;
}

void tw_pruned_close(struct tw_pruned_cursor *cursor)
{
	tw_spans_close(&cursor->spans);
	tw_vec_free(&cursor->open);
}
