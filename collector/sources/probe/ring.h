/* ring.h: copies events out of a ring buffer that its thread may still be writing. */
#pragma once

#include "collector/sources/probe/prober.h"

// Writes the thread's new events to the capture. `whole` is false if more will follow in it.
bool tw_prober_save_ring(struct tw_prober *prober, struct tw_task *task, struct tw_capture *capture,
			 bool whole, struct tw_error *err);
