/* slow_calls.h: the collector's side of the latency trigger. runtime/watch.c times each call in
 * the program, and a thread waits after a slow one until it has been reported here. */
#pragma once

#include "collector/sources/probe/prober.h"

extern const struct tw_timer_ops tw_prober_timer;

// Reports the slow call that the thread has posted, if any, and lets the thread go on.
bool tw_prober_serve_slow_call(struct tw_prober *prober, struct tw_task *task, struct tw_slot *slot,
			       struct tw_error *err);
