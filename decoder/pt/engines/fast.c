/* fast.c: the fast engine's three tiers.
 *
 * The path cache takes whole packets that it has seen before, if returns are not compressed.
 * The hot loop, run_blocks, takes the common blocks and items. slow_step takes the rest, one at a
 * time. Whatever neither expects is a mismatch, and the caller gives the segment to libipt. */
#include "decoder/pt/engines/fast.h"

#include "decoder/pt/engines/path_cache.h"
#include "image/instruction.h"

#include <string.h>

enum { RETURNS = TW_RETURN_STACK, CACHE_BITS = 13 };

struct tw_fast {
	struct tw_blocks *blocks;
	const struct tw_packet *packets;
	const struct tw_view *view;
	unsigned bits;
	enum tw_detail detail;
	struct tw_path_cache *paths; // null until it is needed
	uint32_t last_deferral;      // an item
	// Mirrors the CPU's stack for return compression. Empty entries are null.
	struct tw_block *returns[RETURNS];
	unsigned top;
	// Placeholders for addresses whose blocks have not been looked up.
	struct tw_block target, old_returns[RETURNS];
	struct tw_block *cache[1 << CACHE_BITS]; // of `view`, by address
};

struct tw_fast *tw_fast_create(void)
{
	return calloc(1, sizeof(struct tw_fast));
}

void tw_fast_destroy(struct tw_fast **fast)
{
	if (*fast)
		tw_path_cache_destroy((*fast)->paths);
	free(*fast);
	*fast = NULL;
}

static inline struct tw_block **cache_slot(struct tw_fast *fast, uint64_t address)
{
	return &fast->cache[(uint32_t)address * 0x9e3779b1u >> (32 - CACHE_BITS)];
}

static inline struct tw_block *placeholder(struct tw_block *block, uint64_t address)
{
	block->start = address;
	block->kind = TW_BLOCK_EXTERNAL;
	return block;
}

static inline struct tw_block *block_at(struct tw_fast *fast, uint64_t address)
{
	struct tw_block *block = *cache_slot(fast, address);
	return block && block->start == address ? block : placeholder(&fast->target, address);
}

// When the mappings or the mode change, every remembered block must be looked up again.
static void adopt_view(struct tw_fast *fast, const struct tw_packet_queue *queue)
{
	if (fast->view == queue->view && fast->bits == queue->bits)
		return;
	fast->view = queue->view;
	fast->bits = queue->bits;
	memset(fast->cache, 0, sizeof(fast->cache));
	if (fast->paths)
		tw_path_cache_clear(fast->paths);
	for (size_t i = 0; i < RETURNS; i++)
		if (fast->returns[i])
			fast->returns[i] =
				placeholder(&fast->old_returns[i], fast->returns[i]->start);
}

#define INLINE static inline __attribute__((always_inline))

// The state that run_blocks keeps in registers.
struct fast_loop {
	struct tw_block *block;
	const uint32_t *items;
	uint32_t *counts;
	size_t at;
	uint32_t instructions;
	struct tw_branch *out;
};

// Counts the block's instructions, the last of which consumes the next item.
INLINE void take_item(struct fast_loop *loop)
{
	loop->instructions += loop->block->count;
	loop->counts[loop->at++] = loop->instructions;
}

INLINE struct tw_block *take_tip(struct fast_loop *loop, struct tw_fast *fast,
				 const struct tw_packet *packets)
{
	const struct tw_packet *tip = &packets[TW_ITEM_PACKET(loop->items[loop->at])];
	uint64_t target = tip->ip;
	// Prefetches for the TIPs that probably come soon. The array has room past its end, and any
	// value there only selects a cache slot.
	__builtin_prefetch(cache_slot(fast, tip[6].ip));
	__builtin_prefetch(cache_slot(fast, tip[7].ip));
	take_item(loop);
	return block_at(fast, target);
}

// Moves on to `next`, and if `wanted`, emits the branch as tw_queue_emit would, in fewer stores.
INLINE void branch_to(struct fast_loop *loop, struct tw_block *next, bool wanted, unsigned kind,
		      unsigned flags)
{
	const struct tw_block *block = loop->block;
	if (wanted) {
		uint64_t from = block->start + block->last, to = next->start;
		uint32_t packet = TW_ITEM_PACKET(loop->items[loop->at - 1]);
		uint32_t small_fields = kind | flags << 8 | block->len << 16;
		struct tw_branch *out = loop->out++;
		out->from = from;
		out->to = to;
		out->time = packet;
		out->instructions = loop->instructions;
		memcpy((char *)out + offsetof(struct tw_branch, kind), &small_fields,
		       sizeof(small_fields));
	}
	loop->block = next;
}

