/* limit.c: the probes' slow path, taken every few thousand events.
 *
 * Page faults on the ring and waits for the collector would be mistaken for the program's own time.
 * So they are concentrated here, and a pause event tells the decoder how long they took. */
#include "collector/sources/probe/runtime/runtime.h"

#include "base/page.h"
#include "base/tsc.h"
#include "base/vec.h"

enum {
	MAX_LIMIT_STEP = 16 * TW_PAGE_BYTES,
	SAMPLE_ROUNDS = 8,
	EVENT = sizeof(struct tw_probe_event),
};

static void touch_pages(struct tw_slot *slot, uint64_t until)
{
	uint64_t mask = tw_runtime.ring_mask;
	for (; slot->touched < until && slot->touched <= mask; slot->touched += TW_PAGE_BYTES)
		__atomic_fetch_or(&tw_slot_event(slot, mask, slot->touched)->site, 0,
				  __ATOMIC_RELAXED);
}

// Wakes the collector when the ring is half full, and waits when it is full. After a timeout,
// events are overwritten, which the collector detects and records as a gap. Events before `from`
// are not wanted.
static void await_drain(struct tw_slot *slot, uint64_t from, uint64_t until, uint64_t since)
{
	uint64_t size = tw_runtime.ring_mask + 1;
	for (;;) {
		uint32_t drains = tw_load(slot->drains);
		uint64_t drained = tw_load(slot->drained);
		uint64_t wanted = TW_MAX(from, drained);
		if (until <= wanted + size / 2 || slot->gave_up_at == drained + 1)
			return;
		tw_wake_collector();
		if (until <= wanted + size)
			return;
		if (!tw_await_collector(&slot->drains, drains, since))
			slot->gave_up_at = drained + 1;
	}
}

static void record_pause(struct tw_slot *slot, uint64_t since)
{
	uint64_t head = tw_load(slot->head), now;
	do
		now = tw_rdtsc();
	while (!__atomic_compare_exchange_n(&slot->head, &head, head + EVENT, false,
					    __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE));
	struct tw_probe_event *event = tw_slot_event(slot, tw_runtime.ring_mask, head);
	event->site = TW_EVENT_PAUSE;
	uint64_t length = TW_MIN((now - since) / TW_PAUSE_TICKS, UINT32_MAX);
	event->sp = length;
	tw_store(event->tsc, now);
	slot->pause_events += length * TW_PAUSE_TICKS;
}

bool tw_raise_ring_limit(struct tw_slot *slot)
{
	if (!tw_collector_alive()) {
		slot->recording = 0;
		return false;
	}
	uint64_t since = tw_rdtsc();
	uint64_t head = tw_load(slot->head);
	// The step grows, so that a short-lived thread faults in few pages.
	uint64_t longest = TW_MIN((tw_runtime.ring_mask + 1) / 4, MAX_LIMIT_STEP);
	uint64_t until = head + TW_MIN(head + TW_PAGE_BYTES, longest);
	touch_pages(slot, until);
	const struct tw_open_call *call =
		tw_runtime.arena->keeps_calls ? tw_slot_oldest_call(slot) : NULL;
	// A long call matters less than a whole run, so it waits a tenth as long.
	if (tw_runtime.arena->streaming)
		await_drain(slot, 0, until, since);
	else if (call)
		await_drain(slot, call->head, until, since - tw_runtime.arena->timeout / 10 * 9);
	tw_store(slot->limit, until - EVENT);
	for (int round = 0; tw_runtime.sample && round < SAMPLE_ROUNDS; round++)
		tw_runtime.sample();
	record_pause(slot, since);
	// count_call subtracts the cost of each event, so leave that out of the pause.
	uint64_t events = (slot->head - head) / EVENT;
	slot->paused += tw_rdtsc() - since - events * tw_runtime.arena->event_cost / 256;
	return true;
}
