/* gap_search.h: looks ahead from lost events, to learn which open calls lasted through the loss.
 *
 * An exit with a call's stack pointer and function, before any entry at or above that address,
 * confirms the call and all its callers. The calls above it ended in the gap. */
#pragma once

#include "decoder/probe/catalog.h"
#include "decoder/probe/frames.h"

typedef TW_VEC(struct tw_probe_event) tw_event_list;

// Gives how many of the open frames last through the gap: at least `known`. `ahead` begins after
// it. Appends the exits of calls that began in the gap to `entered`, innermost first.
size_t tw_search_gap(struct tw_probe_frames *frames, const struct tw_catalog *catalog,
		     struct tw_events ahead, size_t known, tw_event_list *entered);
