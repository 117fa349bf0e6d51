/* drop.h: takes the probes off functions, in all processes, while they run.
 *
 * One short pause makes the stubs jump over those probes, so they all fall silent at one moment,
 * which the recording notes. A second puts back the code that no other probe needs.
 *
 * Invariant: no other function loses an event. */
#pragma once

#include "collector/sources/probe/prober.h"

typedef TW_VEC(uint32_t) tw_function_numbers;

// Sets `kept` in the functions that a trigger names, and in those that they may end in. False when
// memory runs out.
bool tw_plan_keep_triggers(struct tw_plan *plan, const struct tw_record_options *options);

// Dropping one marker of a zone drops the others too, and adds them to `numbers`.
bool tw_prober_drop(struct tw_prober *prober, tw_function_numbers *numbers, struct tw_error *err);
// Repeats the drops so far in a process that has got new probes, or was forked during a drop.
bool tw_prober_repeat_drops(struct tw_prober *prober, struct tw_process *process,
			    struct tw_error *err);
