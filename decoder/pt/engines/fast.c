/* fast.c: follows a trail from block to block.
 *
 * `sprint` takes the common blocks and items, and `step` the rest, one at a time. Whatever neither
 * expects is a mismatch, for which the caller asks libipt. */
#include "decoder/pt/engines/libipt.h"
#include "image/instruction.h"

#include <string.h>

enum { RETURNS = 64, CACHE_BITS = 13 };

struct tw_fast {
	struct tw_blocks *blocks;
	const struct tw_packet *packets;
	const struct tw_view *view;
	unsigned bits;
	// The CPU's stack for compressed returns. Entries that were popped or never pushed are
	// null.
	struct tw_block *returns[RETURNS];
	unsigned top;
	// These stand for addresses whose blocks are still to be looked up.
	struct tw_block target, old_returns[RETURNS];
	struct tw_block *cache[1 << CACHE_BITS]; // of `view`, by address
};

struct tw_fast *tw_fast_create(void)
{
	return calloc(1, sizeof(struct tw_fast));
}

void tw_fast_destroy(struct tw_fast **fast)
{
	free(*fast);
	*fast = NULL;
}

static inline struct tw_block **cache_slot(struct tw_fast *fast, uint64_t address)
{
	return &fast->cache[(uint32_t)address * 0x9e3779b1u >> (32 - CACHE_BITS)];
}

static inline struct tw_block *stand_in(struct tw_block *block, uint64_t address)
{
	block->start = address;
	block->kind = TW_BLOCK_ELSEWHERE;
	return block;
}

static inline struct tw_block *block_at(struct tw_fast *fast, uint64_t address)
{
	struct tw_block *block = *cache_slot(fast, address);
	return block && block->start == address ? block : stand_in(&fast->target, address);
}

static void adopt_view(struct tw_fast *fast, const struct tw_trail *trail)
{
	if (fast->view == trail->view && fast->bits == trail->bits)
		return;
	fast->view = trail->view;
	fast->bits = trail->bits;
	memset(fast->cache, 0, sizeof(fast->cache));
	for (size_t i = 0; i < RETURNS; i++)
		if (fast->returns[i])
			fast->returns[i] = stand_in(&fast->old_returns[i], fast->returns[i]->start);
}

#define INLINE static inline __attribute__((always_inline))

// What `sprint` keeps in registers.
struct stride {
	struct tw_block *block;
	const uint32_t *items;
	uint32_t *counts;
	size_t at;
	uint32_t instructions;
	struct tw_branch *out;
};

// Runs the block's instructions, the last of which takes the next item.
INLINE void take_item(struct stride *stride)
{
	stride->instructions += stride->block->count;
	stride->counts[stride->at++] = stride->instructions;
}

INLINE struct tw_block *take_tip(struct stride *stride, struct tw_fast *fast,
				 const struct tw_packet *packets)
{
	const struct tw_packet *tip = &packets[TW_ITEM_PACKET(stride->items[stride->at])];
	uint64_t target = tip->ip;
	// Guesses at the next TIPs. The array has the room, and what any other packet holds is
	// harmless.
	__builtin_prefetch(cache_slot(fast, tip[6].ip));
	__builtin_prefetch(cache_slot(fast, tip[7].ip));
	take_item(stride);
	return block_at(fast, target);
}

// Leaves the block by its branch. It sets what tw_untimed_branch does, with fewer stores.
INLINE void branch_to(struct stride *stride, struct tw_block *next, bool wanted, unsigned kind,
		      unsigned flags)
{
	const struct tw_block *block = stride->block;
	if (wanted) {
		uint64_t from = block->start + block->last, to = next->start;
		uint32_t packet = TW_ITEM_PACKET(stride->items[stride->at - 1]);
		uint32_t small_fields = kind | flags << 8 | block->len << 16;
		struct tw_branch *out = stride->out++;
		out->from = from;
		out->to = to;
		out->time = packet;
		out->instructions = stride->instructions;
		memcpy((char *)out + offsetof(struct tw_branch, kind), &small_fields,
		       sizeof(small_fields));
	}
	stride->block = next;
}

INLINE void push_return(struct tw_fast *fast, const struct tw_block *call)
{
	// The CPU leaves out a direct call to the next instruction, which never returns.
	if (call->next[0] != call->next[1])
		fast->returns[fast->top++ % RETURNS] = call->next[0];
}

