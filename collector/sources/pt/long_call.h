/* long_call.h: keeps a call of the trigger that outgrows its thread's AUX ring buffer.
 *
 * Stopping the event to learn its head would lose trace, so the ring is read while the CPU writes
 * it. The timestamps of its PSBs show how far the CPU has come, and the PSB at which a copy began
 * shows afterwards whether the CPU has overtaken it. If the call takes no snapshot, the copy is
 * dropped. */
#pragma once

#include "collector/session/session.h"
#include "collector/sources/pt/history.h"

// A PSB in the ring.
struct tw_pt_sync_point {
	size_t offset;
	uint64_t tsc;
};

// A zeroed one has no call.
struct tw_pt_long_call {
	uint64_t start; // the TSC at its entry
	struct tw_capture capture;
	// Where copying goes on. Its TSC is 0 before this ring's first copy.
	struct tw_pt_sync_point next;
	bool is_full; // there is no room for more before its end
	bool lost_before;
	enum tw_omission_cause loss_cause;
	uint64_t switches_until; // the perf time up to which they are copied
	uint64_t lost_until;     // the TSC of the first copy, if the call's start was overwritten
	uint64_t asleep_since; // the thread's last switch out, if the ring was looked at after that
};

// How often tw_pt_long_call_poll must run for a ring of this size.
unsigned tw_pt_long_call_period_ms(uint64_t ring_bytes);
// Copies what is due. `start` is the TSC at the entry of the thread's call, or 0 if it is in none.
void tw_pt_long_call_poll(struct tw_pt_long_call *call, struct tw_pt_history *history,
			  struct tw_session *session, uint64_t start);
// Stops the ring and copies the rest of the call from it. Call it before the ring is closed.
void tw_pt_long_call_flush(struct tw_pt_long_call *call, struct tw_pt_history *history);
// Saves the thread's history, with its long call if this is that call's snapshot.
void tw_pt_long_call_save(struct tw_pt_long_call *call, struct tw_pt_history *history,
			  const struct tw_session *session, struct tw_capture *capture);
void tw_pt_long_call_drop(struct tw_pt_long_call *call);
