/* source.h: the probes as a recorder (see collector/sources/source.h). */
#pragma once

#include "collector/sources/probe/prober.h"

// The callbacks; open.c fills in the rest of a copy.
extern const struct tw_recorder tw_prober_recorder;
