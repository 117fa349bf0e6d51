/* store.h: writes the probes' costs, function tables and histogram (recording/format/probe.h). */
#pragma once

#include "collector/sources/probe/prober.h"

// Writes the plan's function table, once.
bool tw_prober_write_plan(struct tw_prober *prober, const struct tw_module *module,
			  struct tw_plan *plan, struct tw_error *err);
// Writes that these functions have had no probes since a reading of the TSC.
bool tw_prober_write_drop(struct tw_prober *prober, uint64_t tsc, const uint32_t *numbers,
			  size_t count, struct tw_error *err);
bool tw_prober_write_histogram(struct tw_prober *prober, const struct tw_durations *durations,
			       struct tw_error *err);
