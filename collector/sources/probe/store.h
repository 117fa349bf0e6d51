/* store.h: writes the probes' costs, function tables and histogram (recording/format/probe.h). */
#pragma once

#include "collector/sources/probe/prober.h"

// Appends a part's header and its fixed-size fields.
void tw_probe_blob_begin(struct tw_buffer *blob, enum tw_probe_part part, const void *fixed,
			 size_t size);
// Writes the plan's function table, once.
bool tw_prober_write_plan(struct tw_prober *prober, const struct tw_module *module,
			  struct tw_plan *plan, struct tw_error *err);
bool tw_prober_write_histogram(struct tw_prober *prober, const struct tw_durations *durations,
			       struct tw_error *err);
void tw_durations_add(struct tw_durations *sum, const struct tw_durations *more);
