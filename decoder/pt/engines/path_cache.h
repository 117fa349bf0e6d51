/* path_cache.h: remembers where a packet leads from an IP, and which branches lie on that path.
 *
 * Without return compression, the path depends on nothing else. So the fast engine walks it block
 * by block only once, and from then on takes the whole packet in one lookup. That spares the walk's
 * mispredicted branches, which are most of its cost. */
#pragma once

#include "decoder/pt/engines/queue.h"

struct tw_path_cache;

// Null when memory runs out.
struct tw_path_cache *tw_path_cache_create(void);
void tw_path_cache_destroy(struct tw_path_cache *cache);
// Call this when the code, or the detail that is wanted, has changed. It is quick.
void tw_path_cache_clear(struct tw_path_cache *cache);

// Whether the next item is the first of a packet that can be cached.
static inline bool tw_path_begins(const struct tw_packet_queue *queue)
{
	const struct tw_packet *packet = tw_queue_packet(queue);
	return packet->item == queue->item && packet->outcomes != TW_OUTCOMES_OTHER &&
	       !(packet->flags & TW_PACKET_DEFERRED);
}

// Where a path begins: consumes packets for as long as their paths are known.
void tw_path_cache_follow(struct tw_path_cache *cache, struct tw_packet_queue *queue);

// The state of a queue where a path begins.
struct tw_path_start {
	const struct tw_packet *packet;
	uint64_t ip;
	uint32_t instructions, calls, returns;
	int64_t direct_budget;
	size_t branches; // in its buffer
};

static inline struct tw_path_start tw_path_start(const struct tw_packet_queue *queue)
{
	return (struct tw_path_start){ tw_queue_packet(queue),
				       queue->ip,
				       queue->instructions,
				       queue->calls,
				       queue->returns,
				       queue->direct_budget,
				       queue->buffer->branches.len };
}

// Remembers the path that the queue has just taken, through the last item of the start's packet.
void tw_path_cache_add(struct tw_path_cache *cache, const struct tw_path_start *start,
		       const struct tw_packet_queue *queue);