INLINE void push_return(struct tw_fast *fast, const struct tw_block *call)
{
	// The CPU does not push a direct call to the next instruction, which never returns.
	if (call->next[0] != call->next[1])
		fast->returns[fast->top++ % RETURNS] = call->next[0];
}

// Runs a block that ends in a branch. False if the item does not fit it, or it needs slow_step.
INLINE bool take_branch(struct fast_loop *loop, struct tw_fast *fast, struct tw_packet_queue *queue,
			unsigned kind, unsigned value, enum tw_detail detail)
{
	struct tw_block *block = loop->block, *next;
	const struct tw_packet *packets = fast->packets;
	bool all = detail == TW_DETAIL_BRANCHES, any = detail != TW_DETAIL_TOTALS;
	if (kind == TW_BLOCK_RETURN) {
		if (value == TW_ITEM_TIP) {
			next = take_tip(loop, fast, packets);
		} else {
			next = fast->returns[(fast->top - 1) % RETURNS];
			if (!next || value != TW_ITEM_TAKEN || !queue->compresses_returns)
				return false;
			take_item(loop);
		}
		fast->returns[--fast->top % RETURNS] = NULL;
		queue->returns++;
		branch_to(loop, next, any, TW_BRANCH_RETURN, 0);
	} else if (kind == TW_BLOCK_CALL && --queue->direct_budget >= 0) {
		loop->instructions += block->count;
		push_return(fast, block);
		queue->calls++;
		branch_to(loop, block->next[1], any, TW_BRANCH_CALL, 0);
	} else if (kind == TW_BLOCK_JUMP && --queue->direct_budget >= 0) {
		loop->instructions += block->count;
		branch_to(loop, block->next[1], all || (any && block->leaves[1]), TW_BRANCH_JUMP,
			  0);
	} else if (kind == TW_BLOCK_INDIRECT_JUMP && value == TW_ITEM_TIP) {
		branch_to(loop, take_tip(loop, fast, packets), any, TW_BRANCH_JUMP,
			  TW_BRANCH_INDIRECT);
	} else if (kind == TW_BLOCK_INDIRECT_CALL && value == TW_ITEM_TIP) {
		push_return(fast, block);
		queue->calls++;
		branch_to(loop, take_tip(loop, fast, packets), any, TW_BRANCH_CALL,
			  TW_BRANCH_INDIRECT);
	} else if (kind <= TW_BLOCK_CONDITIONAL_OUT && value != TW_ITEM_TIP) {
		take_item(loop);
		branch_to(loop, block->next[value], all || (any && block->leaves[value]),
			  TW_BRANCH_NOT_TAKEN - value, 0);
	} else {
		return false;
	}
	return true;
}

// Runs blocks until the next item is an event, the buffer is full, or a block needs slow_step.
INLINE struct tw_block *run_blocks(struct tw_fast *fast, struct tw_packet_queue *queue,
				   struct tw_block *block, enum tw_detail detail)
{
	struct tw_branch_buffer *buffer = queue->buffer;
	struct fast_loop loop = {
		block,       queue->scan->items.items, queue->counts,
		queue->item, queue->instructions,      buffer->branches.items + buffer->branches.len
	};
	const struct tw_branch *full = buffer->branches.items + buffer->branches.cap;
	int64_t budget = queue->direct_budget;
	for (;;) {
		unsigned kind = tw_block_kind(loop.block),
			 value = TW_ITEM_VALUE(loop.items[loop.at]);
		// Most blocks end in a conditional that is not emitted. One test checks both for
		// that kind, which is 0, and for a TNT bit.
		while (detail != TW_DETAIL_BRANCHES &&
		       (kind | value >> 1) == TW_BLOCK_CONDITIONAL) {
			take_item(&loop);
			loop.block = loop.block->next[value];
			// Blocks are allocated in the order in which they first ran.
			__builtin_prefetch(loop.block + 3);
			kind = tw_block_kind(loop.block);
			value = TW_ITEM_VALUE(loop.items[loop.at]);
		}
		if (value == TW_ITEM_EVENT || (detail != TW_DETAIL_TOTALS && loop.out == full) ||
		    !take_branch(&loop, fast, queue, kind, value, detail))
			break;
	}
	// Each branch consumed either an item or one of the budget.
	queue->branches += (loop.at - queue->item) + (budget - queue->direct_budget);
	queue->item = loop.at;
	queue->instructions = loop.instructions;
	buffer->branches.len = loop.out - buffer->branches.items;
	return loop.block;
}

