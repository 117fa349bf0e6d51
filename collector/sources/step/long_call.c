#include "collector/sources/step/long_call.h"

#define MAX_UNSPILLED_BYTES (1 << 20)

void tw_step_long_call_drop(struct tw_step_long_call *call)
{
	tw_capture_free(&call->capture);
	*call = (struct tw_step_long_call){ 0 };
}

void tw_step_long_call_begin(struct tw_step_long_call *call, const struct tw_session *session)
{
	tw_step_long_call_drop(call);
	call->start = session->instructions;
}

void tw_step_long_call_copy(struct tw_step_long_call *call, struct tw_session *session,
			    struct tw_task *task, const struct tw_step_encoder *ring, size_t count)
{
	if (!call->start)
		return;
	for (size_t i = ring->first; i < ring->first + count; i++) {
		const struct tw_step_block *block = &ring->blocks.items[i];
		if (i + 1 < ring->blocks.len && block[1].tsc <= call->start)
			continue;
		bool lost_before = !call->capture.bytes && (ring->wrapped || i > ring->first);
		call->is_full |= call->capture.bytes > tw_session_long_call_room(session);
		if (call->is_full) {
			task->wants_all_steps = false;
			return;
		}
		tw_capture_trace(&call->capture, task, session->instructions, block->bytes.data,
				 block->bytes.len, lost_before);
	}
	if (call->capture.unspilled > MAX_UNSPILLED_BYTES)
		tw_session_spill(session, &call->capture);
}

bool tw_step_long_call_save(struct tw_step_long_call *call, struct tw_task *task,
			    struct tw_capture *capture)
{
	bool has_gap = call->is_full;
	call->capture.lost_trace[TW_CAUSE_MAX_SIZE] += has_gap;
	tw_capture_pin(&call->capture, task);
	tw_capture_move(&call->capture, task, capture);
	call->is_full = false; // the call that fired may lie inside another, which goes on
	task->wants_all_steps = true;
	return has_gap;
}
