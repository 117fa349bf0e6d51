/* clock.h: the time that a thread would have taken without probes.
 *
 * The probes' cost is subtracted from each interval between two events. With a coarse TSC, some
 * intervals measure less than that cost. The remainder is carried to the next interval, so sums
 * stay unbiased and time never runs backwards. */
#pragma once

#include "decoder/events/track_events.h"
#include "decoder/probe/events.h"
#include "recording/format/metadata.h"

struct tw_tsc_scale {
	uint64_t origin; // the TSC at time 0
	struct tw_time_conv conv;
};

static inline tw_time tw_ticks_to_time(const struct tw_tsc_scale *scale, uint64_t ticks)
{
	unsigned __int128 time =
		(unsigned __int128)ticks * ((uint64_t)scale->conv.mult * TW_TIME_SCALE) >>
		(scale->conv.shift & 63);
	return time < TW_LATEST_TIME ? (tw_time)time : TW_LATEST_TIME;
}

static inline tw_time tw_tsc_to_time(const struct tw_tsc_scale *scale, uint64_t tsc)
{
	return tsc > scale->origin ? tw_ticks_to_time(scale, tsc - scale->origin) : 0;
}

// What calibration events have measured, indexed like tw_probe_costs.between.
struct tw_cost_samples {
	struct {
		tw_time sum, count;
	} between[2][2];
};

// Here `at_start` are the costs that were measured when recording began.
void tw_cost_samples_add(struct tw_cost_samples *samples, const struct tw_probe_costs *at_start,
			 const struct tw_tsc_scale *scale, struct tw_events events);
// Scales them down to at most `count` of each kind, so that later ones weigh more.
void tw_cost_samples_limit(struct tw_cost_samples *samples, tw_time count);
// Estimates the costs. The fewer samples there are, the more weight goes to `at_start`.
struct tw_probe_costs tw_cost_samples_fit(const struct tw_cost_samples *samples,
					  const struct tw_probe_costs *at_start);

struct tw_probe_clock {
	const struct tw_probe_costs *costs;
	tw_time raw;         // of the last event, as measured
	tw_time time;        // the same, with the cost removed
	tw_time uncertainty; // the sum of the uncertainties so far
	tw_time carry;       // cost still to be subtracted
	uint32_t last_site;  // 0: the next interval has no known cost
	tw_time paused;      // what the runtime has reported as its own time since the last event
	tw_time pause_end;   // of the last such pause, as measured
	uint32_t thinned;    // the events of the run that is being left out
};

// Accounts for the probes of events that are not in the recording.
void tw_probe_clock_skip_missing(struct tw_probe_clock *clock, const struct tw_probe_event *event);

// Accounts for an event that the runtime made: a loss, a pause or a calibration sample.
static inline void tw_probe_clock_skip(struct tw_probe_clock *clock,
				       const struct tw_tsc_scale *scale,
				       const struct tw_probe_event *event)
{
	if (event->site == TW_EVENT_LOST)
		clock->last_site = 0;
	if (event->site >= TW_EVENT_THINNED_BEGIN)
		tw_probe_clock_skip_missing(clock, event);
	if (event->site != TW_EVENT_PAUSE)
		return;
	tw_time length = tw_ticks_to_time(scale, (uint64_t)event->sp * TW_PAUSE_TICKS);
	clock->paused += TW_MIN(length, TW_LATEST_TIME - clock->paused);
	clock->pause_end = tw_tsc_to_time(scale, event->tsc);
}

// Advances to an event of the program, or with `site` 0 to the end of the track.
static inline void tw_probe_clock_advance(struct tw_probe_clock *clock, tw_time raw, uint32_t site)
{
	// As a multiple of an event's: entering and leaving a pause is not timed.
	enum { PAUSE_UNCERTAINTY = 8 };
	const struct tw_probe_costs *costs = clock->costs;
	raw = TW_MAX(raw, clock->raw);
	tw_time length = raw - clock->raw - TW_MIN(clock->paused, raw - clock->raw);
	if (clock->last_site && site) {
		bool closed = clock->last_site & 1, closes = site & 1;
		length -= costs->between[closed][closes];
		if (clock->last_site & TW_EVENT_WATCHED)
			length -= costs->watched[closed];
		// A leaf call takes no carry, which would bias its mean low.
		if (closed || !closes) {
			length -= clock->carry;
			clock->carry = 0;
		}
		if (length < 0)
			clock->carry = TW_MIN(clock->carry - length,
					      (tw_time)costs->resolution + costs->uncertainty[0]);
		clock->uncertainty +=
			costs->uncertainty[closed] * (clock->paused ? PAUSE_UNCERTAINTY : 1);
	}
	clock->time += TW_MIN(TW_MAX(length, 0), TW_LATEST_TIME - clock->time);
	clock->raw = raw;
	clock->last_site = site;
	clock->paused = 0;
}

// The time from the last event to `raw`, which is before the next event, less any pause.
static inline tw_time tw_probe_clock_since(const struct tw_probe_clock *clock, tw_time raw)
{
	tw_time unspent = TW_MIN(TW_MAX(clock->pause_end - raw, 0), clock->paused);
	return TW_MAX(TW_MAX(raw - clock->raw, 0) - (clock->paused - unspent), 0);
}
