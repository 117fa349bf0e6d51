#include "analysis/latency/latency.h"

#include "analysis/profile/coverage.h"
#include "base/cleanup.h"
#include "base/wording.h"
#include "decoder/timeline/losses.h"

#include <string.h>

// Keeps the `listed` slowest calls, and gives the duration that another needs to join them.
static tw_time trim_slowest(struct tw_latency *latency, size_t listed)
{
	tw_vec_sort(&latency->slowest, tw_call_compare);
	if (latency->slowest.len < listed)
		return 0;
	latency->slowest.len = listed;
	return tw_call_rank(tw_vec_last(&latency->slowest));
}

tw_time tw_call_uncertainty(const struct tw_call *call)
{
	const struct tw_span *span = &call->span;
	return call->recorded ? 0
			      : tw_uncertainty(span->end - span->start, span->duration_min,
					       span->duration_max);
}

static bool read_calls(struct tw_timeline *timeline, const struct tw_filter *filter, size_t listed,
		       struct tw_latency *out, struct tw_error *err)
{
	tw_time threshold = 0;
	struct tw_call longest_cut = { 0 };
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, filter, err);
	for (const struct tw_call *call; (call = tw_calls_next(&calls));) {
		const char *name =
			tw_function_name(tw_timeline_functions(timeline), call->span.function);
		out->name = !out->name || out->name == name ? name : filter->function;
		if (!tw_call_is_timed(call)) {
			if (!out->cut++ || tw_call_compare(call, &longest_cut) < 0)
				longest_cut = *call;
			continue;
		}
		tw_time time = tw_call_time(call);
		if (tw_call_rank(call) >= threshold) {
			if (!tw_vec_push(&out->slowest, *call))
				return tw_fail_memory(err);
			if (out->slowest.len / 2 >= listed)
				threshold = trim_slowest(out, listed);
		}
		out->with_gaps += !!(call->span.flags & TW_SPAN_HAS_GAP);
		out->uncertain += tw_call_is_uncertain(call);
		if (!tw_distribution_add(&out->distribution, time, tw_call_uncertainty(call), err))
			return false;
	}
	trim_slowest(out, listed);
	// A call that is cut has only a lower bound, so it is listed only if even that is the
	// largest.
	out->max_is_bound = out->cut && (!out->slowest.len ||
					 tw_call_compare(&longest_cut, out->slowest.items) < 0);
	if (out->max_is_bound && !tw_vec_push(&out->slowest, longest_cut))
		return tw_fail_memory(err);
	trim_slowest(out, listed);
	return !calls.failed && tw_distribution_finish(&out->distribution, err);
}

// What the trigger's histogram of the whole run holds of a filter's calls.
enum timed_calls { NOT_THOSE, JUST_THOSE, THOSE_AND_OTHERS };

static enum timed_calls timed_by_trigger(const struct tw_timeline *timeline,
					 const struct tw_filter *filter, const char *name)
{
	const char *trigger = tw_timeline_recording(timeline)->setup.trigger;
	if (!trigger || tw_timeline_unit(timeline) != TW_UNIT_NS || filter->snapshot ||
	    filter->thread || filter->from || filter->until || filter->on_cpu)
		return NOT_THOSE;
	if (!strcmp(trigger, filter->function))
		return JUST_THOSE;
	if (!tw_name_matches(name, trigger))
		return NOT_THOSE;
	return tw_func_is_pattern(trigger) ? THOSE_AND_OTHERS : JUST_THOSE;
}

bool tw_latency_of_run(const struct tw_timeline *timeline, const struct tw_filter *filter,
		       const char *name, struct tw_distribution *out, struct tw_error *err)
{
	return timed_by_trigger(timeline, filter, name) != JUST_THOSE ||
	       tw_distribution_of_run(tw_timeline_recording(timeline), out, err);
}

