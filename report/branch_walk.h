/* branch_walk.h: the branches that lie inside a choice. */
#pragma once

#include "decoder/timeline.h"

// Fails, naming the sources that have branches, if this one has none. A call's branches are those
// after the one that entered it, up to its return. Each batch that the sink gets is an unbroken
// run of the flow, but there may be a jump from one batch to the next. `choice` is resolved.
bool tw_branch_walk(struct tw_timeline *timeline, const struct tw_choice *choice,
		    const struct tw_flow_sink *sink, struct tw_error *err);
