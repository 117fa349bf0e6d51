/* profile.c: sums spans by function. */
#include "analysis/profile/profile.h"

#include <string.h>

bool tw_profile_add(struct tw_profile *profile, const struct tw_span *spans, size_t len,
		    struct tw_error *err)
{
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		if (!tw_vec_fill(&profile->functions, (size_t)span->function + 1))
			return tw_fail_memory(err);
		tw_cost_add(&profile->functions.items[span->function], span, span->unique);
	}
	return true;
}

static bool add_spans(void *profile, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	return tw_profile_add(profile, spans, len, err);
}

bool tw_profile_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		      struct tw_profile *out, struct tw_error *err)
{
	struct tw_span_sink sink = { .context = out, .spans = add_spans, .sums = &out->functions };
	return tw_timeline_walk(timeline, filter, TW_ANY_ORDER, &sink, err);
}

struct tw_cost tw_profile_sum(const struct tw_profile *profile)
{
	struct tw_cost sum = { 0 };
	tw_vec_each(cost, &profile->functions) {
		sum.spans += cost->spans;
		sum.calls += cost->calls;
		sum.instructions += cost->instructions;
		tw_time_add(&sum.self, cost->self);
	}
	sum.total = sum.self;
	return sum;
}

void tw_profile_free(struct tw_profile *profile)
{
	tw_vec_free(&profile->functions);
}

int tw_function_compare(struct tw_functions *functions, uint32_t a, uint32_t b)
{
	int order = strcmp(tw_function_name(functions, a), tw_function_name(functions, b));
	if (!order)
		order = strcmp(tw_function_image_name(functions, a),
			       tw_function_image_name(functions, b));
	if (!order)
		order = TW_COMPARE(tw_functions_get(functions, a).address,
				   tw_functions_get(functions, b).address);
	return order;
}
