/* branches.h: the branches that lie inside a choice. */
#pragma once

#include "decoder/timeline/timeline.h"

// Fails, naming the sources that have branches, if this one has none. A call's branches are those
// after the one that entered it, up to its return. Each batch that the sink gets is an unbroken
// run of the flow, but there may be a jump from one batch to the next. `choice` is resolved.
bool tw_branch_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		    const struct tw_flow_sink *sink, struct tw_error *err);

// The same. Ahead of each batch it sets `before` to the event that preceded that batch in its
// track, chosen or not, which tells where and when the code of its first branch began. At a
// track's start that is a zeroed gap.
bool tw_branch_walk_after(struct tw_timeline *timeline, const struct tw_filter *filter,
			  const struct tw_flow_sink *sink, struct tw_branch *before,
			  struct tw_error *err);
