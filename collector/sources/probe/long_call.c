#include "collector/sources/probe/long_call.h"

#include "base/tsc.h"
#include "collector/sources/probe/ring.h"
#include "collector/sources/probe/thinning.h"

enum {
	EVENT = sizeof(struct tw_probe_event),
	WHOLE_RINGS = 32, // this much of a call is kept whole
	// After that, a call is kept if it takes this long, and this fraction of the time so far.
	SHORTEST_KEPT_NS = 20000,
	KEPT_FRACTION = 2048,
};

void tw_long_call_drop(struct tw_long_call *call)
{
	tw_capture_free(&call->capture);
	*call = (struct tw_long_call){ 0 };
}

void tw_long_call_follow(struct tw_recorder *self, struct tw_task *task, uint64_t sp)
{
	(void)self;
	struct tw_probed_thread *thread = task->source_data;
	struct tw_slot *slot = thread ? thread->slot : NULL;
	if (!slot)
		return;
	slot->followed = (struct tw_open_call){
		.sp = sp, .start = tw_rdtsc(), .head = slot->head, .paused = slot->paused
	};
	tw_long_call_drop(&thread->long_call);
}

uint64_t tw_long_call_overhead(struct tw_recorder *self, struct tw_task *task)
{
	const struct tw_prober *prober = (struct tw_prober *)self;
	const struct tw_probed_thread *thread = task->source_data;
	const struct tw_slot *slot = thread ? thread->slot : NULL;
	if (!slot || !slot->followed.sp)
		return 0;
	uint64_t events = (slot->head - slot->followed.head) / EVENT;
	return slot->paused - slot->followed.paused +
	       events * prober->settings.header.event_cost / 256;
}

// The oldest call that may yet take a snapshot, or null.
static const struct tw_open_call *oldest_call(const struct tw_slot *slot,
					      const struct tw_long_call *copied)
{
	const struct tw_open_call *open = tw_slot_oldest_call(slot);
	// A slow call leaves the open ones a moment before it is posted.
	bool is_slow = __atomic_load_n(&slot->posted, __ATOMIC_ACQUIRE) != slot->served ||
		       (copied->active && slot->slow.start == copied->start);
	return is_slow && (!open || slot->slow.head < open->head) ? &slot->slow : open;
}

static void begin(struct tw_prober *prober, struct tw_probed_thread *thread,
		  const struct tw_open_call *open)
{
	uint64_t head = open->head & -(uint64_t)EVENT;
	// A little of what led up to the call is kept too.
	uint64_t before =
		TW_MIN(prober->settings.ring_bytes / 8, tw_session_room(prober->session) / 16);
	before = TW_MIN(before, head - TW_MIN(thread->saved.position, head)) & -(uint64_t)EVENT;
	// A zone's `sp` is that of its marker, and so of every call in it.
	bool is_zone = (open->site & TW_EVENT_KIND_MASK) == TW_EVENT_ZONE_BEGIN;
	thread->long_call = (struct tw_long_call){ .active = true,
						   .head = head,
						   .start = open->start,
						   .sp = open->sp + (is_zone ? 8 : 0),
						   .copied.position = head - before };
}

// Adds events to the call's capture, with the context switches up to their last.
static void append(struct tw_prober *prober, struct tw_task *task, struct tw_ring_events events)
{
	struct tw_probed_thread *thread = task->source_data;
	struct tw_long_call *call = &thread->long_call;
	if (!events.count)
		return;
	uint64_t until = TW_MAX(events.items[events.count - 1].tsc, events.batch.until);
	tw_prober_save_switches(prober, task, &call->capture,
				call->switches_until ? call->switches_until : events.items->tsc,
				until);
	call->switches_until = until;
	tw_capture_events(&call->capture, task, tw_session_now(prober->session), events.batch,
			  events.items, events.count);
}

static bool read_events(struct tw_prober *prober, struct tw_task *task, uint64_t until,
			struct tw_ring_events *out)
{
	struct tw_probed_thread *thread = task->source_data;
	struct tw_long_call *call = &thread->long_call;
	if (!tw_prober_read_ring(prober, thread->slot, &call->copied, until, true, out))
		return false;
	if (!out->overwritten || !out->count)
		return true;
	if (call->switches_until) {
		tw_ring_mark_loss(out);
		out->batch.lasting_sp = call->sp;
		call->capture.lost_trace[call->is_full ? TW_CAUSE_MAX_SIZE : TW_CAUSE_OVERRUN]++;
	} else if (call->copied.position - out->count * EVENT > call->head) {
		call->lost_until = out->items->tsc;
	}
	return true;
}

