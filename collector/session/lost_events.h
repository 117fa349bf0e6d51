/* lost_events.h: what a gap must still tell about the probe events that it replaces.
 *
 * The decoder subtracts the probes' cost and their pauses from a call that lasts through the gap.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct tw_lost_events {
	uint64_t count;
	uint64_t paused; // in TSC ticks
};

// In both, the events need not be aligned. They may stand for others, as thinned ones do.
void tw_lost_events_add(struct tw_lost_events *sum, const void *events, size_t count);
// Writes the sum over the first of the events that follow the gap, which are lost too.
void tw_lost_events_mark(struct tw_lost_events sum, void *events, size_t count);
