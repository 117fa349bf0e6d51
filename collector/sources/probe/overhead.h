/* overhead.h: keeps the probes' cost within --max-overhead, for as long as recording lasts.
 *
 * The cost is that of the events recorded, and the budget is a share of the CPU time that the
 * probed processes use for themselves. Cost beyond it is a debt, which later budget pays off;
 * unused budget is not saved up. When the debt grows too large, the hottest short functions are
 * dropped.
 *
 * Without that option, these functions do nothing. */
#pragma once

#include "collector/sources/probe/prober.h"

// Counts a thread's new events and its process's CPU time. Call it when a process gets probes, and
// when a thread ends.
void tw_overhead_count(struct tw_prober *prober, struct tw_task *task);
// Compares the cost since the last call with the budget, and drops functions if it must.
bool tw_overhead_enforce(struct tw_prober *prober, struct tw_error *err);
// Tells the user what was dropped.
void tw_overhead_note(const struct tw_prober *prober);
