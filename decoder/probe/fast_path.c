#include "decoder/probe/fast_path.h"

#include "decoder/spans/fast_path.h"

// What the loop keeps in registers. Frames and spans come and go together here.
struct event_loop {
	struct tw_probe_frame *top;
	struct tw_fast_builder spans;
	struct tw_probe_clock clock;
	tw_time half_step;
	uint64_t calls;
	bool has_parked;
};

static inline struct tw_instant advance(struct event_loop *loop, tw_time raw, uint32_t site)
{
	tw_probe_clock_advance(&loop->clock, raw, site);
	loop->spans.builder->drift = loop->clock.uncertainty;
	return (struct tw_instant){ .when = tw_probe_time(loop->clock.time, loop->half_step) };
}

static inline bool take_call(struct event_loop *loop, const struct tw_probe_event *event,
			     tw_time raw, uint32_t function)
{
	if (tw_sp_above(event->sp, loop->top->sp) >= 0 ||
	    !tw_fast_builder_can_open(&loop->spans, function, 1))
		return false;
	struct tw_probe_frame *frame = ++loop->top;
	frame->sp = event->sp;
	frame->function = function;
	frame->signal = 0;
	frame->opened_by = tw_event_kind(event);
	frame->confirmed = false;
	frame->number = tw_event_function(event);
	tw_fast_builder_open(&loop->spans, advance(loop, raw, event->site), function, 0, 0);
	loop->calls++;
	return true;
}

static inline bool take_return(struct event_loop *loop, const struct tw_probe_event *event,
			       tw_time raw, uint32_t function, bool from_library)
{
	uint32_t sp = tw_event_call_sp(event);
	// A probe after a call that might have ended in a library has nothing to close.
	if (from_library && tw_sp_above(sp, loop->top->sp) < 0 && !loop->has_parked) {
		advance(loop, raw, event->site);
		return true;
	}
	if (!tw_probe_frame_ends(loop->top, sp, from_library, function) ||
	    !tw_fast_builder_can_close(&loop->spans))
		return false;
	tw_fast_builder_return(&loop->spans, advance(loop, raw, event->site));
	loop->top--;
	return true;
}

static inline bool take(struct event_loop *loop, const struct tw_probe_run *run,
			const struct tw_probe_event *event)
{
	uint32_t number = tw_event_function(event);
	uint32_t function = number < run->catalog->entries.len
				    ? run->catalog->entries.items[number].function
				    : 0;
	tw_time raw = tw_tsc_to_time(run->scale, event->tsc);
	if (!function || raw > run->until)
		return false;
	switch (event->site & (TW_EVENT_KIND_MASK | TW_EVENT_SIGNAL)) {
	case TW_EVENT_ENTRY:
	case TW_EVENT_LIBRARY_CALL:
		return take_call(loop, event, raw, function);
	case TW_EVENT_RETURN:
	case TW_EVENT_LIBRARY_RETURN:
		return take_return(loop, event, raw, function,
				   tw_event_kind(event) == TW_EVENT_LIBRARY_RETURN);
	default:
		return false;
	}
}

__attribute__((flatten)) void tw_probe_fast_path_run(const struct tw_probe_run *run)
{
	struct tw_probe_frames *frames = run->frames;
	if (!frames->open.len || tw_vec_last(&frames->open)->signal || !frames->last.site ||
	    tw_event_kind(&frames->last) == TW_EVENT_TAIL_CALL)
		return;
	struct event_loop loop = {
		.top = tw_vec_last(&frames->open),
		.spans = tw_fast_builder_begin(frames->builder, TW_PASS_SUMMARY,
					       frames->open.cap - frames->open.len),
		.clock = *run->clock,
		.half_step = run->clock->costs->resolution / 2,
		.has_parked = frames->parked.len,
	};
	const struct tw_event_batch *batch = run->events->batch;
	size_t first = run->events->next, next = first;
	for (struct tw_probe_event event; next < batch->count; next++) {
		memcpy(&event, batch->data + next * sizeof(event), sizeof(event));
		if (!take(&loop, run, &event))
			break;
	}
	if (next == first)
		return;
	memcpy(&frames->last, batch->data + (next - 1) * sizeof(frames->last),
	       sizeof(frames->last));
	frames->last_image =
		run->catalog->entries.items[tw_event_function(&frames->last)].image_name;
	frames->open.len = loop.top + 1 - frames->open.items;
	tw_fast_builder_end(&loop.spans, tw_probe_time(loop.clock.time, loop.half_step), true);
	*run->clock = loop.clock;
	run->events->next = next;
	run->totals->stamps += next - first;
	run->totals->calls += loop.calls;
}
