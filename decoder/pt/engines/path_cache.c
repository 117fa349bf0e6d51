#include "decoder/pt/engines/path_cache.h"

#include "base/table.h"

#include <string.h>

enum {
	PATHS = 1 << 16,
	STEP_BITS = 18,  // the cache starts over when its paths have this many steps
	MAX_DIRECT = 16, // branches of a path that consume no item
	MAX_STEPS = MAX_DIRECT + 7,
	SLICE = 256,    // packets that are followed before their branches are written out
	LOOKAHEAD = 6,  // packets; the array of them has that much room past its end
	COUNT_BITS = 16 // enough for a slice
};

struct path {
	uint64_t ip;
	uint32_t tag;     // the packet's outcomes, under the cache's epoch
	int32_t distance; // to the IP after a TNT
	uint64_t counts;  // of direct branches, calls and returns, packed to be added all at once
	uint32_t steps;   // the index of the first, above a byte with their number
	uint16_t to_first_item, instructions;
};

// A branch on a path.
struct step {
	uint64_t from, to;             // `to` is 0 where the TIP gives it
	int16_t instructions;          // since the packet's first item
	bool before_packet;            // it comes before that item
	uint8_t kind, flags, len, gap; // as in struct tw_branch
};

struct tw_path_cache {
	struct path *paths; // direct-mapped
	uint32_t epoch;     // counts in steps of 256; paths of earlier ones are void
	uint32_t step_count;
	struct step steps[1 << STEP_BITS];
};

struct tw_path_cache *tw_path_cache_create(void)
{
	struct tw_path_cache *cache = malloc(sizeof(*cache));
	if (!cache || !(cache->paths = tw_table_alloc(PATHS * sizeof(struct path)))) {
		free(cache);
		return NULL;
	}
	cache->epoch = 0;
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
	if (!cache->epoch || !(cache->epoch + 256)) {
		memset(cache->paths, 0, PATHS * sizeof(struct path));
		cache->epoch = 0;
	}
	cache->epoch += 256;
	cache->step_count = 0;
}

// Each lookup waits for the one before it, so the IP goes through as little as possible.
static inline struct path *slot(struct path *paths, uint64_t ip, unsigned outcomes)
{
	return &paths[(ip + outcomes * 0x9e37u) % PATHS];
}

void tw_path_cache_add(struct tw_path_cache *cache, const struct tw_path_start *start,
		       const struct tw_packet_queue *queue)
{
	const struct tw_packet *packet = start->packet;
	uint64_t direct = start->direct_budget - queue->direct_budget;
	uint64_t calls = queue->calls - start->calls, returns = queue->returns - start->returns;
	int64_t distance = packet->kind == TW_PACKET_TIP ? 0 : (int64_t)(queue->ip - start->ip);
	if (direct > MAX_DIRECT || distance != (int32_t)distance)
		return;
	if (cache->step_count + MAX_STEPS > TW_COUNT(cache->steps))
		tw_path_cache_clear(cache);

	uint32_t at_first_item = queue->counts[packet->item];
	size_t count = queue->buffer->branches.len - start->branches;
	*slot(cache->paths, start->ip, packet->outcomes) = (struct path){
		.ip = start->ip,
		.tag = cache->epoch | packet->outcomes,
		.distance = (int32_t)distance,
		.counts = direct | calls << COUNT_BITS | returns << 2 * COUNT_BITS,
		.steps = cache->step_count << 8 | count,
		.to_first_item = at_first_item - start->instructions,
		.instructions = queue->instructions - start->instructions,
	};
	for (size_t i = 0; i < count; i++) {
		const struct tw_branch *branch =
			&queue->buffer->branches.items[start->branches + i];
		bool before_packet = branch->instructions < at_first_item;
		cache->steps[cache->step_count++] =
			(struct step){ branch->from,
				       packet->kind == TW_PACKET_TIP && !before_packet ? 0
										       : branch->to,
				       (int16_t)(branch->instructions - at_first_item),
				       before_packet,
				       branch->kind,
				       branch->flags,
				       branch->len,
				       0 };
	}
}

// The steps of a slice, in order. Each is the index of its packet in the slice, above its own.
struct step_list {
	uint32_t items[SLICE * MAX_STEPS + 4];
	size_t len;
};

