/* pool.h: runs numbered tasks on a pool of threads, and returns their results in order.
 *
 * The caller's thread is one of the workers: it runs a task whenever the result that it needs is
 * not ready. Each task in flight has one of a few result slots, so memory does not grow with their
 * number. */
#pragma once

#include <stddef.h>

// Runs on any thread. `worker` is below the number of jobs, and `slot` below that of slots.
typedef void tw_task_fn(void *context, size_t task, unsigned worker, size_t slot);

struct tw_pool;

// Null when memory runs out.
struct tw_pool *tw_pool_start(tw_task_fn *run, void *context, size_t tasks, unsigned jobs,
			      size_t slots);
// Waits for the next task, and returns the slot of its result, which lasts until the next call.
size_t tw_pool_next(struct tw_pool *pool);
// Waits for the tasks that are running, and abandons the rest.
void tw_pool_stop(struct tw_pool *pool);
