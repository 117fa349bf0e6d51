#include "decoder/pt/engines/path_cache.h"

#include "base/table.h"

#include <string.h>

enum {
	PATHS = TW_TABLE_SIZE(1 << 16),
	STEPS = TW_TABLE_SIZE(1 << 18), // the cache starts over when its paths have this many
	MAX_DIRECT = 16,                // branches of a path that consume no item
	MAX_BRANCHES = MAX_DIRECT + 7,
	SLICE = 120,    // packets that are followed between two checks of the limits
	COUNT_BITS = 11 // enough for a slice
};

// The last four fields of a struct tw_branch, to be copied at once.
typedef uint32_t branch_tail;

// A branch on a path, other than one that takes a TIP.
struct step {
	uint64_t from, to;
	uint16_t instructions; // since the path began
	bool before_packet;    // it comes before the packet's first item
	branch_tail tail;
};

// Two fit in a cache line.
struct path {
	uint64_t ip;
	uint16_t tag;           // the packet's outcomes, under the cache's epoch
	uint16_t to_first_item; // instructions
	uint32_t counts; // of direct branches, calls and returns, packed to be added all at once
	uint32_t steps;  // the index of the first, above a byte with their number
	union {
		uint32_t instructions; // of a TNT
		branch_tail tail;      // of the branch that takes a TIP
	};
	union {
		uint64_t end;  // the IP after a TNT
		uint64_t from; // of the branch that takes a TIP
	};
};

struct tw_path_cache {
	struct path *paths; // a new one takes its slot, and moves the old one aside
	uint16_t epoch;     // counts in steps of 256; paths of earlier ones are void
	uint32_t step_count;
	struct step steps[STEPS];
};

struct tw_path_cache *tw_path_cache_create(void)
{
	struct tw_path_cache *cache = malloc(sizeof(*cache));
	if (!cache || !(cache->paths = tw_table_alloc(PATHS * sizeof(struct path)))) {
		free(cache);
		return NULL;
	}
	cache->epoch = -256;
	tw_path_cache_clear(cache);
	return cache;
}

void tw_path_cache_destroy(struct tw_path_cache *cache)
{
	if (cache)
		free(cache->paths);
	free(cache);
}

void tw_path_cache_clear(struct tw_path_cache *cache)
{
	cache->epoch += 256;
	if (!cache->epoch) {
		memset(cache->paths, 0, PATHS * sizeof(struct path));
		cache->epoch = 256;
	}
	cache->step_count = 0;
}

// A lookup waits for that of the TNT before it, so the IP goes through as little as possible.
static inline size_t slot_of(uint64_t ip, unsigned outcomes)
{
	return (ip + outcomes * 0x9e37u) % PATHS;
}

static inline branch_tail tail_of(const struct tw_branch *branch)
{
	branch_tail tail;
	memcpy(&tail, (const char *)branch + offsetof(struct tw_branch, kind), sizeof(tail));
	return tail;
}

void tw_path_cache_add(struct tw_path_cache *cache, const struct tw_path_start *start,
		       const struct tw_packet_queue *queue)
{
	const struct tw_packet *packet = start->packet;
	uint64_t direct = start->direct_budget - queue->direct_budget;
	uint32_t calls = queue->calls - start->calls, returns = queue->returns - start->returns;
	if (direct > MAX_DIRECT)
		return;
	if (cache->step_count + MAX_BRANCHES > STEPS)
		tw_path_cache_clear(cache);

	uint32_t at_first_item = queue->counts[packet->item];
	struct path path = {
		.ip = start->ip,
		.tag = cache->epoch | packet->outcomes,
		.to_first_item = at_first_item - start->instructions,
		.counts = direct | calls << COUNT_BITS | returns << 2 * COUNT_BITS,
		.instructions = queue->instructions - start->instructions,
		.end = queue->ip,
	};
	const struct tw_branch *branch = queue->buffer->branches.items + start->branches;
	size_t count = queue->buffer->branches.len - start->branches;
	if (packet->kind == TW_PACKET_TIP && count) {
		path.tail = tail_of(&branch[--count]);
		path.from = branch[count].from;
	}
	path.steps = cache->step_count << 8 | count;
	for (; count--; branch++)
		cache->steps[cache->step_count++] =
			(struct step){ branch->from, branch->to,
				       branch->instructions - start->instructions,
				       branch->instructions < at_first_item, tail_of(branch) };
	size_t slot = slot_of(start->ip, packet->outcomes);
	if (cache->paths[slot].tag >= cache->epoch)
		cache->paths[slot ^ 1] = cache->paths[slot];
	cache->paths[slot] = path;
}

