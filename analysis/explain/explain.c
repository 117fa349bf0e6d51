/* explain.c: picks the slow call and the typical ones, and words the answer. */
#include "analysis/explain/explain.h"

#include "analysis/explain/causes.h"
#include "base/cleanup.h"

#include <math.h>

#define SAMPLE_SIZE 1024
// A further cause gets a sentence of its own if it has this share of the extra time.
#define NOTABLE_SHARE 0.2

// An even sample of the other calls, of bounded size.
struct sample {
	const struct tw_recording *recording;
	uint64_t slow_id;
	bool from_typical; // it is of the snapshots that were taken to compare with
	uint64_t seen;
	TW_VEC(struct tw_call) calls;
};

static void free_sample(struct sample *sample)
{
	tw_vec_free(&sample->calls);
}

static bool keep_slowest(void *context, const struct tw_call *call, struct tw_error *err)
{
	(void)err;
	struct tw_call *slow = context;
	if (!call->nested && (!slow->track || tw_call_time(call) > tw_call_time(slow)))
		*slow = *call;
	return true;
}

static bool add_to_sample(void *context, const struct tw_call *call, struct tw_error *err)
{
	struct sample *sample = context;
	if (call->nested || call->span.flags & TW_SPAN_CUT || call->span.id == sample->slow_id)
		return true;
	const struct tw_recording *recording = sample->recording;
	bool typical =
		call->track->snapshot < recording->snapshots.len &&
		recording->snapshots.items[call->track->snapshot].reason == TW_REASON_TYPICAL;
	if (typical && !sample->from_typical)
		sample->seen = sample->calls.len = 0;
	sample->from_typical |= typical;
	if (typical != sample->from_typical)
		return true;
	if (++sample->seen <= SAMPLE_SIZE)
		return tw_vec_push(&sample->calls, *call) || tw_fail_memory(err);
	// Reservoir sampling. A hash stands in for chance, so that the answer repeats.
	uint64_t slot = tw_hash_bytes(&sample->seen, sizeof(sample->seen)) % sample->seen;
	if (slot < SAMPLE_SIZE)
		sample->calls.items[slot] = *call;
	return true;
}