// Takes a block that ends in a branch. False if it does not fit the item, or needs `step`.
INLINE bool take_branch(struct stride *stride, struct tw_fast *fast, struct tw_trail *trail,
			unsigned kind, unsigned value, enum tw_detail detail)
{
	struct tw_block *block = stride->block, *next;
	const struct tw_packet *packets = fast->packets;
	bool all = detail == TW_DETAIL_BRANCHES, any = detail != TW_DETAIL_TOTALS;
	if (kind == TW_BLOCK_RETURN) {
		if (value == TW_ITEM_TIP) {
			next = take_tip(stride, fast, packets);
		} else {
			next = fast->returns[(fast->top - 1) % RETURNS];
			if (!next || value != TW_ITEM_TAKEN)
				return false;
			fast->returns[--fast->top % RETURNS] = NULL;
			take_item(stride);
		}
		trail->returns++;
		branch_to(stride, next, any, TW_BRANCH_RETURN, 0);
	} else if (kind == TW_BLOCK_CALL && --trail->direct_budget >= 0) {
		stride->instructions += block->count;
		push_return(fast, block);
		trail->calls++;
		branch_to(stride, block->next[1], any, TW_BRANCH_CALL, 0);
	} else if (kind == TW_BLOCK_JUMP && --trail->direct_budget >= 0) {
		stride->instructions += block->count;
		branch_to(stride, block->next[1], all || (any && block->leaves[1]), TW_BRANCH_JUMP,
			  0);
	} else if (kind == TW_BLOCK_INDIRECT_JUMP && value == TW_ITEM_TIP) {
		branch_to(stride, take_tip(stride, fast, packets), any, TW_BRANCH_JUMP,
			  TW_BRANCH_INDIRECT);
	} else if (kind == TW_BLOCK_INDIRECT_CALL && value == TW_ITEM_TIP) {
		push_return(fast, block);
		trail->calls++;
		branch_to(stride, take_tip(stride, fast, packets), any, TW_BRANCH_CALL,
			  TW_BRANCH_INDIRECT);
	} else if (kind <= TW_BLOCK_CONDITIONAL_OUT && value != TW_ITEM_TIP) {
		take_item(stride);
		branch_to(stride, block->next[value], all || (any && block->leaves[value]),
			  TW_BRANCH_NOT_TAKEN - value, 0);
	} else {
		return false;
	}
	return true;
}

// Takes blocks until the next item is no branch's, or a block needs `step`.
INLINE struct tw_block *sprint(struct tw_fast *fast, struct tw_trail *trail, struct tw_block *block,
			       enum tw_detail detail)
{
	struct tw_branch_buffer *buffer = trail->buffer;
	struct stride stride = {
		block,       trail->scan->items.items, trail->counts,
		trail->item, trail->instructions,      buffer->branches.items + buffer->branches.len
	};
	const struct tw_branch *full = buffer->branches.items + buffer->branches.cap;
	int64_t budget = trail->direct_budget;
	for (;;) {
		unsigned kind = tw_block_kind(stride.block),
			 value = TW_ITEM_VALUE(stride.items[stride.at]);
		// Most blocks end in a conditional that nobody asked to see.
		while (detail != TW_DETAIL_BRANCHES &&
		       (kind | value >> 1) == TW_BLOCK_CONDITIONAL) {
			take_item(&stride);
			stride.block = stride.block->next[value];
			// Blocks lie in the order in which they first ran.
			__builtin_prefetch(stride.block + 3);
			kind = tw_block_kind(stride.block);
			value = TW_ITEM_VALUE(stride.items[stride.at]);
		}
		if (value == TW_ITEM_EVENT || (detail != TW_DETAIL_TOTALS && stride.out == full) ||
		    !take_branch(&stride, fast, trail, kind, value, detail))
			break;
	}
	// Each branch took an item, or else some of the budget.
	trail->branches += (stride.at - trail->item) + (budget - trail->direct_budget);
	trail->item = stride.at;
	trail->instructions = stride.instructions;
	buffer->branches.len = stride.out - buffer->branches.items;
	return stride.block;
}

// The loop is compiled once for each detail, apart from its caller so that it has all the
// registers.
static __attribute__((noinline)) struct tw_block *
sprint_in_detail(struct tw_fast *fast, struct tw_trail *trail, struct tw_block *block)
{
	if (trail->detail == TW_DETAIL_TOTALS)
		return sprint(fast, trail, block, TW_DETAIL_TOTALS);
	if (trail->detail == TW_DETAIL_CALLS)
		return sprint(fast, trail, block, TW_DETAIL_CALLS);
	return sprint(fast, trail, block, TW_DETAIL_BRANCHES);
}

// Moves the trail to the awaited address, if an instruction of the block starts there.
static bool reach_inside(struct tw_trail *trail, const struct tw_block *block, uint64_t address)
{
	if (address - block->start > block->last)
		return false;
	size_t len, at = 0, count = 0;
	const uint8_t *code = tw_code_at(trail->view, block->start, &len);
	struct tw_instruction instruction;
	for (; block->start + at < address; at += instruction.len, count++)
		if (!tw_instruction_decode(code + at, len - at, 0, trail->bits, &instruction))
			return false;
	if (block->start + at != address)
		return false;
	trail->instructions += count;
	trail->ip = address;
	return true;
}

