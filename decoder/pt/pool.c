#include "decoder/pt/pool.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

struct tw_pool {
	tw_task_fn *run;
	void *context;
	size_t tasks, slots;
	pthread_t *threads;
	unsigned thread_count;
	size_t returned; // results given to the caller

	pthread_mutex_t lock; // guards all that follows
	pthread_cond_t slot_freed, task_done;
	size_t started, released;
	unsigned workers; // that have taken a number; the caller's is 0
	bool stopping;
	bool done[]; // by slot
};

// Runs a task if a slot is free, and otherwise waits. Called with the lock, which it drops
// meanwhile.
static void run_or_wait(struct tw_pool *pool, unsigned worker, pthread_cond_t *awaited)
{
	if (pool->started == pool->tasks || pool->started - pool->released == pool->slots) {
		pthread_cond_wait(awaited, &pool->lock);
		return;
	}
	size_t task = pool->started++, slot = task % pool->slots;
	pthread_mutex_unlock(&pool->lock);
	pool->run(pool->context, task, worker, slot);
	pthread_mutex_lock(&pool->lock);
	pool->done[slot] = true;
	if (task == pool->released)
		pthread_cond_signal(&pool->task_done);
}

static void *work(void *argument)
{
	struct tw_pool *pool = argument;
	pthread_mutex_lock(&pool->lock);
	unsigned worker = ++pool->workers;
	while (!pool->stopping && pool->started < pool->tasks)
		run_or_wait(pool, worker, &pool->slot_freed);
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

struct tw_pool *tw_pool_start(tw_task_fn *run, void *context, size_t tasks, unsigned jobs,
			      size_t slots)
{
	struct tw_pool *pool = calloc(1, sizeof(*pool) + slots * sizeof(bool));
	if (!pool)
		return NULL;
	*pool = (struct tw_pool){ .run = run,
				  .context = context,
				  .tasks = tasks,
				  .slots = slots,
				  .threads = calloc(jobs, sizeof(pthread_t)),
				  .lock = PTHREAD_MUTEX_INITIALIZER,
				  .slot_freed = PTHREAD_COND_INITIALIZER,
				  .task_done = PTHREAD_COND_INITIALIZER };
	// If a thread cannot be created, the others do its share.
	while (pool->threads && pool->thread_count + 1 < jobs &&
	       !pthread_create(&pool->threads[pool->thread_count], NULL, work, pool))
		pool->thread_count++;
	return pool;
}

size_t tw_pool_next(struct tw_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	if (pool->released < pool->returned) {
		pool->done[pool->released++ % pool->slots] = false;
		pthread_cond_signal(&pool->slot_freed);
	}
	size_t slot = pool->returned++ % pool->slots;
	while (!pool->done[slot])
		run_or_wait(pool, 0, &pool->task_done);
	pthread_mutex_unlock(&pool->lock);
	return slot;
}

void tw_pool_stop(struct tw_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	pthread_cond_broadcast(&pool->slot_freed);
	pthread_mutex_unlock(&pool->lock);
	for (unsigned i = 0; i < pool->thread_count; i++)
		pthread_join(pool->threads[i], NULL);
	free(pool->threads);
	free(pool);
}
