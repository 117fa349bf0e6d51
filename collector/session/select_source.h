/* select_source.h: opens the source that the user asked for, or the best that works here. */
#pragma once

#include "collector/session/run.h"

// Opens the latency probe too, if it is needed.
bool tw_choose_source(struct tw_run *run, struct tw_error *err);