typedef uint32_t four_steps __attribute__((vector_size(16)));

// Writes four at a time, since their number is unpredictable but seldom more.
static inline uint32_t *list_steps(uint32_t *out, const struct path *path, uint32_t packet)
{
	uint32_t *end = out + (path->steps & 0xff);
	four_steps steps = (four_steps){ 0, 1, 2, 3 } + (packet << STEP_BITS | path->steps >> 8);
	do {
		memcpy(out, &steps, sizeof(steps));
		steps += 4;
		out += 4;
	} while (__builtin_expect(out < end, false));
	return end;
}

// Follows up to `most` packets, and returns how many. `steps` may be null.
static inline __attribute__((always_inline)) uint32_t
follow_slice(const struct tw_path_cache *cache, struct tw_packet_queue *queue,
	     const struct tw_packet *first, uint32_t most, struct step_list *steps)
{
	struct path *paths = cache->paths;
	uint32_t *counts = queue->counts, *out = steps ? steps->items : NULL;
	uint32_t epoch = cache->epoch, instructions = queue->instructions, i = 0;
	uint64_t ip = queue->ip, sums = 0;
	const struct tw_packet *packet = first;
	for (; i < most; i++, packet++) {
		// Useful if that packet is a TIP, and harmless if not.
		__builtin_prefetch(
			slot(paths, packet[LOOKAHEAD].ip, packet[LOOKAHEAD + 1].outcomes));
		const struct path *path = slot(paths, ip, packet->outcomes);
		if (path->ip != ip || path->tag != (epoch | packet->outcomes))
			break;
		counts[packet->item] = instructions + path->to_first_item;
		instructions += path->instructions;
		sums += path->counts;
		if (steps)
			out = list_steps(out, path, i);
		// A mask, since an `if` would be unpredictable.
		uint64_t is_tip = -(uint64_t)(packet->outcomes == TW_OUTCOMES_TIP);
		ip = (ip ^ ((ip ^ packet->ip) & is_tip)) + path->distance;
	}
	if (steps)
		steps->len = out - steps->items;
	queue->ip = ip;
	queue->instructions = instructions;
	queue->direct_budget -= (uint16_t)sums;
	queue->branches += (uint16_t)sums + packet->item - first->item;
	queue->calls += (uint16_t)(sums >> COUNT_BITS);
	queue->returns += (uint16_t)(sums >> 2 * COUNT_BITS);
	queue->item = packet->item;
	return i;
}

// Emits the steps as tw_queue_emit would.
static void emit_steps(const struct tw_path_cache *cache, struct tw_packet_queue *queue,
		       const struct tw_packet *first, const struct step_list *steps)
{
	tw_branches *branches = &queue->buffer->branches;
	if (!tw_vec_reserve(branches, branches->len + steps->len)) {
		queue->buffer->failed = true;
		return;
	}
	const uint32_t *counts = queue->counts;
	size_t first_index = first - queue->scan->packets.items, count = steps->len;
	struct tw_branch *out = branches->items + branches->len;
	branches->len += count;
	for (size_t i = 0; i < count; i++, out++) {
		size_t index = steps->items[i] >> STEP_BITS;
		const struct step *step = &cache->steps[steps->items[i] % (1 << STEP_BITS)];
		out->from = step->from;
		out->to = step->to | (first[index].ip & -(uint64_t)!step->to);
		out->time = (tw_time)(first_index + index - step->before_packet);
		out->instructions = counts[first[index].item] + step->instructions;
		memcpy((char *)out + offsetof(struct tw_branch, kind),
		       (const char *)step + offsetof(struct step, kind), 4);
	}
}

void tw_path_cache_follow(struct tw_path_cache *cache, struct tw_packet_queue *queue)
{
	struct step_list steps;
	uint32_t most, followed;
	do {
		const struct tw_packet *first = tw_queue_packet(queue);
		most = TW_MIN(TW_MAX(queue->direct_budget, 0) / MAX_DIRECT, SLICE);
		if (queue->detail == TW_DETAIL_TOTALS) {
			followed = follow_slice(cache, queue, first, most, NULL);
		} else {
			followed = follow_slice(cache, queue, first, most, &steps);
			emit_steps(cache, queue, first, &steps);
		}
	} while (followed == SLICE && !queue->buffer->failed && !tw_queue_is_full(queue));
}
