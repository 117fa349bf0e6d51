/* ring.c: a probe reserves an entry by advancing the head, and fills it afterwards. So an entry may
 * still hold an event from the previous lap of the ring, which its old timestamp reveals. */
#include "collector/sources/probe/ring.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/session/lost_events.h"

#include <errno.h>

enum {
	EVENT = sizeof(struct tw_probe_event),
	// The allowed TSC skew between CPUs. A lap of the smallest ring takes much longer.
	SKEW_TICKS = 2048,
};

struct ring_range {
	uint64_t from, until;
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
uint64_t tw_ring_head(struct tw_slot *slot, uint64_t size)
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
	*events = prober->copied.items + (range->from - from) / EVENT;
	return true;
}

// An entry stays unfilled while a signal handler runs between its reservation and its store. From
// index `may_wait_from` on, stop at such an entry and retry later; before it, mark the entry lost.
// Returns the number of events to write.
static size_t validate_events(struct tw_ring_cursor *cursor, struct tw_probe_event *events,
			      size_t count, size_t may_wait_from)
{
	for (size_t i = 0; i < count; i++) {
		if (events[i].tsc && events[i].tsc + SKEW_TICKS >= cursor->tsc)
			cursor->tsc = events[i].tsc;
		else if (i >= may_wait_from)
			return i;
		else
			events[i] = (struct tw_probe_event){ cursor->tsc, TW_EVENT_LOST, 0 };
		if (events[i].site == TW_EVENT_PAUSE)
			cursor->paused += (uint64_t)events[i].sp * TW_PAUSE_TICKS;
	}
	return count;
}

// The thread's pauses up to a position: its running total, less those that follow in the ring.
static uint64_t paused_until(struct tw_slot *slot, uint64_t size, uint64_t position)
{
	uint64_t total = __atomic_load_n(&slot->pause_events, __ATOMIC_ACQUIRE);
	uint64_t head = TW_MIN(tw_ring_head(slot, size), position + size);
	struct tw_lost_events later = { 0 };
	for (; position < head; position += EVENT)
		tw_lost_events_add(&later, tw_slot_event(slot, size - 1, position), 1);
	return total - TW_MIN(total, later.paused);
}

bool tw_prober_read_ring(struct tw_prober *prober, struct tw_slot *slot,
			 struct tw_ring_cursor *cursor, uint64_t until, bool whole,
			 struct tw_ring_events *out)
{
	*out = (struct tw_ring_events){ 0 };
	struct ring_range range = { cursor->position, until };
	if (until <= range.from)
		return true;
	if (!copy_ring(prober, slot, &range, &out->items))
		return false;
	size_t count = (range.until - range.from) / EVENT;
	size_t recent = whole ? 0 : TW_MIN(count, prober->settings.ring_bytes / 4 / EVENT);
	bool is_first = !cursor->tsc;
	out->count = validate_events(cursor, out->items, count, count - recent);
	// With nothing read, a loss is left for the next read to find.
	if (!out->count)
		return true;
	out->overwritten = (range.from - cursor->position) / EVENT;
	cursor->position = range.from + out->count * EVENT;
	if (!out->overwritten && !is_first)
		return true;
	// The cursor has not counted the pauses in what it has skipped.
	uint64_t paused = paused_until(slot, prober->settings.ring_bytes, cursor->position);
	out->overwritten_pauses = paused - TW_MIN(paused, cursor->paused);
	cursor->paused = paused;
	return true;
}

void tw_ring_mark_loss(struct tw_ring_events *events)
{
	struct tw_lost_events lost = { events->overwritten, events->overwritten_pauses };
	tw_lost_events_mark(lost, events->items, events->count);
	events->batch.lost_before = true;
}

void tw_ring_release(struct tw_slot *slot, uint64_t position)
{
	__atomic_store_n(&slot->drained, position, __ATOMIC_RELEASE);
	tw_arena_post(&slot->drains, slot->drains + 1);
}

void tw_prober_note_no_switches(struct tw_prober *prober, int error)
{
	// If events can be opened, EPERM was for mapping one.
	struct perf_event_attr dummy = { .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY };
	tw_cleanup(tw_close_fd) int fd = error == EPERM ? tw_event_open(dummy, 0) : -1;
	enum tw_omission_cause cause = fd >= 0 ? TW_CAUSE_LOCKED_MEMORY : tw_cause_of_errno(error);
	// Where the kernel gives none at all, nothing is missing that could have been had.
	bool ran_out = cause != TW_CAUSE_PERMISSION && cause != TW_CAUSE_ERROR;
	tw_writer_omit(prober->session->writer, TW_OMITTED_SWITCHES, cause, ran_out);
	FILE *notes = prober->noted_no_switches ? NULL : prober->session->notes;
	prober->noted_no_switches = true;
	if (ran_out)
		tw_note(notes, "time off the CPU will not be marked on some threads%s",
			tw_cause_clause(cause));
	else
		tw_note(notes,
			"time off the CPU will not be marked, as the kernel withholds context switches (%s); `tickwise doctor` tells more",
			strerror(error));
}

void tw_prober_save_switches(struct tw_prober *prober, struct tw_task *task,
			     struct tw_capture *capture, uint64_t since, uint64_t until)
{
	struct tw_probed_thread *thread = task->source_data;
	tw_switches_drain(&thread->switches, &prober->calibration);
	tw_vec_each(change, &thread->switches.seen)
		if (change->tsc >= since && change->tsc < until)
			tw_capture_switch(capture, task,
					  tw_session_time(prober->session, change->tsc),
					  change->out, change->preempted);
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
	uint64_t until = thread->stopped_tsc ? thread->stopped_tsc : tw_rdtsc();
	// Save a slow call from its start, even if an earlier snapshot has that part.
	uint64_t call_from = slot->slow.head & -(uint64_t)EVENT;
	if (task == prober->slow_task && !streaming && call_from < thread->saved.position)
		thread->saved = (struct tw_ring_cursor){ .position = call_from };
	struct tw_ring_events events;
	if (!tw_prober_read_ring(prober, slot, &thread->saved, tw_ring_head(slot, size), whole,
				 &events))
		return tw_fail_memory(err);
	// A stream ends with a batch even if it is empty: its time bounds the open calls.
	if (!events.count && !(streaming && whole && thread->saved.position))
		return true;
	if (streaming)
		tw_ring_release(slot, thread->saved.position);
	if (streaming && events.overwritten) {
		tw_ring_mark_loss(&events);
		capture->lost_trace[TW_CAUSE_OVERRUN]++;
	} else if (events.overwritten) {
		task->kept_since = tw_session_time(prober->session, events.items->tsc);
		task->ring_bytes = size;
	}
	events.batch.until = whole ? until : 0;
	tw_prober_save_switches(prober, task, capture, streaming ? 0 : events.items->tsc,
				UINT64_MAX);
	// A long call that goes on still needs them.
	if (!thread->long_call.active)
		thread->switches.seen.len = 0;
	tw_capture_events(capture, task, tw_session_now(prober->session), events.batch,
			  events.items, events.count);
	return true;
}
