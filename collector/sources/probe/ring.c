/* ring.c: copies events out of a ring that its thread may still be writing.
 *
 * A probe claims its place by moving the head, and fills it afterwards. So a place may still hold
 * an event of the lap before, which its time gives away. */
#include "collector/sources/probe/ring.h"

#include "base/cleanup.h"
#include "collector/sources/probe/store.h"

#include <x86intrin.h>

enum {
	EVENT = sizeof(struct tw_probe_event),
	// How far the TSCs of two CPUs may differ. The smallest ring takes much longer for a lap.
	SKEW_TICKS = 2048,
};

struct stretch {
	uint64_t from, until;
	bool overwritten; // there were events between those saved before and these
};

static uint64_t head_of(const struct tw_slot *slot)
{
	return __atomic_load_n(&slot->head, __ATOMIC_ACQUIRE) & -(uint64_t)EVENT;
}

static uint64_t time_at(struct tw_slot *slot, uint64_t size, uint64_t position)
{
	return __atomic_load_n(&tw_slot_event(slot, size - 1, position)->tsc, __ATOMIC_ACQUIRE);
}

// The head, but before a last place that is not filled yet.
static uint64_t settled_head(struct tw_slot *slot, uint64_t size)
{
	uint64_t head = head_of(slot);
	if (!head)
		return 0;
	uint64_t last = time_at(slot, size, head - EVENT);
	uint64_t before = head > EVENT ? time_at(slot, size, head - 2 * EVENT) : 0;
	return !last || last + SKEW_TICKS < before ? head - EVENT : head;
}

// Leaves the events in `prober->copied`, and narrows the stretch to those that are sound.
static bool copy_ring(struct tw_prober *prober, struct tw_slot *slot, struct stretch *stretch,
		      struct tw_probe_event **events)
{
	uint64_t size = prober->settings.ring_bytes, wanted = stretch->from;
	uint64_t from = stretch->until - TW_MIN(stretch->until - wanted, size);
	uint64_t bytes = stretch->until - from, to_edge = TW_MIN(bytes, size - from % size);
	if (!tw_vec_reserve(&prober->copied, bytes / EVENT))
		return false;
	memcpy(prober->copied.items, tw_slot_event(slot, size - 1, from), to_edge);
	memcpy(prober->copied.items + to_edge / EVENT, tw_slot_event(slot, size - 1, 0),
	       bytes - to_edge);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);

	uint64_t head = head_of(slot), oldest = head - TW_MIN(head, size);
	stretch->from = TW_MIN(TW_MAX(from, oldest), stretch->until);
	stretch->overwritten = stretch->from != wanted;
	*events = prober->copied.items + (stretch->from - from) / EVENT;
	return true;
}

// A signal handler that runs between a probe's claim and its store leaves such a place for longer.
// If there is time, wait for it; else mark it. Gives the number of events to hand over.
static size_t vet_events(struct tw_probed_thread *thread, struct tw_probe_event *events,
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

static bool hand_over(struct tw_prober *prober, struct tw_task *task, struct tw_capture *capture,
		      const struct tw_probe_event *events, size_t count,
		      struct tw_probe_batch batch)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer blob = { 0 };
	uint64_t time = tw_perf_time(&prober->session->setup.conv, __rdtsc());
	size_t at = 0;
	do {
		size_t len = TW_MIN(count - at, TW_EVENTS_PER_BATCH);
		blob.len = 0;
		tw_probe_blob_begin(&blob, TW_PROBE_EVENTS, &batch, sizeof(batch));
		if (len)
			tw_buffer_add(&blob, events + at, len * EVENT);
		if (blob.failed)
			return false;
		tw_capture_blob(capture, task, time, TW_BLOB_PROBE_EVENTS, blob.data, blob.len);
		batch.lost_before = false;
		at += len;
	} while (at < count);
	return true;
}

static void hand_over_switches(struct tw_prober *prober, struct tw_task *task,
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
	struct stretch stretch = { thread->saved, settled_head(slot, size), false };
	// A slow call must be whole, even if another snapshot has taken its beginning.
	uint64_t call_from = slot->slow.head & -(uint64_t)EVENT;
	if (task == prober->slow_task && !streaming && call_from < stretch.from) {
		stretch.from = call_from;
		thread->saved_tsc = 0;
	}
	bool has_news = stretch.until > stretch.from;
	// At the end of a stream, even no events tell how long the open calls went on.
	if (!has_news && !(streaming && whole && thread->saved))
		return true;

	struct tw_probe_event *events = NULL;
	if (has_news && !copy_ring(prober, slot, &stretch, &events))
		return tw_fail_memory(err);
	size_t count = has_news ? (stretch.until - stretch.from) / EVENT : 0;
	size_t recent = TW_MIN(count, size / 4 / EVENT);
	count = vet_events(thread, events, count, whole ? count : count - recent);
	thread->saved = stretch.from + count * EVENT;
	if (streaming) {
		__atomic_store_n(&slot->drained, thread->saved, __ATOMIC_RELEASE);
		tw_arena_post(&slot->drains, slot->drains + 1);
		batch.lost_before = stretch.overwritten;
	} else if (stretch.overwritten && count) {
		task->kept_since = tw_perf_time(&prober->session->setup.conv, events->tsc);
		task->ring_bytes = size;
	}
	batch.until = whole ? batch.until : 0;
	hand_over_switches(prober, task, capture, streaming || !count ? 0 : events->tsc);
	return hand_over(prober, task, capture, events, count, batch) || tw_fail_memory(err);
}
