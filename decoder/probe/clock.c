/* clock.c: learns what probes cost on one track. See clock.h.
 *
 * The cost moves with the core's frequency and with what its sibling is doing, by far more than the
 * accuracy wanted, so the measurement at the recording's start is only a first guess. */
#include "decoder/probe/clock.h"

enum {
	GUESS_WEIGHT = 8, // in samples
	// Of each run of samples, the first round meets cold caches and predictors.
	WARM_UP = 4,
	// A sample that is this many times the guess was interrupted.
	OUTLIER = 4,
};

struct tw_probe_costs tw_fit_costs(const struct tw_probe_costs *at_start,
				   const struct tw_tsc_scale *scale, struct tw_events events)
{
	struct {
		tw_time sum, count;
	} seen[2][2] = { 0 };
	struct tw_probe_event event, before = { 0 };
	for (size_t run = 0; tw_events_next(&events, &event); before = event) {
		bool is_sample = event.site == TW_EVENT_ENTRY || event.site == TW_EVENT_RETURN;
		run = is_sample ? run + 1 : 0;
		if (run <= WARM_UP + 1)
			continue;
		bool closed = tw_event_closes(&before), closes = tw_event_closes(&event);
		tw_time length = tw_ticks_to_time(scale, event.tsc - before.tsc);
		if (length < (tw_time)at_start->between[closed][closes] * OUTLIER) {
			seen[closed][closes].sum += length;
			seen[closed][closes].count++;
		}
	}
	struct tw_probe_costs costs = *at_start;
	for (int i = 0; i < 2; i++)
		for (int j = 0; j < 2; j++)
			costs.between[i][j] =
				(seen[i][j].sum + (tw_time)costs.between[i][j] * GUESS_WEIGHT) /
				(seen[i][j].count + GUESS_WEIGHT);
	return costs;
}