bool tw_latency_of_summary(struct tw_timeline *timeline, const struct tw_filter *filter,
			   struct tw_latency *out, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	struct tw_functions *functions = tw_timeline_functions(timeline);
	tw_cleanup(tw_call_histogram_free) struct tw_call_histogram sum = { 0 };
	out->name = NULL;
	for (uint32_t function = 0; function < summary->histograms.len; function++) {
		if (!summary->costs.items[function].spans ||
		    !tw_function_matches(functions, function, filter->function))
			continue;
		out->name = out->name ? filter->function : tw_function_name(functions, function);
		if (!tw_call_histogram_add(&sum, &summary->histograms.items[function]))
			return tw_fail_memory(err);
	}
	out->name = out->name ? out->name : filter->function;
	out->cut = sum.moments.untimed;
	tw_distribution_free(&out->distribution);
	out->distribution = (struct tw_distribution){ 0 };
	return tw_distribution_of_histogram(&sum, summary->unit, &out->distribution, err);
}

// The slowest calls that are listed are those of the snapshots.
static bool measure_summary(struct tw_timeline *timeline, const struct tw_filter *filter,
			    size_t listed, struct tw_latency *out, struct tw_error *err)
{
	if (!read_calls(timeline, filter, listed, out, err) ||
	    !tw_latency_of_summary(timeline, filter, out, err) ||
	    !tw_losses_find(timeline, filter, &out->losses, err))
		return false;
	out->whole_run = true;
	out->with_gaps = out->uncertain = 0;
	out->losses = tw_losses_of_name(timeline, out->losses & ~TW_LOSS_STACKS, filter->function);
	out->max_is_bound = out->losses;
	return out->distribution.calls ||
	       tw_fail(err, TW_NOT_FOUND, TW_SEE_REPORT, "the summary has no %scall of %s",
		       out->cut ? "whole " : "", out->name);
}

// Replaces the calls in the trace with those that the trigger timed, if it timed just these.
static bool prefer_whole_run(struct tw_timeline *timeline, const struct tw_filter *filter,
			     struct tw_latency *out, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	const char *trigger = recording->setup.trigger;
	enum timed_calls timed = timed_by_trigger(timeline, filter, out->name);
	tw_cleanup(tw_distribution_free) struct tw_distribution run = { 0 };
	if (timed != NOT_THOSE && !tw_distribution_of_run(recording, &run, err))
		return false;
	if (!run.calls || timed == THOSE_AND_OTHERS) {
		out->timed_with = run.calls ? trigger : NULL;
		return true;
	}
	out->whole_run = true;
	out->name = tw_func_is_pattern(trigger) ? trigger : out->name;
	out->losses = tw_losses_of_trigger(timeline, filter->function);
	tw_distribution_free(&out->distribution);
	out->distribution = run;
	run = (struct tw_distribution){ 0 };
	return true;
}

bool tw_latency_measure(struct tw_timeline *timeline, const struct tw_filter *filter, size_t listed,
			struct tw_latency *out, struct tw_error *err)
{
	if (filter->summary)
		return measure_summary(timeline, filter, listed, out, err);
	if (!read_calls(timeline, filter, listed, out, err) ||
	    !tw_losses_find(timeline, filter, &out->losses, err))
		return false;
	out->name = out->name ? out->name : filter->function;
	if (!prefer_whole_run(timeline, filter, out, err))
		return false;
	out->overwritten = !out->whole_run && tw_ring_has_wrapped(timeline, filter);
	out->losses = tw_losses_of_name(timeline, out->losses, filter->function);
	out->max_is_bound |= out->losses & ~TW_LOSS_GAP;
	if (out->distribution.calls)
		return true;
	if (out->cut && out->losses & TW_LOSS_GAP)
		return tw_fail(err, TW_NOT_FOUND, "'tickwise calls --all' shows the parts",
			       "no whole call of %s is in the trace, which has gaps", out->name);
	return tw_fail(err, TW_NOT_FOUND,
		       out->cut ? "record more history with --buffer, or use --region"
				: TW_SEE_REPORT,
		       "%s of %s is in the trace%s", out->cut ? "no whole call" : "no call",
		       out->name, out->cut ? ", only parts" : "");
}

void tw_latency_free(struct tw_latency *latency)
{
	tw_distribution_free(&latency->distribution);
	tw_vec_free(&latency->slowest);
}
