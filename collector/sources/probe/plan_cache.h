/* plan_cache.h: keeps one plan for each image of a recording, and reports what gets no probes. */
#pragma once

#include "collector/sources/probe/prober.h"

// Finds or makes the plan of a module's image. `*out` is null for code that never gets probes.
bool tw_prober_plan(struct tw_prober *prober, int32_t tid, const struct tw_module *module,
		    struct tw_plan **out, struct tw_error *err);
// The plan that a function number belongs to, which must be below `next_function`.
struct tw_plan *tw_prober_plan_of(const struct tw_prober *prober, uint32_t number);
void tw_prober_note_coverage(const struct tw_prober *prober);
