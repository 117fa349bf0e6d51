/* holds.h: how much of a call's length is time for which tickwise itself held the thread. */
#pragma once

#include "decoder/timeline/calls.h"

struct tw_call_holds {
	tw_time held;    // 0 if it is under a hundredth of the call, or is not in its length
	tw_time without; // the trigger's own timing of the call, if that leaves them out; else 0
};

struct tw_call_holds tw_holds_in(const struct tw_timeline *timeline, const struct tw_call *call);
