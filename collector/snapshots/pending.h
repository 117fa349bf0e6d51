/* pending.h: the snapshots that wait to be written, and which of them make way for others. */
#pragma once

#include "collector/session/capture.h"

struct tw_pending_snapshot {
	struct tw_snapshot info;
	struct tw_capture capture;
	uint64_t began;      // the perf time of the trigger call's entry, or 0
	uint64_t call_bytes; // the room that this call needs; 0 until it is measured
	// Breakpoints timed the call, which is short, and its trace measures it better.
	bool duration_is_rough;
	bool dropped; // for lack of room. It is empty, but still ranks among the slowest
};

typedef TW_VEC(struct tw_pending_snapshot) tw_pending_list; // by time

// Drops all slow calls but the `count` slowest. Once there are that many, gives the shortest
// duration among them.
bool tw_pending_keep_slowest(tw_pending_list *list, uint64_t count, uint64_t *shortest);
// Cuts them all down to `room`. The slow calls themselves get it first, from the slowest down.
// The rest is shared equally, for what came before the calls and for other threads.
// Nothing is cut while they are within `slack` of it, as cutting rewrites what is spooled.
bool tw_pending_fit(tw_pending_list *list, const struct tw_time_conv *conv, uint64_t room,
		    uint64_t slack, struct tw_error *err);
void tw_pending_clear(tw_pending_list *list);