// Copies the events up to a position: whole while there is room for that, and else thinned.
static bool copy_middle(struct tw_prober *prober, struct tw_task *task, uint64_t until)
{
	struct tw_long_call *call = &((struct tw_probed_thread *)task->source_data)->long_call;
	uint64_t room = tw_session_long_call_room(prober->session);
	uint64_t whole = TW_MIN(WHOLE_RINGS * prober->settings.ring_bytes, room / 2);
	uint64_t whole_until = call->head + whole / EVENT * EVENT;
	struct tw_ring_events events;
	if (!read_events(prober, task, TW_MIN(until, whole_until), &events))
		return false;
	append(prober, task, events);
	if (!read_events(prober, task, until, &events))
		return false;
	if (!events.count)
		return true;
	uint64_t fraction = TW_MIN(KEPT_FRACTION, room / 1024 + 1);
	uint64_t ticks =
		TW_MAX((events.items->tsc - TW_MIN(call->start, events.items->tsc)) / fraction,
		       (uint64_t)(SHORTEST_KEPT_NS * prober->calibration.ticks_per_ns));
	enum tw_omission_cause cause = whole < room / 2 ? TW_CAUSE_LONG_CALL : TW_CAUSE_MAX_SIZE;
	if (!tw_thin_events(events.items, &events.count, ticks, &call->capture.lost_trace[cause]))
		return false;
	append(prober, task, events);
	return true;
}

bool tw_long_call_poll(struct tw_prober *prober, struct tw_task *task, struct tw_error *err)
{
	if (!prober->settings.header.keeps_calls)
		return true;
	struct tw_probed_thread *thread = task->source_data;
	struct tw_long_call *call = &thread->long_call;
	struct tw_slot *slot = thread->slot;
	uint64_t size = prober->settings.ring_bytes, head = tw_ring_head(slot, size);
	const struct tw_open_call *found = oldest_call(slot, call);
	struct tw_open_call open = found ? *found : (struct tw_open_call){ .head = UINT64_MAX };
	if (call->active && open.start != call->start && open.head >= call->copied.position)
		tw_long_call_drop(call);
	uint64_t from = call->active ? call->copied.position : open.head;
	if (head < size / 2 || from > head - size / 2)
		return true;
	if (!call->active)
		begin(prober, thread, &open);
	// The newest events stay in the ring, as they may be the call's last.
	uint64_t until = head - size / 4;
	call->is_full |= call->capture.bytes > tw_session_long_call_room(prober->session);
	if (!call->is_full && !copy_middle(prober, task, until))
		return tw_fail_memory(err);
	tw_ring_release(slot, until);
	if (call->capture.unspilled > TW_MIN(size, TW_DEFAULT_BUFFER))
		tw_session_spill(prober->session, &call->capture);
	return true;
}

bool tw_long_call_save(struct tw_prober *prober, struct tw_task *task, struct tw_capture *capture,
		       struct tw_error *err)
{
	struct tw_probed_thread *thread = task->source_data;
	if (!thread || !thread->slot || !prober->settings.header.keeps_calls ||
	    !tw_session_ends_call(prober->session, task))
		return tw_prober_save_ring(prober, task, capture, true, err);
	struct tw_long_call *call = &thread->long_call;
	uint64_t size = prober->settings.ring_bytes, head = tw_ring_head(thread->slot, size);
	uint64_t room = tw_session_long_call_room(prober->session);
	const struct tw_open_call *open = oldest_call(thread->slot, call);
	if (call->active && open && open->start != call->start &&
	    open->head >= call->copied.position)
		tw_long_call_drop(call);
	// A call that fits the ring may still be too large for the file.
	if (!call->active && open && open->head < head &&
	    head - open->head > tw_max_size(prober->session->options) / 2)
		begin(prober, thread, open);
	if (!call->active)
		return tw_prober_save_ring(prober, task, capture, true, err);

	uint64_t end_bytes = TW_MIN(TW_MIN(size, room / 2), head) / EVENT * EVENT;
	if (!copy_middle(prober, task, head - end_bytes))
		return tw_fail_memory(err);
	tw_capture_pin(&call->capture, task);
	struct tw_ring_events events;
	if (!read_events(prober, task, head, &events))
		return tw_fail_memory(err);
	events.batch.until = thread->stopped_tsc ? thread->stopped_tsc : tw_rdtsc();
	append(prober, task, events);
	tw_capture_move(&call->capture, task, capture);
	if (call->lost_until) {
		task->kept_since = tw_session_time(prober->session, call->lost_until);
		task->ring_bytes = size;
	}
	thread->saved = call->copied;
	thread->switches.seen.len = 0;
	tw_long_call_drop(call);
	return true;
}
