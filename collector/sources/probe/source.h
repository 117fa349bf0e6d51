/* source.h: the callbacks through which the session drives the probes. */
#pragma once

#include "collector/sources/probe/prober.h"

extern const struct tw_recorder_ops tw_prober_ops;
