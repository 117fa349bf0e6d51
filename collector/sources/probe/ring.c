/* ring.c: a probe reserves an entry by advancing the head, and fills it afterwards. So an entry may
 * still hold an event from the previous lap of the ring, which its old timestamp reveals. */
#include "collector/sources/probe/ring.h"

#include <x86intrin.h>

enum {
	EVENT = sizeof(struct tw_probe_event),
	// The allowed TSC skew between CPUs. A lap of the smallest ring takes much longer.
	SKEW_TICKS = 2048,
};

struct ring_range {
	uint64_t from, until;
	bool overwritten; // events just before `from` were lost
};

static uint64_t head_of(const struct tw_slot *slot)
{
	return __atomic_load_n(&slot->head, __ATOMIC_ACQUIRE) & -(uint64_t)EVENT;
}

static uint64_t time_at(struct tw_slot *slot, uint64_t size, uint64_t position)
{
	return __atomic_load_n(&tw_slot_event(slot, size - 1, position)->tsc, __ATOMIC_ACQUIRE);
}

// The head, less the last entry if that is reserved but not yet filled.
static uint64_t committed_head(struct tw_slot *slot, uint64_t size)
{
	uint64_t head = head_of(slot);
	if (!head)
		return 0;
	uint64_t last = time_at(slot, size, head - EVENT);
	uint64_t before = head > EVENT ? time_at(slot, size, head - 2 * EVENT) : 0;
	return !last || last + SKEW_TICKS < before ? head - EVENT : head;
}

// Copies the range to `prober->copied`, and narrows it to what was not overwritten meanwhile.
static bool copy_ring(struct tw_prober *prober, struct tw_slot *slot, struct ring_range *range,
		      struct tw_probe_event **events)
{
	uint64_t size = prober->settings.ring_bytes, wanted = range->from;
	uint64_t from = range->until - TW_MIN(range->until - wanted, size);
	uint64_t bytes = range->until - from, to_edge = TW_MIN(bytes, size - from % size);
	if (!tw_vec_reserve(&prober->copied, bytes / EVENT))
		return false;
	memcpy(prober->copied.items, tw_slot_event(slot, size - 1, from), to_edge);
	memcpy(prober->copied.items + to_edge / EVENT, tw_slot_event(slot, size - 1, 0),
	       bytes - to_edge);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);

	uint64_t head = head_of(slot), oldest = head - TW_MIN(head, size);
	range->from = TW_MIN(TW_MAX(from, oldest), range->until);
	range->overwritten = range->from != wanted;
	*events = prober->copied.items + (range->from - from) / EVENT;
	return true;
}

// An entry stays unfilled while a signal handler runs between its reservation and its store. From
// index `may_wait_from` on, stop at such an entry and retry later; before it, mark the entry lost.
// Returns the number of events to write.
static size_t validate_events(struct tw_probed_thread *thread, struct tw_probe_event *events,
			      size_t count, size_t may_wait_from)
{
	for (size_t i = 0; i < count; i++) {
		if (events[i].tsc && events[i].tsc + SKEW_TICKS >= thread->saved_tsc)
			thread->saved_tsc = events[i].tsc;
		else if (i >= may_wait_from)
			return i;
		else
			events[i] = (struct tw_probe_event){ thread->saved_tsc, TW_EVENT_LOST, 0 };
	}
	return count;
}

static void write_switches(struct tw_prober *prober, struct tw_task *task,
			   struct tw_capture *capture, uint64_t since_tsc)
{
	struct tw_probed_thread *thread = task->source_data;
	tw_switches_drain(&thread->switches, &prober->calibration);
	tw_vec_each(change, &thread->switches.seen)
		if (change->tsc >= since_tsc)
			tw_capture_switch(capture, task,
					  tw_perf_time(&prober->session->setup.conv, change->tsc),
					  change->out, change->preempted);
	thread->switches.seen.len = 0;
}

bool tw_prober_save_ring(struct tw_prober *prober, struct tw_task *task, struct tw_capture *capture,
			 bool whole, struct tw_error *err)
{
	struct tw_probed_thread *thread = task->source_data;
	struct tw_slot *slot = thread ? thread->slot : NULL;
	if (!slot)
		return true;
	uint64_t size = prober->settings.ring_bytes;
	bool streaming = prober->settings.header.streaming;
	struct tw_probe_batch batch = { .until = thread->stopped_tsc ? thread->stopped_tsc
								     : __rdtsc() };
	struct ring_range range = { thread->saved, committed_head(slot, size), false };
	// Save a slow call from its start, even if an earlier snapshot has that part.
	uint64_t call_from = slot->slow.head & -(uint64_t)EVENT;
	if (task == prober->slow_task && !streaming && call_from < range.from) {
		range.from = call_from;
		thread->saved_tsc = 0;
	}
	bool has_events = range.until > range.from;
	// A stream ends with a batch even if it is empty: its time bounds the open calls.
	if (!has_events && !(streaming && whole && thread->saved))
		return true;

	struct tw_probe_event *events = NULL;
	if (has_events && !copy_ring(prober, slot, &range, &events))
		return tw_fail_memory(err);
	size_t count = has_events ? (range.until - range.from) / EVENT : 0;
	size_t recent = TW_MIN(count, size / 4 / EVENT);
	count = validate_events(thread, events, count, whole ? count : count - recent);
	thread->saved = range.from + count * EVENT;
	if (streaming) {
		__atomic_store_n(&slot->drained, thread->saved, __ATOMIC_RELEASE);
		tw_arena_post(&slot->drains, slot->drains + 1);
		batch.lost_before = range.overwritten;
		tw_writer_omit(prober->session->writer, TW_OMITTED_TRACE, TW_CAUSE_OVERRUN,
			       range.overwritten);
	} else if (range.overwritten && count) {
		task->kept_since = tw_perf_time(&prober->session->setup.conv, events->tsc);
		task->ring_bytes = size;
	}
	batch.until = whole ? batch.until : 0;
	write_switches(prober, task, capture, streaming || !count ? 0 : events->tsc);
	tw_capture_events(capture, task, tw_session_now(prober->session), batch, events, count);
	return true;
}
