/* long_call.h: keeps a call of the trigger that outgrows its thread's ring buffer.
 *
 * Once a call has filled half the ring, its events are copied out while it runs, and the thread
 * waits rather than overwrite them. The first part of the call is kept whole, and so is its end.
 * Between them only the upper levels are kept. If the call takes no snapshot, all is dropped. */
#pragma once

#include "collector/sources/probe/prober.h"

// Copies what is due. Call it whenever the thread may have asked for that.
bool tw_long_call_poll(struct tw_prober *prober, struct tw_task *task, struct tw_error *err);
// Saves the thread's history, with its long call if this is that call's snapshot.
bool tw_long_call_save(struct tw_prober *prober, struct tw_task *task, struct tw_capture *capture,
		       struct tw_error *err);
void tw_long_call_drop(struct tw_long_call *call);

// As `follow_call` and `call_overhead` in tw_history_ops.
void tw_long_call_follow(struct tw_recorder *self, struct tw_task *task, uint64_t sp);
uint64_t tw_long_call_overhead(struct tw_recorder *self, struct tw_task *task);