static inline bool is_path(const struct path *path, uint64_t ip, uint16_t tag)
{
	return path->ip == ip && path->tag == tag;
}

static inline const struct path *find_path(const struct path *paths, uint16_t epoch, uint64_t ip,
					   unsigned outcomes)
{
	size_t slot = slot_of(ip, outcomes);
	if (__builtin_expect(is_path(&paths[slot], ip, epoch | outcomes), true))
		return &paths[slot];
	return is_path(&paths[slot ^ 1], ip, epoch | outcomes) ? &paths[slot ^ 1] : NULL;
}

// Writes a branch as tw_queue_emit would, in fewer stores.
static inline void put_branch(struct tw_branch *out, uint64_t from, uint64_t to, size_t packet,
			      uint32_t instructions, branch_tail tail)
{
	out->from = from;
	out->to = to;
	out->time = (tw_time)packet;
	out->instructions = instructions;
	memcpy((char *)out + offsetof(struct tw_branch, kind), &tail, sizeof(tail));
}

// `instructions` had run before the path.
static inline struct tw_branch *put_steps(struct tw_branch *out, const struct tw_path_cache *cache,
					  const struct path *path, size_t packet,
					  uint32_t instructions)
{
	const struct step *step = &cache->steps[path->steps >> 8];
	for (uint8_t left = path->steps; left; left--, step++)
		put_branch(out++, step->from, step->to, packet - step->before_packet,
			   instructions + step->instructions, step->tail);
	return out;
}

// Follows up to `most` packets, and returns whether it took them all.
static inline __attribute__((always_inline)) bool follow_slice(const struct tw_path_cache *cache,
							       struct tw_packet_queue *queue,
							       size_t most, bool emits)
{
	tw_branches *branches = &queue->buffer->branches;
	struct tw_branch *out = branches->items + branches->len;
	const struct path *paths = cache->paths, *path;
	const struct tw_packet *first = tw_queue_packet(queue), *packet = first;
	size_t index = first - queue->scan->packets.items;
	uint32_t *counts = queue->counts, instructions = queue->instructions, sums = 0;
	uint16_t epoch = cache->epoch;
	uint64_t ip = queue->ip;
	for (; packet < first + most; packet++, index++) {
		unsigned outcomes = packet->outcomes;
		if (!(path = find_path(paths, epoch, ip, outcomes)))
			break;
		sums += path->counts;
		if (emits && (uint8_t)path->steps)
			out = put_steps(out, cache, path, index, instructions);
		uint32_t at_first_item = counts[packet->item] = instructions + path->to_first_item;
		// A branch, not a mask, so that the lookup after a TIP need not wait for this one.
		if (outcomes == TW_OUTCOMES_TIP) {
			ip = packet->ip;
			instructions = at_first_item;
			if (emits)
				put_branch(out++, path->from, ip, index, instructions, path->tail);
		} else {
			ip = path->end;
			instructions += path->instructions;
		}
	}
	branches->len = out - branches->items;
	queue->ip = ip;
	queue->instructions = instructions;
	queue->direct_budget -= sums % (1 << COUNT_BITS);
	queue->branches += sums % (1 << COUNT_BITS) + packet->item - first->item;
	queue->calls += (sums >> COUNT_BITS) % (1 << COUNT_BITS);
	queue->returns += sums >> 2 * COUNT_BITS;
	queue->item = packet->item;
	return packet == first + most;
}

void tw_path_cache_follow(struct tw_path_cache *cache, struct tw_packet_queue *queue)
{
	const tw_branches *branches = &queue->buffer->branches;
	bool more = true;
	while (more && queue->direct_budget >= MAX_DIRECT && tw_queue_reserve(queue)) {
		size_t most = TW_MIN(queue->direct_budget / MAX_DIRECT, SLICE);
		size_t room = (branches->cap - branches->len) / MAX_BRANCHES;
		more = queue->detail == TW_DETAIL_TOTALS
			       ? follow_slice(cache, queue, most, false)
			       : follow_slice(cache, queue, TW_MIN(most, room), true);
	}
}
