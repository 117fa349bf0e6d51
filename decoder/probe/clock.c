/* clock.c: estimates what the probes cost on one track.
 *
 * The cost varies with the core's frequency and its SMT sibling's load, by far more than the
 * accuracy wanted, so the measurement at the recording's start is only a prior. */
#include "decoder/probe/clock.h"

enum {
	PRIOR_WEIGHT = 8, // in samples
	// The first samples of each burst run with cold caches and predictors.
	WARM_UP = 4,
	// A sample this many times the prior was interrupted.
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
				(seen[i][j].sum + (tw_time)costs.between[i][j] * PRIOR_WEIGHT) /
				(seen[i][j].count + PRIOR_WEIGHT);
	return costs;
}