// Specializes the loop for each detail. Not inlined, so that the loop has all the registers.
static __attribute__((noinline)) struct tw_block *
run_blocks_specialized(struct tw_fast *fast, struct tw_packet_queue *queue, struct tw_block *block)
{
	if (queue->detail == TW_DETAIL_TOTALS)
		return run_blocks(fast, queue, block, TW_DETAIL_TOTALS);
	if (queue->detail == TW_DETAIL_CALLS)
		return run_blocks(fast, queue, block, TW_DETAIL_CALLS);
	return run_blocks(fast, queue, block, TW_DETAIL_BRANCHES);
}

// Runs blocks as run_blocks does, but no further than the item at `end`.
static struct tw_block *run_blocks_until(struct tw_fast *fast, struct tw_packet_queue *queue,
					 struct tw_block *block, uint32_t end)
{
	uint32_t *stop = &queue->scan->items.items[end], item = *stop;
	*stop = TW_ITEM_EVENT;
	block = run_blocks_specialized(fast, queue, block);
	*stop = item;
	return block;
}

// Does the work of run_blocks a packet at a time, and runs blocks only where the path is new.
static struct tw_block *run_packets(struct tw_fast *fast, struct tw_packet_queue *queue,
				    struct tw_block *block)
{
	for (;;) {
		queue->ip = block->start;
		if (tw_path_begins(queue))
			tw_path_cache_follow(fast->paths, queue);
		if (queue->ip != block->start)
			block = block_at(fast, queue->ip);
		if (tw_queue_value(queue) == TW_ITEM_EVENT || !tw_queue_reserve(queue))
			return block;
		bool whole = tw_path_begins(queue);
		struct tw_path_start start = tw_path_start(queue);
		block = run_blocks_until(fast, queue, block, start.packet[1].item);
		queue->ip = block->start;
		if (queue->item != start.packet[1].item)
			return block;
		if (whole)
			tw_path_cache_add(fast->paths, &start, queue);
	}
}

// Advances to `address`, if one of the block's instructions starts there.
static bool reach_inside(struct tw_packet_queue *queue, const struct tw_block *block,
			 uint64_t address)
{
	if (address - block->start > block->last)
		return false;
	size_t len, at = 0, count = 0;
	const uint8_t *code = tw_code_at(queue->view, block->start, &len);
	struct tw_instruction instruction;
	for (; block->start + at < address; at += instruction.len, count++)
		if (!tw_instruction_decode(code + at, len - at, 0, queue->bits, &instruction))
			return false;
	if (block->start + at != address)
		return false;
	queue->instructions += count;
	queue->ip = address;
	return true;
}

// Runs a block that ends in a direct branch, when the next item is an event.
static struct tw_block *run_direct(struct tw_fast *fast, struct tw_packet_queue *queue,
				   const struct tw_block *block)
{
	bool is_call = block->kind == TW_BLOCK_CALL;
	if (--queue->direct_budget < 0)
		return NULL;
	if (is_call)
		push_return(fast, block);
	queue->instructions += block->count;
	tw_queue_emit(queue, is_call ? TW_BRANCH_CALL : TW_BRANCH_JUMP, block->start + block->last,
		      block->next[1]->start, block->len, 0);
	return block->next[1];
}

static struct tw_block *look_up(struct tw_fast *fast, struct tw_packet_queue *queue,
				enum tw_halt *halt)
{
	struct tw_block *block = block_at(fast, queue->ip);
	if (block != &fast->target)
		return block;
	if (!tw_has_code(queue->view, queue->ip)) {
		*halt = TW_HALT_NO_CODE;
		return NULL;
	}
	block = tw_blocks_find(fast->blocks, queue->view, queue->bits, queue->ip);
	queue->buffer->failed |= !block;
	return *cache_slot(fast, queue->ip) = block;
}

// Erratum SKD022: a FUP at a VMLAUNCH or VMRESUME may mean that it ran. libipt handles that.
static bool enters_guest(const struct tw_packet_queue *queue)
{
	size_t len;
	const uint8_t *code = tw_code_at(queue->view, queue->ip, &len);
	return code && len >= 3 && code[0] == 0x0f && code[1] == 0x01 && (code[2] | 1) == 0xc3;
}

// Halts before the block's last instruction.
static struct tw_block *halt_at_branch(struct tw_packet_queue *queue, const struct tw_block *block,
				       enum tw_halt why, enum tw_halt *halt)
{
	queue->instructions += block->count - 1;
	queue->ip = block->start + block->last;
	*halt = why;
	return NULL;
}

