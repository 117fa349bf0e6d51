#include "analysis/explain/population.h"

#include "base/cleanup.h"

#define SAMPLE_SIZE 1024

struct held_call {
	struct tw_call call;
	struct tw_excerpt *excerpt;
};

// A uniform sample of all calls but one, which is known only at the end. The Nth of the others is
// the Nth call or the next, so a slot holds both.
struct sample_slot {
	uint64_t number; // N, from 1
	struct held_call calls[2];
};

struct reservoir {
	uint64_t count;
	struct held_call last; // if it has a slot, which it takes when the next call comes
	TW_VEC(struct sample_slot) slots;
};

struct tw_call_sampler {
	struct tw_excerpts excerpts;
	struct reservoir reservoirs[2]; // by whether the snapshot was saved as typical
	struct tw_excerpt *slow_excerpt;
	const struct reservoir *slow_reservoir; // null if the slow call is in neither
	uint64_t slow_number;
};

// Reservoir sampling, with a hash for a random number so that the answer repeats.
static uint64_t slot_of(uint64_t number)
{
	return number <= SAMPLE_SIZE ? number - 1 : tw_hash_bytes(&number, sizeof(number)) % number;
}

static struct held_call hold(struct tw_call_sampler *sampler, const struct tw_call *call)
{
	return (struct held_call){ *call, tw_excerpt_hold(&sampler->excerpts, call->track) };
}

// Gives the last call its slot, if it has one, together with `next`, which may be null.
static bool place_last(struct tw_call_sampler *sampler, struct reservoir *reservoir,
		       const struct tw_call *next)
{
	if (!reservoir->last.call.track)
		return true;
	uint64_t index = slot_of(reservoir->count);
	if (!tw_vec_fill(&reservoir->slots, index + 1))
		return false;
	struct sample_slot *slot = &reservoir->slots.items[index];
	for (size_t i = 0; i < TW_COUNT(slot->calls); i++)
		tw_excerpt_release(&sampler->excerpts, &slot->calls[i].excerpt);
	*slot = (struct sample_slot){ reservoir->count, { reservoir->last } };
	if (next)
		slot->calls[1] = hold(sampler, next);
	reservoir->last = (struct held_call){ 0 };
	return true;
}

// Null if the call is not one to compare with.
static struct reservoir *reservoir_for(struct tw_call_sampler *sampler,
				       const struct tw_recording *recording,
				       const struct tw_call *call)
{
	if (call->nested || call->span.flags & TW_SPAN_CUT || call->recorded)
		return NULL;
	uint32_t snapshot = call->track->snapshot;
	return &sampler->reservoirs[snapshot < recording->snapshots.len &&
				    recording->snapshots.items[snapshot].reason ==
					    TW_REASON_TYPICAL];
}

static bool sample_calls(struct tw_timeline *timeline, const struct tw_filter *filter,
			 struct tw_population *out, struct tw_error *err)
{
	struct tw_call_sampler *sampler = out->sampler;
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	bool given = out->slow.track;
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, filter, err);
	calls.observe = tw_excerpts_observe;
	calls.observer = &sampler->excerpts;
	for (const struct tw_call *call; (call = tw_calls_next(&calls));) {
		struct reservoir *reservoir = reservoir_for(sampler, recording, call);
		if (reservoir && !place_last(sampler, reservoir, call))
			return tw_fail_memory(err);
		if (reservoir && slot_of(++reservoir->count) < SAMPLE_SIZE)
			reservoir->last = hold(sampler, call);
		if (given ? call->span.id != out->slow.span.id
			  : out->slow.track && tw_call_compare(call, &out->slow) >= 0)
			continue;
		if (!given)
			out->slow = *call;
		tw_excerpt_release(&sampler->excerpts, &sampler->slow_excerpt);
		sampler->slow_excerpt = tw_excerpt_hold(&sampler->excerpts, call->track);
		sampler->slow_reservoir = reservoir;
		sampler->slow_number = reservoir ? reservoir->count : 0;
	}
	tw_excerpts_finish(&sampler->excerpts);
	return !calls.failed;
}

