/* drops.h: ends the calls that were open when --max-overhead took their probes off.
 *
 * Such a call has no exit event. It lasts at least as long as the callees that were open with it,
 * so it is cut at the last event before which it is known to have been running. */
#pragma once

#include "decoder/probe/catalog.h"
#include "decoder/probe/frames.h"

// Call it before the builder's clock moves on to `next`, with no gap open. At a track's end, `next`
// has only a time.
void tw_cut_dropped_calls(struct tw_probe_frames *frames, const struct tw_catalog *catalog,
			  const struct tw_probe_event *next);
