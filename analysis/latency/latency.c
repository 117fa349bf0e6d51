#include "analysis/latency/latency.h"

#include "base/cleanup.h"

#include <string.h>

static int slowest_first(const void *a, const void *b)
{
	const struct tw_call *left = a, *right = b;
	int order = TW_COMPARE(tw_call_time(right), tw_call_time(left));
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

// Keeps the `listed` slowest calls, and gives the duration that another needs to join them.
static tw_time trim_slowest(struct tw_latency *latency, size_t listed)
{
	tw_vec_sort(&latency->slowest, slowest_first);
	if (latency->slowest.len < listed)
		return 0;
	latency->slowest.len = listed;
	return tw_call_time(tw_vec_last(&latency->slowest)) + 1;
}

struct latency_reader {
	struct tw_timeline *timeline;
	const struct tw_filter *filter;
	size_t listed;
	struct tw_latency *out;
	tw_time threshold;
};

static bool add_call(void *context, const struct tw_call *call, struct tw_error *err)
{
	struct latency_reader *reader = context;
	struct tw_latency *out = reader->out;
	const char *name =
		tw_function_name(tw_timeline_functions(reader->timeline), call->span.function);
	out->name = !out->name || out->name == name ? name : reader->filter->function;
	tw_time time = tw_call_time(call);
	bool cut = call->span.flags & TW_SPAN_CUT;
	// The call that fired a trigger is worth listing even if its start was overwritten.
	if (time >= reader->threshold && (!cut || call->span.flags & TW_SPAN_TRIGGER)) {
		if (!tw_vec_push(&out->slowest, *call))
			return tw_fail_memory(err);
		if (out->slowest.len / 2 >= reader->listed)
			reader->threshold = trim_slowest(out, reader->listed);
	}
	out->cut += cut;
	tw_time uncertainty =
		TW_MAX(time - call->span.duration_min, call->span.duration_max - time);
	if (!cut && !tw_distribution_add(&out->distribution, time, uncertainty, err))
		return false;
	return true;
}

static bool read_calls(struct tw_timeline *timeline, const struct tw_filter *filter, size_t listed,
		       struct tw_latency *out, struct tw_error *err)
{
	struct latency_reader reader = { timeline, filter, listed, .out = out };
	if (!tw_invocations_walk(timeline, filter, add_call, &reader, err))
		return false;
	trim_slowest(out, listed);
	return tw_distribution_finish(&out->distribution, err);
}

// Whether the filter selects just what the trigger timed.
static bool selects_whole_run(const struct tw_timeline *timeline, const struct tw_filter *filter,
			      const char *name)
{
	const char *trigger = tw_timeline_recording(timeline)->setup.trigger;
	if (!trigger || tw_timeline_unit(timeline) != TW_UNIT_NS || filter->snapshot ||
	    filter->thread || filter->from || filter->until)
		return false;
	return !strcmp(trigger, filter->function) || tw_name_matches(name, trigger);
}

bool tw_latency_measure(struct tw_timeline *timeline, const struct tw_filter *filter, size_t listed,
			struct tw_latency *out, struct tw_error *err)
{
	if (!read_calls(timeline, filter, listed, out, err))
		return false;
	out->name = out->name ? out->name : filter->function;
	tw_cleanup(tw_distribution_free) struct tw_distribution run = { 0 };
	if (selects_whole_run(timeline, filter, out->name) &&
	    !tw_distribution_of_run(tw_timeline_recording(timeline), &run, err))
		return false;
	out->whole_run = run.calls;
	if (out->whole_run) {
		tw_distribution_free(&out->distribution);
		out->distribution = run;
		run = (struct tw_distribution){ 0 };
	}
	if (out->distribution.calls)
		return true;
	return tw_fail(err, TW_NOT_FOUND,
		       out->cut ? "record more history with --buffer, or use --region"
				: "'tickwise report' lists the functions that ran",
		       "%s of %s is in the trace%s", out->cut ? "no whole call" : "no call",
		       out->name, out->cut ? ", only parts" : "");
}

void tw_latency_free(struct tw_latency *latency)
{
	tw_distribution_free(&latency->distribution);
	tw_vec_free(&latency->slowest);
}