static int quickest_first(const void *a, const void *b)
{
	const struct tw_call *left = a, *right = b;
	int order = TW_COMPARE(tw_call_time(left), tw_call_time(right));
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

// The typical calls are the fifth of the others that lie nearest to their median.
static bool pick_typical(struct tw_timeline *timeline, const struct tw_filter *population,
			 struct tw_map *ids, struct tw_explanation *out, struct tw_error *err)
{
	tw_cleanup(free_sample) struct sample sample = { tw_timeline_recording(timeline),
							 .slow_id = out->slow.span.id };
	if (!tw_invocations_walk(timeline, population, add_to_sample, &sample, err))
		return false;
	out->compared = sample.seen;
	if (!sample.calls.len)
		return true;
	tw_vec_sort(&sample.calls, quickest_first);
	size_t middle = (sample.calls.len - 1) / 2, reach = sample.calls.len / 10;
	out->typical = sample.calls.items[middle];
	for (size_t i = middle - reach; i <= middle + reach; i++)
		if (!tw_map_set(ids, sample.calls.items[i].span.id, true))
			return tw_fail_memory(err);
	return true;
}

// Takes the text over, and empties the buffer.
static bool add_sentence(struct tw_explanation *out, struct tw_buffer *text)
{
	if (text->failed || (text->len && !tw_vec_push(&out->sentences, (char *)text->data)))
		return false;
	*text = (struct tw_buffer){ 0 };
	return true;
}

static void tell_duration(struct tw_timeline *timeline, const struct tw_explanation *found,
			  struct tw_buffer *text)
{
	enum tw_unit unit = tw_timeline_unit(timeline);
	tw_time slow = tw_call_time(&found->slow);
	tw_time typical = tw_call_time(&found->typical);
	tw_buffer_format(
		text, "This call of %s took %s%s",
		tw_function_name(tw_timeline_functions(timeline), found->slow.span.function),
		found->slow.span.flags & TW_SPAN_CUT ? "at least " : "",
		tw_show_time(slow, unit).text);
	double times = (double)slow / (double)typical;
	if (!found->typical.track)
		tw_buffer_format(text, "; the trace has no other whole call to compare it with.");
	else if (slow <= typical || found->extra <= 0)
		tw_buffer_format(text, ", which is no longer than a typical call's %s.",
				 tw_show_time(typical, unit).text);
	else if (typical && times >= 10)
		tw_buffer_format(text, ", %s times a typical call's %s.",
				 tw_show_count(llround(times)).text,
				 tw_show_time(typical, unit).text);
	else if (typical && times >= 2)
		tw_buffer_format(text, ", %.1f times a typical call's %s.", times,
				 tw_show_time(typical, unit).text);
	else
		tw_buffer_format(text, ", %s more than a typical call's %s.",
				 tw_show_time(slow - typical, unit).text,
				 tw_show_time(typical, unit).text);
}

static void tell_cause(const struct tw_explanation *found, const struct tw_cause *cause,
		       struct tw_buffer *text)
{
	double share = fmin((double)cause->extra / (double)found->extra, 1);
	if (cause == found->causes.items || share >= NOTABLE_SHARE)
		tw_buffer_format(text, "%.0f%% of the %stime: %s", 100 * share,
				 found->typical.track ? "extra " : "", cause->sentence);
}

static void tell_place(const char *lead, const struct tw_addr_location *place,
		       struct tw_buffer *text)
{
	tw_buffer_format(text, "%s", lead);
	tw_place_describe(place, text);
	if (place->line.file && place->function)
		tw_buffer_format(text, ", in %s", place->function);
	tw_buffer_format(text, ".");
}

static void tell_paths(const struct tw_explanation *found, const struct tw_trails *trails,
		       struct tw_buffer *text)
{
	if (trails->same)
		tw_buffer_format(text,
				 "It took the same path as the typical call, branch for branch.");
	if (!trails->parted)
		return;
	// Most calls differ a little from each other, so the first parting may be of no
	// consequence.
	const struct tw_addr_location *turn = found->causes.len ? &found->causes.items->turn : NULL;
	bool later = turn && turn->function &&
		     (turn->function != trails->parting.function ||
		      turn->offset != trails->parting.offset);
	tell_place("The paths first part at ", &trails->parting, text);
	if (later)
		tell_place(" The turn that matters is at ", turn, text);
}

static void tell_doubts(const struct tw_explanation *found, struct tw_buffer *text)
{
	const struct tw_span *slow = &found->slow.span, *typical = &found->typical.span;
	if (slow->flags & TW_SPAN_CUT_START)
		tw_buffer_format(text, "The trace lacks its start; a larger --buffer keeps more.");
	else if (found->causes.len && found->typical.track &&
		 slow->duration_min <= typical->duration_max)
		tw_buffer_format(text, "The difference is within the clock's uncertainty.");
	else if (found->causes.len && found->causes.items->kind == TW_CAUSE_SLOWER &&
		 !slow->instructions)
		tw_buffer_format(text,
				 "Probes cannot tell a longer loop from a stall or an interrupt; "
				 "the source pt can, and step shows the loops.");
}

static bool word_answer(struct tw_timeline *timeline, const struct tw_trails *trails,
			struct tw_explanation *out)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer text = { 0 };
	tell_duration(timeline, out, &text);
	bool ok = add_sentence(out, &text);
	tw_vec_each(cause, &out->causes) {
		tell_cause(out, cause, &text);
		ok = ok && add_sentence(out, &text);
	}
	tell_paths(out, trails, &text);
	ok = ok && add_sentence(out, &text);
	tell_doubts(out, &text);
	return ok && add_sentence(out, &text);
}

bool tw_explain(struct tw_timeline *timeline, const struct tw_filter *filter,
		struct tw_explanation *out, struct tw_error *err)
{
	if (!tw_invocations_walk(timeline, filter, keep_slowest, &out->slow, err))
		return false;
	if (!out->slow.track)
		return tw_fail(err, TW_NOT_FOUND, "'tickwise report' lists the functions that ran",
			       "no such call%s%s is in the trace", filter->function ? " of " : "",
			       filter->function ? filter->function : "");
	struct tw_filter population = { .function = filter->function, .inlined = filter->inlined };
	if (!population.function)
		population.function =
			tw_function_name(tw_timeline_functions(timeline), out->slow.span.function);
	tw_cleanup(tw_map_free) struct tw_map typical = { 0 };
	tw_cleanup(tw_vec_free) tw_contrast contrast = { 0 };
	tw_cleanup(tw_trails_free) struct tw_trails trails = { 0 };
	if (!pick_typical(timeline, &population, &typical, out, err) ||
	    !tw_contrast_build(timeline, &out->slow, &population, &typical, &contrast, err) ||
	    !tw_trails_compare(timeline, &out->slow, &out->typical, filter->inlined, &trails,
			       err) ||
	    !tw_causes_find(timeline, &contrast, &trails, out, err))
		return false;
	out->parting = trails.parting.line;
	return word_answer(timeline, &trails, out) || tw_fail_memory(err);
}

void tw_explanation_free(struct tw_explanation *explanation)
{
	tw_vec_each(sentence, &explanation->sentences)
		free(*sentence);
	tw_vec_each(cause, &explanation->causes) {
		free(cause->path);
		free(cause->sentence);
	}
	tw_vec_free(&explanation->sentences);
	tw_vec_free(&explanation->causes);
}
