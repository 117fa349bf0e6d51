/* durations.h: arithmetic on the sums that each thread keeps of its trigger calls. */
#pragma once

#include "collector/sources/probe/runtime/shared.h"

void tw_durations_add(struct tw_durations *sum, const struct tw_durations *more);
// Corrects the length of one call that has been counted.
void tw_durations_shorten(struct tw_durations *durations, uint64_t was, uint64_t ticks);
