/* select_source.h: opens the source that the user asked for, or the best that works here. */
#pragma once

#include "collector/snapshots/snapshots.h"

// Adds it to the session's recorders, and the latency probe too if one is needed.
bool tw_select_source(struct tw_snapshots *snapshots, struct tw_error *err);
