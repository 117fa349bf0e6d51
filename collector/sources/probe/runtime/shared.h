/* shared.h: the memory that the code injected into a program shares with the collector.
 *
 * An arena is a header page and then equal slots, one per thread: a tw_slot and its ring buffer. A
 * thread's GS base points at its slot, so a probe finds it in any program, with no lock and no
 * thread-local storage. The program can overwrite all this, so the collector trusts none of it. All
 * zeros must mean "record nothing". Assembly includes this file too. */
#pragma once

#include "collector/ptrace/stub_table.h"

#define TW_ARENA_HEADER_BYTES 4096
#define TW_ARENA_TSC_FAULTED 0
#define TW_SLOT_HEAD 0
#define TW_SLOT_LIMIT 8
#define TW_SLOT_RECORDING 16
#define TW_SLOT_TSC_FAULTED 20
#define TW_SLOT_RING 32768

#ifndef __ASSEMBLER__

#include "base/buckets.h"
#include "recording/format/probe.h"

#include <stddef.h>

#define TW_SMALLEST_RING 16384

struct tw_arena_header {
	uint32_t tsc_faulted; // some thread has disabled RDTSC
	int32_t tsc_mode;     // where PR_GET_TSC puts its answer
	uint32_t owner;       // a robust futex: the kernel marks it when the collector dies
	uint32_t doorbell;    // a futex that wakes the collector
	uint64_t threshold;   // in ticks; longer calls are reported
	uint64_t timeout;     // the most ticks that a thread waits for the collector
	uint32_t streaming;   // wait for the collector instead of overwriting events
	uint32_t keeps_calls; // the same, but only for the events of an open trigger call
	// What the probes add to a watched call, and for each event inside it, in 256ths of a tick.
	uint32_t call_cost, event_cost;
	uint32_t several_triggers; // so a call inside that of another function counts too
};

// An outermost call of the watched function (the latency trigger) that has not ended.
struct tw_open_call {
	uint64_t sp;
	uint64_t lowest_sp;      // of the recursive calls inside it
	uint64_t return_address; // 0 for a zone
	uint64_t start, checked; // TSC at its entry, and when it was last seen to be alive
	uint64_t head, paused;   // the slot's, at its entry
	uint64_t args[6];
	uint32_t site;
};

#define TW_OPEN_CALLS 64

// Durations in ticks are counted in the buckets of buckets.h.
#define TW_LONGEST_CALL ((1ULL << 47) - 1)
#define TW_BUCKETS ((48 - TW_BUCKET_BITS) << TW_BUCKET_BITS)

struct tw_durations {
	unsigned __int128 squares;
	uint64_t calls, sum, min, max;
	uint64_t events_inside;
	uint64_t buckets[TW_BUCKETS];
};

// Positions in a ring count bytes from the thread's start, and never wrap.
struct tw_slot {
	uint64_t head;         // where the next event goes
	uint64_t limit;        // from here on, a probe calls tw_raise_ring_limit first
	uint32_t recording;    // set and cleared by the collector
	uint32_t tsc_faulted;  // the thread has disabled RDTSC, and given up this slot
	uint64_t touched;      // the ring's pages are in memory up to here
	uint64_t paused;       // ticks spent in tw_raise_ring_limit, or waiting after a slow call
	uint64_t pause_events; // the ticks that all its pause events so far add up to

	uint64_t drained;    // the collector has read the events before this
	uint64_t gave_up_at; // 1 + `drained`, if waiting for it to move has timed out
	uint32_t drains;     // a futex that the collector increments when `drained` moves

	uint32_t posted, served; // counts of slow calls; the thread waits on `served`, a futex
	struct tw_open_call slow;
	uint64_t slow_end, slow_ticks;
	uint64_t slow_rax;  // at the probe that ended it,
	uint32_t slow_exit; // which has this site

	uint32_t open_count;
	struct tw_open_call open[TW_OPEN_CALLS];
	struct tw_open_call followed; // set by the collector, for a call that breakpoints follow
	struct tw_durations durations;
};

_Static_assert(offsetof(struct tw_slot, head) == TW_SLOT_HEAD &&
		       offsetof(struct tw_slot, limit) == TW_SLOT_LIMIT &&
		       offsetof(struct tw_slot, recording) == TW_SLOT_RECORDING &&
		       offsetof(struct tw_slot, tsc_faulted) == TW_SLOT_TSC_FAULTED &&
		       offsetof(struct tw_arena_header, tsc_faulted) == TW_ARENA_TSC_FAULTED &&
		       sizeof(struct tw_slot) <= TW_SLOT_RING,
	       "the assembly's offsets");

static inline struct tw_probe_event *tw_slot_event(struct tw_slot *slot, uint64_t ring_mask,
						   uint64_t position)
{
	return (struct tw_probe_event *)((char *)slot + TW_SLOT_RING + (position & ring_mask));
}

// The trigger call that has been open the longest, or null.
static inline const struct tw_open_call *tw_slot_oldest_call(const struct tw_slot *slot)
{
	const struct tw_open_call *oldest = slot->followed.sp ? &slot->followed : NULL;
	uint32_t count = __atomic_load_n(&slot->open_count, __ATOMIC_ACQUIRE);
	for (uint32_t i = 0; i < count && i < TW_OPEN_CALLS; i++)
		if (!oldest || slot->open[i].head < oldest->head)
			oldest = &slot->open[i];
	return oldest;
}

typedef void tw_sample_fn(void);

// The first bytes of the runtime. The collector fills in `slots` to `options_hash` in each copy. It
// is read-only in the program, so no stray write can redirect a probe's stores.
struct tw_runtime {
	struct tw_stub_header header;
	uint64_t slots, slots_bytes;
	uint64_t ring_mask;
	struct tw_arena_header *arena;
	tw_sample_fn *sample; // records four events to sample their overhead; or null
	// The return addresses at which a probe ends the watched call, in rising order.
	const uint64_t *returns;
	uint64_t return_count;
	uint64_t options_hash;   // recordings with equal hashes move the same instructions
	uint32_t hooks[2][2][2]; // their offsets, by [light][watched][closes a call]
};

// The runtime, as the build makes it from runtime/.
extern const uint8_t tw_runtime_code[];
extern const size_t tw_runtime_size;

#endif
