#include "collector/sources/probe/tally.h"

#include <math.h>

enum {
	EVENT = sizeof(struct tw_probe_event),
	MAX_DEPTH = 256, // deeper calls are counted, but not timed
};

struct sampled_call {
	struct tw_probe_event entry;
	uint64_t position;
};

static void add_call(struct tw_function_tally *function, double ticks)
{
	function->calls++;
	function->log_sum += ticks >= 1 ? ilogb(ticks) : 0;
}

double tw_tally_add(tw_tally *tally, const struct tw_ring_sample *sample, double event_ticks,
		    double watched_weight)
{
	struct sampled_call open[MAX_DEPTH];
	size_t depth = 0;
	double sum = 0;
	for (uint64_t at = sample->from; at < sample->until; at += EVENT) {
		struct tw_probe_event event = *tw_slot_event(sample->slot, sample->ring_mask, at);
		if (!tw_event_from_program(&event) || tw_event_function(&event) >= tally->len)
			continue;
		double weight =
			sample->weight * (event.site & TW_EVENT_WATCHED ? watched_weight : 1);
		sum += weight;
		tally->items[tw_event_function(&event)].events += weight;
		tally->items[tw_event_function(&event)].sampled++;

		while (depth && (int32_t)(tw_event_frame(&event) -
					  tw_event_frame(&open[depth - 1].entry)) > 0)
			depth--;
		bool ends =
			depth && tw_event_frame(&event) == tw_event_frame(&open[depth - 1].entry);
		depth -= ends;
		if (ends && tw_event_closes(&event)) {
			const struct sampled_call *call = &open[depth];
			add_call(&tally->items[tw_event_function(&call->entry)],
				 (double)(int64_t)(event.tsc - call->entry.tsc) -
					 (double)(at - call->position) / EVENT * event_ticks);
		} else if (!tw_event_closes(&event) && depth < MAX_DEPTH) {
			open[depth++] = (struct sampled_call){ event, at };
		}
	}
	return sum;
}

double tw_tally_duration(const struct tw_function_tally *function)
{
	// Each logarithm was rounded down, by a half on average.
	return function->calls ? exp2((double)function->log_sum / function->calls + 0.5) : 0;
}
