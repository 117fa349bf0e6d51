/* long_call.h: keeps a call of the trigger that outgrows its thread's ring buffer.
 *
 * Blocks of the call are copied as they leave the ring. If the call takes no snapshot, the copy is
 * dropped. */
#pragma once

#include "collector/session/session.h"
#include "collector/sources/step/packets.h"

// A zeroed one has no call.
struct tw_step_long_call {
	uint64_t start; // the clock at its entry
	struct tw_capture capture;
	bool is_full; // there is no room for more before its end
};

void tw_step_long_call_begin(struct tw_step_long_call *call, const struct tw_session *session);
// Copies what belongs to the call of the `count` oldest blocks, before they leave the ring.
void tw_step_long_call_copy(struct tw_step_long_call *call, struct tw_session *session,
			    struct tw_task *task, const struct tw_step_encoder *ring, size_t count);
// Hands the copy to the call's snapshot. Gives whether trace is missing between it and the ring.
bool tw_step_long_call_save(struct tw_step_long_call *call, struct tw_task *task,
			    struct tw_capture *capture);
void tw_step_long_call_drop(struct tw_step_long_call *call);