// Takes a block that needs no item. The next item is an event, or `sprint` would have taken it.
static struct tw_block *pass_direct(struct tw_fast *fast, struct tw_trail *trail,
				    const struct tw_block *block)
{
	bool is_call = block->kind == TW_BLOCK_CALL;
	if (--trail->direct_budget < 0)
		return NULL;
	if (is_call)
		push_return(fast, block);
	trail->instructions += block->count;
	tw_trail_add(trail, is_call ? TW_BRANCH_CALL : TW_BRANCH_JUMP, block->start + block->last,
		     block->next[1]->start, block->len, 0);
	return block->next[1];
}

static struct tw_block *look_up(struct tw_fast *fast, struct tw_trail *trail, enum tw_halt *halt)
{
	struct tw_block *block = block_at(fast, trail->ip);
	size_t len;
	if (block != &fast->target)
		return block;
	if (!tw_code_at(trail->view, trail->ip, &len)) {
		*halt = TW_HALT_NO_CODE;
		return NULL;
	}
	block = tw_blocks_find(fast->blocks, trail->view, trail->bits, trail->ip);
	trail->buffer->failed |= !block;
	return *cache_slot(fast, trail->ip) = block;
}

// At a VMLAUNCH or VMRESUME, erratum SKD022 may make a FUP mean that it ran.
static bool enters_guest(const struct tw_trail *trail)
{
	size_t len;
	const uint8_t *code = tw_code_at(trail->view, trail->ip, &len);
	return code && len >= 3 && code[0] == 0x0f && code[1] == 0x01 && (code[2] | 1) == 0xc3;
}

// Takes what stopped `sprint` at a block. Returns the block to go on with, or null and why not.
static struct tw_block *step(struct tw_fast *fast, struct tw_trail *trail, struct tw_block *block,
			     enum tw_halt *halt)
{
	const struct tw_packet *packet = tw_trail_packet(trail);
	unsigned kind = tw_block_kind(block), value = tw_trail_value(trail);
	bool awaited = tw_trail_awaits_address(trail);
	if (awaited && packet->ip == trail->ip) {
		if (enters_guest(trail))
			return NULL;
		tw_trail_reach(trail);
		return block;
	}
	if (kind == TW_BLOCK_UNDECODED || kind == TW_BLOCK_ELSEWHERE)
		return look_up(fast, trail, halt);
	if (awaited && reach_inside(trail, block, packet->ip))
		return block_at(fast, trail->ip);

	switch (kind) {
	case TW_BLOCK_PLAIN:
		trail->instructions += block->count;
		return block->next[0];
	case TW_BLOCK_CALL:
	case TW_BLOCK_JUMP:
		return packet->kind == TW_PACKET_FILTERED ? NULL : pass_direct(fast, trail, block);
	case TW_BLOCK_SYSCALL:
		if (packet->kind != TW_PACKET_LEAVE)
			return NULL;
		trail->instructions += block->count;
		trail->ip = block->start + block->last;
		tw_trail_leave(trail, block->len);
		return block;
	case TW_BLOCK_INDIRECT_CALL:
	case TW_BLOCK_INDIRECT_JUMP:
		return value == TW_ITEM_TIP || tw_scan_undefer(trail->scan, trail->item) ? block
											 : NULL;
	case TW_BLOCK_RETURN:
		if (value == TW_ITEM_TAKEN && !fast->returns[(fast->top - 1) % RETURNS]) {
			trail->instructions += block->count - 1;
			trail->ip = block->start + block->last;
			*halt = TW_HALT_NO_CALLER;
			return NULL;
		}
		return value == TW_ITEM_TAKEN || value == TW_ITEM_TIP ? block : NULL;
	case TW_BLOCK_CONDITIONAL:
	case TW_BLOCK_CONDITIONAL_OUT:
		return value <= TW_ITEM_TAKEN ? block : NULL;
	default:
		return NULL;
	}
}

enum tw_halt tw_fast_run(struct tw_fast *fast, struct tw_blocks *blocks, struct tw_trail *trail)
{
	if (trail->scan->changes_mode)
		return TW_HALT_MISMATCH;
	if (fast->blocks != blocks)
		fast->view = NULL;
	fast->blocks = blocks;
	fast->packets = trail->scan->packets.items;
	memset(fast->returns, 0, sizeof(fast->returns));
	adopt_view(fast, trail);

	enum tw_halt halt = TW_HALT_MISMATCH;
	struct tw_block *block = block_at(fast, trail->ip);
	while (block && tw_trail_grow(trail)) {
		if (trail->running) {
			block = sprint_in_detail(fast, trail, block);
			trail->ip = block->start;
		}
		uint32_t item = trail->item;
		if (!tw_trail_proceed(trail))
			return TW_HALT_PACKET;
		if (trail->item == item) {
			block = step(fast, trail, block, &halt);
		} else {
			adopt_view(fast, trail);
			block = block_at(fast, trail->ip);
		}
	}
	return halt;
}
