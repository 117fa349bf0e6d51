/* watch.c: times each outermost call of the latency trigger, and blocks its thread after a slow one
 * until the collector has taken a snapshot.
 *
 * A call is identified by its stack pointer. It may never end (longjmp, exceptions), and fibers may
 * have several open on one thread, so open calls form a set and not a stack. */
#include "collector/sources/probe/runtime/runtime.h"

#include "base/tsc.h"
#include "base/vec.h"

enum {
	// A call that is further than this below another is taken to be on another stack.
	STACK_REACH = 32 * 1024,
	// An open call that is this many ticks old may have been unwound.
	CHECK_INTERVAL = 1 << 18,
	EVENT = sizeof(struct tw_probe_event),
};

static uint32_t open_count(const struct tw_slot *slot)
{
	uint32_t count = tw_load(slot->open_count);
	return TW_MIN(count, TW_OPEN_CALLS);
}

// The time of the event that the hook has just written.
static uint64_t event_time(struct tw_slot *slot)
{
	return tw_slot_event(slot, tw_runtime.ring_mask, slot->head - EVENT)->tsc;
}

static bool is_zone(uint32_t site)
{
	return (site & TW_EVENT_KIND_MASK) == TW_EVENT_ZONE_BEGIN;
}

static void remove_call(struct tw_slot *slot, uint32_t index, uint32_t count)
{
	if (index != count - 1)
		slot->open[index] = slot->open[count - 1];
	slot->open_count = count - 1;
}

// Whether the call's return address is still on its stack. That may have been unmapped, so only the
// kernel can read it safely.
static bool is_alive(struct tw_open_call *call, uint64_t now)
{
	if (!call->return_address || now - call->checked < CHECK_INTERVAL)
		return true;
	call->checked = now;
	return tw_word_equals(call->sp, call->return_address);
}

// Whether the entry that was just recorded at `sp` follows a tail call.
static bool is_tail_called(struct tw_slot *slot, uint64_t sp)
{
	// The slow path may have put its own events in between.
	for (uint64_t back = 2; back < 64 && back * EVENT <= slot->head; back++) {
		const struct tw_probe_event *event =
			tw_slot_event(slot, tw_runtime.ring_mask, slot->head - back * EVENT);
		if (tw_event_from_program(event))
			return tw_event_kind(event) == TW_EVENT_TAIL_CALL &&
			       event->sp == (uint32_t)sp;
	}
	return false;
}

// Whether an entry at `sp` is part of an open call, and not to be timed by itself. Also removes the
// calls that it shows to have been unwound.
static bool continues_call(struct tw_slot *slot, uint32_t site, uint64_t sp, uint64_t now)
{
	for (uint32_t count = open_count(slot), i = count; i-- > 0;) {
		struct tw_open_call *call = &slot->open[i];
		if (sp + STACK_REACH < call->lowest_sp || sp > call->sp + STACK_REACH)
			continue;
		bool differs = (site ^ call->site) >> TW_EVENT_FUNCTION_SHIFT;
		bool is_other = differs && tw_runtime.arena->several_triggers;
		// The calls in a zone have the same stack pointer as its marker.
		if (is_other && sp == call->sp && is_zone(call->site))
			continue;
		if (differs && sp == call->sp && is_tail_called(slot, sp))
			return true;
		if (sp >= call->sp || !is_alive(call, now)) {
			remove_call(slot, i, count--);
			continue;
		}
		call->lowest_sp = TW_MIN(call->lowest_sp, sp);
		if (!is_other)
			return true;
	}
	return false;
}

void tw_watch_entry(struct tw_slot *slot, uint32_t site, const uint64_t *sp,
		    const struct tw_saved_registers *registers)
{
	uint64_t now = event_time(slot);
	if (continues_call(slot, site, (uint64_t)sp, now))
		return;
	uint32_t count = open_count(slot);
	uint32_t index = count < TW_OPEN_CALLS ? count++ : slot->head / EVENT % (TW_OPEN_CALLS - 1);
	slot->open[index] = (struct tw_open_call){
		.sp = (uint64_t)sp,
		.lowest_sp = (uint64_t)sp,
		.return_address = is_zone(site) ? 0 : *sp,
		.start = now,
		.checked = now,
		.head = slot->head - EVENT,
		.paused = slot->paused,
		.args = { registers->rdi, registers->rsi, registers->rdx, registers->rcx,
			  registers->r8, registers->r9 },
		.site = site,
	};
	slot->open_count = count;
}

// Adds a call that has just ended to the thread's sums, and gives its ticks.
static uint64_t count_call(struct tw_slot *slot, const struct tw_open_call *call, uint64_t end)
{
	const struct tw_arena_header *arena = tw_runtime.arena;
	uint64_t inside = (slot->head - call->head) / EVENT - 2;
	uint64_t cost = (arena->call_cost + inside * arena->event_cost + 128) / 256;
	int64_t own = end - call->start - (slot->paused - call->paused) - cost;
	uint64_t ticks = own < 0 ? 0 : TW_MIN((uint64_t)own, TW_LONGEST_CALL);

	struct tw_durations *durations = &slot->durations;
	if (!durations->calls++ || ticks < durations->min)
		durations->min = ticks;
	durations->max = TW_MAX(durations->max, ticks);
	durations->sum += ticks;
	durations->squares += (unsigned __int128)ticks * ticks;
	durations->events_inside += inside;
	durations->buckets[tw_bucket_of(ticks)]++;
	return ticks;
}

static void report_slow_call(struct tw_slot *slot)
{
	uint32_t ticket = slot->posted + 1;
	tw_store(slot->posted, ticket);
	tw_wake_collector();
	uint64_t since = slot->slow_end;
	for (uint32_t served; (int32_t)(ticket - (served = tw_load(slot->served))) > 0;)
		if (!tw_await_collector(&slot->served, served, since))
			break;
	slot->paused += tw_rdtsc() - since;
}

static bool has_probe(uint64_t return_address)
{
	uint64_t low = 0, high = tw_runtime.return_count;
	while (low < high) {
		uint64_t middle = (low + high) / 2;
		if (tw_runtime.returns[middle] == return_address)
			return true;
		if (tw_runtime.returns[middle] < return_address)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

void tw_watch_exit(struct tw_slot *slot, uint32_t site, uint64_t sp,
		   const struct tw_saved_registers *registers)
{
	// A compiler may pop arguments between a zone's two markers.
	bool ends_zone = (site & TW_EVENT_KIND_MASK) == TW_EVENT_ZONE_END;
	uint64_t slack = ends_zone ? STACK_REACH : 0;
	bool in_caller = (site & TW_EVENT_KIND_MASK) == TW_EVENT_LIBRARY_RETURN;
	sp -= in_caller ? sizeof(uint64_t) : 0;
	for (uint32_t count = open_count(slot), i = count; i-- > 0;) {
		struct tw_open_call *call = &slot->open[i];
		if (sp - call->sp > slack || ends_zone != is_zone(call->site))
			continue;
		if (!in_caller && has_probe(call->return_address))
			return;
		uint64_t end = event_time(slot);
		uint64_t ticks = count_call(slot, call, end);
		// A collector that has not served the last slow call is stalled: do not wait.
		bool is_slow = ticks > tw_load(tw_runtime.arena->threshold) &&
			       slot->posted == tw_load(slot->served);
		if (is_slow) {
			slot->slow = *call;
			slot->slow_end = end;
			slot->slow_ticks = ticks;
			slot->slow_rax = registers->rax;
			slot->slow_exit = site;
		}
		remove_call(slot, i, count);
		if (is_slow)
			report_slow_call(slot);
		return;
	}
}
