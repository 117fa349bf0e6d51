/* fast.c: follows a trail from block to block.
 *
 * `sprint` takes the common blocks and items, and `step` the rest, one at a time. Whatever neither
 * expects is a mismatch, for which the caller asks libipt. */
#include "decoder/pt/engine.h"
#include "image/instruction.h"

#include <string.h>

enum { RETURNS = 64, CACHE_BITS = 13 };

struct tw_fast {
	struct tw_blocks *blocks;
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

// Takes blocks until the next item is no branch's, or a block needs `step`. It is compiled once for
// each detail.
static inline __attribute__((always_inline)) struct tw_block *
sprint(struct tw_fast *fast, struct tw_trail *trail, struct tw_block *block, enum tw_detail detail)
{
	const struct tw_packet *packets = trail->scan->packets.items;
	const uint32_t *items = trail->scan->items.items;
	uint32_t *counts = trail->counts;
	size_t at = trail->item;
	uint32_t instructions = trail->instructions, calls = 0, returns = 0;
	unsigned top = fast->top;
	int64_t budget = trail->direct_budget;
	struct tw_findings *findings = trail->findings;
	struct tw_branch *out = findings->branches.items + findings->branches.len;
	struct tw_branch *full = findings->branches.items + findings->branches.cap;

	for (;;) {
		unsigned kind = tw_block_kind(block), value = TW_ITEM_VALUE(items[at]);
		// Most blocks end in a conditional that nobody asked to see.
		while (detail != TW_DETAIL_BRANCHES &&
		       (kind | value >> 1) == TW_BLOCK_CONDITIONAL) {
			instructions += block->count;
			counts[at++] = instructions;
			block = block->next[value];
			kind = tw_block_kind(block);
			value = TW_ITEM_VALUE(items[at]);
		}
		if (value == TW_ITEM_EVENT || (detail != TW_DETAIL_TOTALS && out == full))
			break;

		struct tw_block *next;
		unsigned branch_kind, flags = 0;
		bool wanted = true, takes_item = true;
		if (kind == TW_BLOCK_RETURN) {
			if (value == TW_ITEM_TIP) {
				next = NULL;
			} else {
				next = fast->returns[(top - 1) % RETURNS];
				if (!next || value != TW_ITEM_TAKEN)
					break;
				fast->returns[--top % RETURNS] = NULL;
			}
			branch_kind = TW_BRANCH_RETURN;
			returns++;
		} else if (kind == TW_BLOCK_CALL) {
			if (--budget < 0)
				break;
			next = block->next[1];
			// The CPU leaves out a call to the next instruction, which never returns.
			if (next != block->next[0])
				fast->returns[top++ % RETURNS] = block->next[0];
			branch_kind = TW_BRANCH_CALL;
			takes_item = false;
			calls++;
		} else if (kind == TW_BLOCK_JUMP) {
			if (--budget < 0)
				break;
			next = block->next[1];
			branch_kind = TW_BRANCH_JUMP;
			takes_item = false;
			wanted = block->leaves[1];
		} else if (kind <= TW_BLOCK_CONDITIONAL_OUT && value != TW_ITEM_TIP) {
			next = block->next[value];
			branch_kind = TW_BRANCH_NOT_TAKEN - value;
			wanted = block->leaves[value];
		} else if (kind == TW_BLOCK_INDIRECT_CALL && value == TW_ITEM_TIP) {
			next = NULL;
			fast->returns[top++ % RETURNS] = block->next[0];
			branch_kind = TW_BRANCH_CALL;
			flags = TW_BRANCH_INDIRECT;
			calls++;
		} else if (kind == TW_BLOCK_INDIRECT_JUMP && value == TW_ITEM_TIP) {
			next = NULL;
			branch_kind = TW_BRANCH_JUMP;
			flags = TW_BRANCH_INDIRECT;
		} else {
			break;
		}

		instructions += block->count;
		if (!next)
			next = block_at(fast, packets[TW_ITEM_PACKET(items[at])].ip);
		if (takes_item)
			counts[at++] = instructions;
		if (detail == TW_DETAIL_BRANCHES || (detail == TW_DETAIL_CALLS && wanted)) {
			out->from = block->start + block->last;
			out->to = next->start;
			out->time = TW_ITEM_PACKET(items[at - 1]);
			out->instructions = instructions;
			out->kind = branch_kind;
			out->flags = flags;
			out->len = block->len;
			out->gap = TW_GAP_NONE;
			out++;
		}
		block = next;
	}

	trail->branches += (at - trail->item) + (trail->direct_budget - TW_MAX(budget, 0));
	trail->item = at;
	trail->instructions = instructions;
	trail->calls += calls;
	trail->returns += returns;
	trail->direct_budget = budget;
	findings->branches.len = out - findings->branches.items;
	fast->top = top;
	return block;
}

static struct tw_block *sprint_in_detail(struct tw_fast *fast, struct tw_trail *trail,
					 struct tw_block *block)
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
	if (is_call && block->next[0] != block->next[1])
		fast->returns[fast->top++ % RETURNS] = block->next[0];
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
	trail->findings->failed |= !block;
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
