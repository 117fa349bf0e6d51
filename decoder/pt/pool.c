#include "decoder/pt/pool.h"

#include "base/cleanup.h"

#include <pthread.h>

struct pool {
	const struct tw_pool_work *work;
	size_t slots;
	pthread_mutex_t lock;
	pthread_cond_t slot_freed, piece_done;
	size_t started, consumed;
	bool stopping;
	bool *done; // by slot
};

struct helper {
	struct pool *pool;
	pthread_t thread;
	unsigned index;
};

size_t tw_pool_slots(unsigned jobs)
{
	// Enough that nobody waits for one slow piece. One job reuses one slot, which stays cached.
	return jobs == 1 ? 1 : 3 * (size_t)jobs + 2;
}

static bool can_start(const struct pool *pool)
{
	return pool->started < pool->work->count && pool->started - pool->consumed < pool->slots;
}

// Called with the lock, which it drops meanwhile.
static void produce_one(struct pool *pool, unsigned worker)
{
	size_t piece = pool->started++, slot = piece % pool->slots;
	pthread_mutex_unlock(&pool->lock);
	pool->work->produce(pool->work->context, piece, worker, slot);
	pthread_mutex_lock(&pool->lock);
	pool->done[slot] = true;
	if (piece == pool->consumed)
		pthread_cond_signal(&pool->piece_done);
}

static void *help(void *argument)
{
	struct helper *helper = argument;
	struct pool *pool = helper->pool;
	pthread_mutex_lock(&pool->lock);
	while (!pool->stopping && pool->started < pool->work->count) {
		if (can_start(pool))
			produce_one(pool, helper->index);
		else
			pthread_cond_wait(&pool->slot_freed, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static bool consume_all(struct pool *pool, struct tw_error *err)
{
	bool ok = true;
	pthread_mutex_lock(&pool->lock);
	while (ok && pool->consumed < pool->work->count) {
		size_t piece = pool->consumed, slot = piece % pool->slots;
		if (pool->done[slot]) {
			pthread_mutex_unlock(&pool->lock);
			ok = pool->work->consume(pool->work->context, piece, slot, err);
			pthread_mutex_lock(&pool->lock);
			pool->done[slot] = false;
			pool->consumed++;
			pthread_cond_signal(&pool->slot_freed);
		} else if (can_start(pool)) {
			produce_one(pool, 0);
		} else {
			pthread_cond_wait(&pool->piece_done, &pool->lock);
		}
	}
	pool->stopping = true;
	pthread_cond_broadcast(&pool->slot_freed);
	pthread_mutex_unlock(&pool->lock);
	return ok;
}

bool tw_pool_run(const struct tw_pool_work *work, struct tw_error *err)
{
	size_t slots = tw_pool_slots(work->jobs);
	tw_cleanup(tw_free) bool *done = calloc(slots, sizeof(*done));
	tw_cleanup(tw_free) struct helper *helpers = calloc(work->jobs, sizeof(*helpers));
	if (!done || !helpers)
		return tw_fail_memory(err);
	struct pool pool = { .work = work,
			     .slots = slots,
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .slot_freed = PTHREAD_COND_INITIALIZER,
			     .piece_done = PTHREAD_COND_INITIALIZER,
			     .done = done };
	// If a thread cannot be had, the others do its share.
	unsigned count = 1;
	for (; count < work->jobs; count++) {
		helpers[count] = (struct helper){ .pool = &pool, .index = count };
		if (pthread_create(&helpers[count].thread, NULL, help, &helpers[count]))
			break;
	}
	bool ok = consume_all(&pool, err);
	while (--count)
		pthread_join(helpers[count].thread, NULL);
	return ok;
}
