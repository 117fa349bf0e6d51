#include "decoder/probe/drops.h"

static bool is_dropped(const struct tw_catalog *catalog, const struct tw_probe_frame *frame,
		       uint64_t tsc)
{
	uint64_t since = frame->number < catalog->entries.len
				 ? catalog->entries.items[frame->number].dropped_tsc
				 : 0;
	return since && since <= tsc;
}

// Whether the event is the frame's own exit, or the second half of a call or a tail call.
static bool goes_on(const struct tw_probe_frames *frames, const struct tw_probe_event *next)
{
	const struct tw_probe_frame *top = tw_vec_last(&frames->open);
	enum tw_event_kind kind = tw_event_kind(next), before = tw_event_kind(&frames->last);
	if (!tw_event_from_program(next))
		return false;
	if (tw_event_closes(next))
		return top->sp == tw_event_call_sp(next) &&
		       (kind != TW_EVENT_LIBRARY_RETURN || top->opened_by != TW_EVENT_ENTRY);
	return frames->last.sp == next->sp && kind != TW_EVENT_LIBRARY_CALL &&
	       (before == TW_EVENT_TAIL_CALL || before == TW_EVENT_LIBRARY_JUMP);
}

void tw_cut_dropped_calls(struct tw_probe_frames *frames, const struct tw_catalog *catalog,
			  const struct tw_probe_event *next)
{
	while (frames->open.len && !goes_on(frames, next)) {
		size_t depth = frames->open.len - 1;
		const struct tw_probe_frame *frame = &frames->open.items[depth];
		// A jump into a library has no exit either, so it does not show how long its
		// caller lasted, unless the event is in a callback.
		bool is_inside =
			tw_event_from_program(next) && tw_sp_above(next->sp, frame->sp) < 0;
		if (depth && frame->opened_by == TW_EVENT_LIBRARY_JUMP && !is_inside &&
		    is_dropped(catalog, frame - 1, next->tsc))
			depth--;
		else if (!is_dropped(catalog, frame, next->tsc))
			return;
		tw_probe_frames_cut_to(frames, depth);
	}
}
