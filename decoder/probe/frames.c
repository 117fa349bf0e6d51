#include "decoder/probe/frames.h"

#include "decoder/functions.h"

enum {
	FAR = 8 * 1024,     // frames further apart than this may be on different stacks
	MAX_PARKED = 256,   // the innermost frames of a stack that are kept while it waits
	ZONE_HEADROOM = 68, // for arguments that are popped inside a zone; no call has such an sp
};

struct parked_stack {
	size_t count;
	struct tw_probe_frame frames[];
};

static struct tw_probe_frame *top(const struct tw_probe_frames *frames)
{
	return frames->open.len ? tw_vec_last(&frames->open) : NULL;
}

static void push(struct tw_probe_frames *frames, struct tw_probe_frame frame, uint32_t flags)
{
	struct tw_builder *builder = frames->builder;
	size_t depth = frames->open.len;
	frame.signal = flags & TW_SPAN_SIGNAL ? depth + 1 : depth ? top(frames)->signal : 0;
	if (!depth && (!frames->has_highest || tw_sp_above(frame.sp, frames->highest) > 0)) {
		frames->highest = frame.sp;
		frames->has_highest = true;
	}
	tw_builder_open(builder, frame.function, flags, 0);
	if (!builder->failed)
		tw_builder_check(builder, tw_vec_push(&frames->open, frame));
}

static void close_to(struct tw_probe_frames *frames, size_t depth, uint32_t flags)
{
	for (; frames->open.len > depth; frames->open.len--)
		tw_builder_close(frames->builder, flags);
}

// A tail call into a library has no exit event. It ended at some unknown time before now.
static void close_library_jump(struct tw_probe_frames *frames)
{
	struct tw_builder *builder = frames->builder;
	struct tw_bounded_time now = builder->now;
	tw_builder_advance(builder, (struct tw_bounded_time){ now.time, 0, now.max }, false, 0);
	close_to(frames, frames->open.len - 1, TW_SPAN_UNCERTAIN);
	tw_builder_advance(builder, now, true, 0);
}

// Saves the frames from `depth` on, as a fiber that may resume, and closes them. If memory runs out
// they are only forgotten.
static void park(struct tw_probe_frames *frames, size_t depth)
{
	size_t end = frames->open.len, count = TW_MIN(end - depth, MAX_PARKED);
	const struct tw_probe_frame *kept = frames->open.items + end - count, *key = top(frames);
	while (key > kept && key->opened_by == TW_EVENT_ZONE_BEGIN)
		key--;
	uint64_t *slot = tw_map_insert(&frames->parked, key->sp);
	struct parked_stack *parked =
		slot ? realloc((void *)*slot, sizeof(*parked) + count * sizeof(*kept)) : NULL;
	if (parked) {
		parked->count = count;
		memcpy(parked->frames, kept, count * sizeof(*kept));
		*slot = (uintptr_t)parked;
	}
	close_to(frames, depth, TW_SPAN_CUT_END);
	if (!depth) {
		tw_builder_cut(frames->builder);
		frames->has_highest = false;
	}
}

// The depth of the frames that lie above a stack pointer.
static size_t depth_above(const struct tw_probe_frames *frames, uint32_t sp)
{
	size_t depth = frames->open.len;
	while (depth && tw_sp_above(sp, frames->open.items[depth - 1].sp) >= 0)
		depth--;
	return depth;
}

// A handler's alternate stack may lie above the one that it interrupted, and longjmp may leave it.
static void leave_higher_handlers(struct tw_probe_frames *frames, uint32_t sp)
{
	while (frames->open.len && top(frames)->signal > 1) {
		const struct tw_probe_frame *handler = &frames->open.items[top(frames)->signal - 1];
		if (tw_sp_above(handler->sp, handler[-1].sp) < 0 ||
		    llabs(tw_sp_above(sp, top(frames)->sp)) <=
			    llabs(tw_sp_above(sp, handler[-1].sp)) ||
		    (tw_sp_above(sp, top(frames)->sp) >= 0 && tw_sp_above(handler->sp, sp) >= 0))
			return;
		close_to(frames, top(frames)->signal - 1, TW_SPAN_UNWOUND);
	}
}

