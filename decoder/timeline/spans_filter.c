#include "decoder/timeline/spans_filter.h"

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

static bool is_chosen(struct tw_span_filter *span_filter, const struct tw_span *span)
{
	const struct tw_filter *filter = span_filter->filter;
	bool in_function = continues(&span_filter->function, span);
	if (filter->call != TW_CALL_ANY && !continues(&span_filter->call, span)) {
		if (filter->call == TW_CALL_ID ? span->id != filter->call_id
					       : !(span->flags & TW_SPAN_TRIGGER))
			return false;
		span_filter->call = (struct tw_subtree){ true, span->depth };
		span_filter->found_call = true;
	}
	if (!filter->function || in_function)
		return true;
	span_filter->function =
		(struct tw_subtree){ tw_matcher_covers(&span_filter->matcher, span->function),
				     span->depth };
	return span_filter->function.open;
}

bool tw_filter_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct tw_span_filter *span_filter = context;
	const struct tw_span_sink *sink = span_filter->sink;
	for (size_t first = 0, at = 0; at <= len; at++) {
		if (at < len && is_chosen(span_filter, &spans[at]))
			continue;
		if (at > first && sink->spans &&
		    !sink->spans(sink->context, spans + first, at - first, err))
			return false;
		first = at + 1;
	}
	return true;
}
