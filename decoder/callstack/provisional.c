#include "decoder/callstack/provisional.h"

#include "base/cleanup.h"

void tw_provisional_correct(tw_provisional_calls *calls, const struct tw_gap_matcher *matcher,
			    struct tw_builder *builder)
{
	tw_cleanup(tw_map_free) struct tw_map uncertain_ids = { 0 };
	bool uncertain = false;
	tw_vec_each(call, calls) {
		uncertain = (uncertain && call->chained) ||
			    tw_gap_matcher_is_ambiguous(matcher, call->function) ||
			    tw_map_find(&uncertain_ids, call->other_id);
		if (uncertain)
			tw_builder_check(builder,
					 tw_map_insert(&uncertain_ids, call->id) &&
						 tw_order_add_uncertain(&builder->order, call->id));
	}
	calls->len = 0;
}
