/* clock.c: estimates what the probes cost on one track, and in its missing events.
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

void tw_cost_samples_add(struct tw_cost_samples *samples, const struct tw_probe_costs *at_start,
			 const struct tw_tsc_scale *scale, struct tw_events events)
{
	struct tw_probe_event event, before = { 0 };
	for (size_t run = 0; tw_events_next(&events, &event); before = event) {
		bool is_sample = event.site == TW_EVENT_ENTRY || event.site == TW_EVENT_RETURN;
		run = is_sample ? run + 1 : 0;
		if (run <= WARM_UP + 1)
			continue;
		bool closed = tw_event_closes(&before), closes = tw_event_closes(&event);
		tw_time length = tw_ticks_to_time(scale, event.tsc - before.tsc);
		if (length < (tw_time)at_start->between[closed][closes] * OUTLIER) {
			samples->between[closed][closes].sum += length;
			samples->between[closed][closes].count++;
		}
	}
}

void tw_cost_samples_limit(struct tw_cost_samples *samples, tw_time count)
{
	for (int i = 0; i < 4; i++) {
		__auto_type seen = &samples->between[i / 2][i % 2];
		if (seen->count > count) {
			seen->sum = seen->sum / seen->count * count +
				    seen->sum % seen->count * count / seen->count;
			seen->count = count;
		}
	}
}

struct tw_probe_costs tw_cost_samples_fit(const struct tw_cost_samples *samples,
					  const struct tw_probe_costs *at_start)
{
	struct tw_probe_costs costs = *at_start;
	for (int i = 0; i < 2; i++)
		for (int j = 0; j < 2; j++)
			costs.between[i][j] = (samples->between[i][j].sum +
					       (tw_time)costs.between[i][j] * PRIOR_WEIGHT) /
					      (samples->between[i][j].count + PRIOR_WEIGHT);
	return costs;
}

static void add_capped(tw_time *sum, double more)
{
	double room = (double)(TW_LATEST_TIME - TW_MIN(*sum, TW_LATEST_TIME));
	*sum = TW_MIN(*sum + (tw_time)TW_MIN(TW_MAX(more, 0), room), TW_LATEST_TIME);
}

void tw_probe_clock_skip_missing(struct tw_probe_clock *clock, const struct tw_probe_event *event)
{
	if (event->site == TW_EVENT_THINNED_BEGIN)
		clock->thinned = event->sp;
	if (event->site != TW_EVENT_THINNED_END && event->site != TW_EVENT_OVERWRITTEN)
		return;
	// Each leaf call makes one interval from an entry to an exit, and one back. The others are
	// evenly between two entries and between two exits.
	bool lost = event->site == TW_EVENT_OVERWRITTEN;
	double events = lost ? event->sp : clock->thinned;
	double leaves = lost ? events / 4 : event->sp;
	const struct tw_probe_costs *costs = clock->costs;
	double turning = (double)costs->between[0][1] + costs->between[1][0];
	double straight = (double)costs->between[0][0] + costs->between[1][1];
	add_capped(&clock->paused, leaves * turning + (events / 2 - leaves) * straight -
					   (lost ? 0 : costs->between[1][0]));
	// Of lost events, the number of leaves is a guess.
	add_capped(&clock->uncertainty,
		   events / 2 * ((double)costs->uncertainty[0] + costs->uncertainty[1]) +
			   (lost ? leaves * TW_MAX(turning - straight, straight - turning) : 0));
	clock->last_site = 0;
}