// Ends the frames from `depth` on, which an event at `sp` has shown to be over.
static void unwind(struct tw_probe_frames *frames, size_t depth, uint32_t sp)
{
	while (frames->open.len > depth && top(frames)->opened_by == TW_EVENT_LIBRARY_JUMP)
		close_library_jump(frames);
	for (size_t i = frames->open.len; i-- > depth;) {
		const struct tw_probe_frame *frame = &frames->open.items[i];
		if (frame->signal == i + 1)
			close_to(frames, i, TW_SPAN_UNWOUND);
		else if (tw_sp_above(i > depth ? frame[-1].sp : sp, frame->sp) > FAR)
			park(frames, i);
	}
	close_to(frames, depth, TW_SPAN_UNWOUND);
}

// An entry at `sp` shows that the frames at or below that address are over.
static void unwind_below(struct tw_probe_frames *frames, uint32_t sp)
{
	if (top(frames) && (top(frames)->signal || tw_sp_above(sp, top(frames)->sp) >= 0)) {
		leave_higher_handlers(frames, sp);
		unwind(frames, depth_above(frames, sp), sp);
	}
}

static void open_call(struct tw_probe_frames *frames, const struct tw_probe_event *event,
		      uint32_t function, bool in_another_image)
{
	enum tw_event_kind kind = tw_event_kind(event), before = tw_event_kind(&frames->last);
	bool follows = frames->last.sp == event->sp;
	// A library's function may have probes of its own, besides those at its call.
	if (follows && kind == TW_EVENT_ENTRY && top(frames) &&
	    (before == TW_EVENT_LIBRARY_CALL ||
	     (before == TW_EVENT_LIBRARY_JUMP && in_another_image))) {
		tw_builder_rename(frames->builder, function);
		top(frames)->function = function;
		top(frames)->opened_by = kind;
		top(frames)->number = tw_event_function(event);
		return;
	}
	uint32_t flags = follows && before == TW_EVENT_TAIL_CALL && kind != TW_EVENT_LIBRARY_CALL
				 ? TW_SPAN_TAIL
				 : 0;
	if (event->site & TW_EVENT_SIGNAL)
		flags |= TW_SPAN_SIGNAL;
	else
		unwind_below(frames, event->sp);
	push(frames,
	     (struct tw_probe_frame){ event->sp, function, 0, kind, false,
				      tw_event_function(event) },
	     flags);
}

// Switches to the stack that waits for this exit, if one does.
static bool resume_parked(struct tw_probe_frames *frames, uint32_t sp)
{
	uint64_t *slot = tw_map_find(&frames->parked, sp);
	struct parked_stack *parked = slot ? (struct parked_stack *)*slot : NULL;
	if (!parked)
		return false;
	tw_map_remove(&frames->parked, sp);
	// Two stacks may be open, if the second was first entered from the first.
	for (size_t i = frames->open.len; i-- > 0;)
		if (!i || llabs(tw_sp_above(frames->open.items[i - 1].sp,
					    frames->open.items[i].sp)) > FAR)
			park(frames, i);
	for (size_t i = 0; i < parked->count; i++)
		push(frames, parked->frames[i], TW_SPAN_CUT_START);
	free(parked);
	return true;
}

// A call from before the first event ends.
static void infer_caller(struct tw_probe_frames *frames, uint32_t sp, uint32_t function)
{
	if (frames->open.len || (frames->has_highest && tw_sp_above(sp, frames->highest) <= 0))
		return;
	tw_builder_infer_caller(frames->builder, function, 0);
	tw_builder_close(frames->builder, 0);
	frames->highest = sp;
	frames->has_highest = true;
}

// An exit that matches nothing is a return address that a branch also leads to, or shared code.
static void close_call(struct tw_probe_frames *frames, uint32_t sp, bool from_library,
		       uint32_t function)
{
	if (!top(frames) || !tw_probe_frame_ends(top(frames), sp, from_library, function)) {
		leave_higher_handlers(frames, sp);
		size_t depth = depth_above(frames, sp);
		bool is_open = depth < frames->open.len && frames->open.items[depth].sp == sp;
		if (!is_open && resume_parked(frames, sp))
			depth = depth_above(frames, sp);
		bool matches =
			depth < frames->open.len &&
			tw_probe_frame_ends(&frames->open.items[depth], sp, from_library, function);
		unwind(frames, depth + matches, sp);
		if (!matches) {
			if (!from_library || !frames->last.site)
				infer_caller(frames, sp, function);
			return;
		}
	}
	close_to(frames, frames->open.len - 1, 0);
}