static struct tw_block *await_tip(struct tw_packet_queue *queue, struct tw_block *block,
				  enum tw_halt *halt)
{
	if (tw_queue_find_tip(queue))
		return block;
	return tw_queue_tip_was_lost(queue) ? halt_at_branch(queue, block, TW_HALT_TIP_LOST, halt)
					    : NULL;
}

// Handles what stopped run_blocks. Returns the block to go on with, or null; then `*halt` is the
// reason, and is left alone for a mismatch.
static struct tw_block *slow_step(struct tw_fast *fast, struct tw_packet_queue *queue,
				  struct tw_block *block, enum tw_halt *halt)
{
	const struct tw_packet *packet = tw_queue_packet(queue);
	unsigned kind = tw_block_kind(block), value = tw_queue_value(queue);
	bool awaited = tw_queue_awaits_address(queue);
	if (awaited && packet->ip == queue->ip) {
		if (enters_guest(queue))
			return NULL;
		tw_queue_event(queue);
		return block;
	}
	if (kind == TW_BLOCK_UNDECODED || kind == TW_BLOCK_EXTERNAL)
		return look_up(fast, queue, halt);
	if (awaited && reach_inside(queue, block, packet->ip))
		return block_at(fast, queue->ip);

	switch (kind) {
	case TW_BLOCK_PLAIN:
		queue->instructions += block->count;
		return block->next[0];
	case TW_BLOCK_CALL:
	case TW_BLOCK_JUMP:
		return packet->kind == TW_PACKET_FILTERED ? NULL : run_direct(fast, queue, block);
	case TW_BLOCK_SYSCALL:
		if (packet->kind != TW_PACKET_LEAVE &&
		    !(tw_is_kernel_address(block->start) && tw_queue_find_tip(queue)))
			return NULL;
		queue->instructions += block->count;
		queue->ip = block->start + block->last;
		tw_queue_leave(queue, block->len);
		return block_at(fast, queue->ip);
	case TW_BLOCK_INDIRECT_CALL:
	case TW_BLOCK_INDIRECT_JUMP:
		return await_tip(queue, block, halt);
	case TW_BLOCK_RETURN:
		if (!queue->compresses_returns)
			return await_tip(queue, block, halt);
		if (value == TW_ITEM_TAKEN && !fast->returns[(fast->top - 1) % RETURNS])
			return halt_at_branch(queue, block, TW_HALT_NO_CALLER, halt);
		return value == TW_ITEM_TAKEN || value == TW_ITEM_TIP ? block : NULL;
	case TW_BLOCK_CONDITIONAL:
	case TW_BLOCK_CONDITIONAL_OUT:
		return value <= TW_ITEM_TAKEN ? block : NULL;
	default:
		return NULL;
	}
}

// A path with a deferred TIP is never cached, so where those are frequent, lookups would only miss.
static bool uses_paths(struct tw_fast *fast, const struct tw_packet_queue *queue)
{
	enum { FREQUENT = 64 }; // items from one to the next
	if (queue->compresses_returns || !fast->paths)
		return false;
	if (!(tw_queue_packet(queue)->flags & TW_PACKET_DEFERRED))
		return true;
	bool frequent = queue->item < fast->last_deferral + FREQUENT;
	fast->last_deferral = queue->item;
	return !frequent;
}

enum tw_halt tw_fast_run(struct tw_fast *fast, struct tw_blocks *blocks,
			 struct tw_packet_queue *queue)
{
	if (queue->scan->changes_mode)
		return TW_HALT_MISMATCH;
	if (!queue->compresses_returns && !fast->paths)
		fast->paths = tw_path_cache_create();
	if (fast->blocks != blocks || fast->detail != queue->detail)
		fast->view = NULL;
	fast->detail = queue->detail;
	fast->blocks = blocks;
	fast->packets = queue->scan->packets.items;
	memset(fast->returns, 0, sizeof(fast->returns));
	adopt_view(fast, queue);

	enum tw_halt halt = TW_HALT_MISMATCH;
	struct tw_block *block = block_at(fast, queue->ip);
	fast->last_deferral = 0;
	while (block && tw_queue_reserve(queue)) {
		if (queue->running) {
			block = uses_paths(fast, queue)
					? run_packets(fast, queue, block)
					: run_blocks_specialized(fast, queue, block);
			queue->ip = block->start;
		}
		uint32_t item = queue->item;
		if (!tw_queue_proceed(queue))
			return TW_HALT_PACKET;
		if (queue->item == item) {
			block = slow_step(fast, queue, block, &halt);
		} else {
			adopt_view(fast, queue);
			block = block_at(fast, queue->ip);
		}
	}
	return halt;
}