static uint64_t count_others(const struct tw_call_sampler *sampler,
			     const struct reservoir *reservoir)
{
	return reservoir->count - (reservoir == sampler->slow_reservoir);
}

typedef TW_VEC(struct held_call) call_sample;

static bool leave_out_slow(struct tw_population *population, call_sample *out)
{
	struct tw_call_sampler *sampler = population->sampler;
	struct reservoir *reservoir =
		&sampler->reservoirs[count_others(sampler, &sampler->reservoirs[true]) > 0];
	population->compared = count_others(sampler, reservoir);
	bool has_slow = reservoir == sampler->slow_reservoir;
	if (!has_slow && !place_last(sampler, reservoir, NULL))
		return false;
	tw_vec_each(slot, &reservoir->slots)
		if (!tw_vec_push(out,
				 slot->calls[has_slow && slot->number >= sampler->slow_number]))
			return false;
	return true;
}

static int fastest_first(const void *a, const void *b)
{
	const struct tw_call *left = a, *right = b;
	int order = TW_COMPARE(tw_call_time(left), tw_call_time(right));
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

// False when memory runs out.
static bool pick_typical(struct tw_population *out)
{
	tw_cleanup(tw_vec_free) call_sample sample = { 0 };
	if (!leave_out_slow(out, &sample))
		return false;
	if (!sample.len)
		return true;
	tw_vec_sort(&sample, fastest_first);
	size_t middle = (sample.len - 1) / 2, reach = sample.len / 10;
	const struct held_call *median = &sample.items[middle], *nearest = NULL;
	for (const struct held_call *each = median - reach; each <= median + reach; each++)
		if (!(each->call.span.flags & TW_SPAN_HAS_GAP) &&
		    (!nearest || labs(each - median) < labs(nearest - median)))
			nearest = each;
	out->median = (nearest ? nearest : median)->call;
	for (const struct held_call *each = median - reach; each <= median + reach; each++)
		if (!(nearest && each->call.span.flags & TW_SPAN_HAS_GAP) &&
		    (!tw_map_set(&out->typical, each->call.span.id, true) ||
		     !tw_vec_push(&out->typical_excerpts, each->excerpt)))
			return false;
	tw_excerpt_list_finish(&out->typical_excerpts);
	return true;
}

bool tw_population_read(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_population *out, struct tw_error *err)
{
	if (!(out->sampler = calloc(1, sizeof(*out->sampler))))
		return tw_fail_memory(err);
	if (!sample_calls(timeline, filter, out, err))
		return false;
	// The slow call's excerpt is of no use if it is that of another call around it.
	const struct tw_excerpt *slow = out->sampler->slow_excerpt;
	bool kept = slow && slow->spans && slow->spans->id == out->slow.span.id;
	return ((!kept || tw_vec_push(&out->slow_excerpts, slow)) && pick_typical(out)) ||
	       tw_fail_memory(err);
}

void tw_population_free(struct tw_population *population)
{
	struct tw_call_sampler *sampler = population->sampler;
	tw_map_free(&population->typical);
	tw_vec_free(&population->slow_excerpts);
	tw_vec_free(&population->typical_excerpts);
	if (!sampler)
		return;
	tw_excerpts_finish(&sampler->excerpts);
	tw_excerpt_release(&sampler->excerpts, &sampler->slow_excerpt);
	for (size_t i = 0; i < TW_COUNT(sampler->reservoirs); i++) {
		struct reservoir *reservoir = &sampler->reservoirs[i];
		tw_excerpt_release(&sampler->excerpts, &reservoir->last.excerpt);
		tw_vec_each(slot, &reservoir->slots)
			for (size_t j = 0; j < TW_COUNT(slot->calls); j++)
				tw_excerpt_release(&sampler->excerpts, &slot->calls[j].excerpt);
		tw_vec_free(&reservoir->slots);
	}
	free(sampler);
}