// A zone is a frame just above its markers and the calls in it.
static void step_zone(struct tw_probe_frames *frames, const struct tw_probe_event *event,
		      uint32_t function)
{
	unwind_below(frames, event->sp);
	uint32_t sp = event->sp + ZONE_HEADROOM;
	if (tw_event_kind(event) == TW_EVENT_ZONE_BEGIN) {
		if (top(frames) && tw_sp_above(sp, top(frames)->sp) >= 0)
			sp = top(frames)->sp -
			     (top(frames)->opened_by == TW_EVENT_ZONE_BEGIN ? 0 : 4);
		push(frames,
		     (struct tw_probe_frame){ sp, function, 0, TW_EVENT_ZONE_BEGIN, false,
					      tw_event_function(event) },
		     0);
		return;
	}
	size_t depth = frames->open.len;
	for (; depth && frames->open.items[depth - 1].opened_by == TW_EVENT_ZONE_BEGIN &&
	       frames->open.len - depth < MAX_PARKED;
	     depth--)
		if (frames->open.items[depth - 1].function == function) {
			close_to(frames, depth, TW_SPAN_UNWOUND);
			close_to(frames, depth - 1, 0);
			return;
		}
	if (!frames->open.len) {
		tw_builder_infer_caller(frames->builder, function, 0);
		tw_builder_close(frames->builder, 0);
	}
}

void tw_probe_frames_step(struct tw_probe_frames *frames, const struct tw_probe_event *event,
			  uint32_t function, const void *image)
{
	switch (tw_event_kind(event)) {
	case TW_EVENT_ENTRY:
	case TW_EVENT_LIBRARY_CALL:
	case TW_EVENT_LIBRARY_JUMP:
		open_call(frames, event, function, image != frames->last_image);
		break;
	case TW_EVENT_RETURN:
	case TW_EVENT_TAIL_CALL:
		close_call(frames, event->sp, false, function);
		break;
	case TW_EVENT_LIBRARY_RETURN:
		close_call(frames, tw_event_call_sp(event), true, function);
		break;
	case TW_EVENT_ZONE_BEGIN:
	case TW_EVENT_ZONE_END:
		step_zone(frames, event, function);
		break;
	default: // a kind from a later release
		return;
	}
	frames->last = *event;
	frames->last_image = image;
}

static void open_gap(struct tw_probe_frames *frames, size_t certain)
{
	struct tw_builder *builder = frames->builder;
	if (builder->failed)
		return;
	for (size_t i = certain; i-- > 0 && !(builder->stack.items[i].flags & TW_SPAN_HAS_GAP);)
		tw_builder_set_flags(builder, i, TW_SPAN_RUNS_ONCE, 0);
	for (size_t i = certain; i < frames->open.len; i++)
		tw_builder_set_flags(builder, i, TW_SPAN_UNCERTAIN, 0);
	// Callers from before the trace are as certain as the calls that they made.
	uint32_t outside = builder->outside.flags;
	tw_builder_open_gap(builder, TW_FUNCTION_GAP + TW_GAP_LOST);
	if (certain || !frames->open.len)
		builder->outside.flags = outside | TW_SPAN_HAS_GAP;
	frames->last = (struct tw_probe_event){ .site = TW_EVENT_THINNED_END };
}

void tw_probe_frames_open_gap(struct tw_probe_frames *frames, size_t lasting, size_t certain)
{
	close_to(frames, lasting, TW_SPAN_CUT_END);
	open_gap(frames, certain);
}

void tw_probe_frames_open_thinned(struct tw_probe_frames *frames)
{
	open_gap(frames, frames->open.len);
}

void tw_probe_frames_add_found(struct tw_probe_frames *frames, const struct tw_probe_event *exit,
			       uint32_t function)
{
	bool from_library = tw_event_kind(exit) == TW_EVENT_LIBRARY_RETURN;
	struct tw_probe_frame frame = { .sp = tw_event_call_sp(exit),
					.function = function,
					.opened_by = from_library ? TW_EVENT_LIBRARY_CALL
								  : TW_EVENT_ENTRY };
	push(frames, frame, TW_SPAN_CUT_START);
}

void tw_probe_frames_cut_to(struct tw_probe_frames *frames, size_t depth)
{
	close_to(frames, depth, TW_SPAN_CUT_END);
	// The next event is not the second half of a call that has been cut.
	frames->last = (struct tw_probe_event){ .site = TW_EVENT_RETURN };
}

void tw_probe_frames_free(struct tw_probe_frames *frames)
{
	tw_map_each(slot, &frames->parked)
		free((void *)slot->value);
	tw_map_free(&frames->parked);
	tw_vec_free(&frames->open);
}

void tw_probe_frames_cut(struct tw_probe_frames *frames)
{
	tw_probe_frames_free(frames);
	*frames = (struct tw_probe_frames){ .builder = frames->builder };
	tw_builder_cut(frames->builder);
}
