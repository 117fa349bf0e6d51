#include "decoder/filter.h"

enum verdict { NOT_ASKED, COVERED, NOT_COVERED };

bool tw_matcher_covers(struct tw_matcher *matcher, uint32_t function)
{
	if (!tw_vec_fill(&matcher->verdicts, (size_t)function + 1))
		return tw_function_matches(matcher->functions, function, matcher->func);
	uint8_t *verdict = &matcher->verdicts.items[function];
	if (*verdict == NOT_ASKED)
		*verdict = tw_function_matches(matcher->functions, function, matcher->func)
				   ? COVERED
				   : NOT_COVERED;
	return *verdict == COVERED;
}

// A function entered by a tail call stands beside its caller, but is its callee all the same.
static bool continues(struct tw_subtree *subtree, const struct tw_span *span)
{
	subtree->open =
		subtree->open && (span->depth > subtree->depth ||
				  (span->depth == subtree->depth && span->flags & TW_SPAN_TAIL));
	return subtree->open;
}

static bool is_chosen(struct tw_filter *filter, const struct tw_span *span)
{
	const struct tw_choice *choice = filter->choice;
	bool in_function = continues(&filter->function, span);
	if (choice->call != TW_CALL_ANY && !continues(&filter->call, span)) {
		if (choice->call == TW_CALL_ID ? span->id != choice->call_id
					       : !(span->flags & TW_SPAN_TRIGGER))
			return false;
		filter->call = (struct tw_subtree){ true, span->depth };
		filter->found_call = true;
	}
	if (!choice->function || in_function)
		return true;
	filter->function = (struct tw_subtree){ tw_matcher_covers(&filter->matcher, span->function),
						span->depth };
	return filter->function.open;
}

bool tw_filter_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct tw_filter *filter = context;
	const struct tw_span_sink *sink = filter->sink;
	for (size_t first = 0, at = 0; at <= len; at++) {
		if (at < len && is_chosen(filter, &spans[at]))
			continue;
		if (at > first && sink->spans &&
		    !sink->spans(sink->context, spans + first, at - first, err))
			return false;
		first = at + 1;
	}
	return true;
}
