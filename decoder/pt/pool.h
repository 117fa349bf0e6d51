/* pool.h: does numbered pieces of work on several threads, and hands them back in order.
 *
 * The caller's thread is one of them: it works whenever the piece that it needs is not ready. Each
 * piece in flight has one of a few slots for its result, so memory does not grow with their number.
 */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct tw_pool_work {
	void *context;
	size_t count;
	unsigned jobs;
	// On any thread. `worker` is below `jobs`, and `slot` below tw_pool_slots.
	void (*produce)(void *context, size_t piece, unsigned worker, size_t slot);
	// On the caller's thread, in order. False ends the work.
	bool (*consume)(void *context, size_t piece, size_t slot, struct tw_error *err);
};

size_t tw_pool_slots(unsigned jobs);
bool tw_pool_run(const struct tw_pool_work *work, struct tw_error *err);
