/* layout.c: see layout.h.
 *
 * The set of moved instructions only grows. A door without room for a long jump gets it by moving
 * its neighbours, or vanishes when all that leads to it moves too. Failing that, it becomes a short
 * jump to an "island": a long jump in bytes that are free nearby. A call moves only as a last
 * resort, since its stand-in upsets the CPU's prediction of returns. */
#include "collector/sources/probe/plan/layout.h"

#include "base/cleanup.h"
#include "collector/sources/probe/codegen/emit.h"

#include <string.h>

enum {
	LONGEST_MOVED_LOOP = 48, // instructions
	MAX_ROUNDS = 64,
	// What a short jump reaches, from its own address.
	REACH_BACK = 126,
	REACH_ON = 129,
};

struct layout {
	struct tw_op *ops;
	size_t count;
	bool may_move_calls;
	bool grew;
	bool *vacant; // for each byte
	size_t size;
};

static bool can_move(const struct tw_op *op)
{
	return !op->fixed && !tw_op_is_call(op);
}

static void move_one(struct layout *layout, struct tw_op *op)
{
	layout->grew |= !op->moved && !op->dead;
	op->moved = !op->dead;
}

// A small loop moves whole, as it would run slower if each turn went in and out of a stub.
static void move(struct layout *layout, size_t index)
{
	struct tw_op *ops = layout->ops;
	size_t head = ops[index].target_index;
	bool is_new_loop = !ops[index].moved && head < index && index - head < LONGEST_MOVED_LOOP;
	move_one(layout, &ops[index]);
	for (size_t i = head; is_new_loop && i < index; i++)
		is_new_loop = can_move(&ops[i]);
	for (size_t i = head; is_new_loop && i < index; i++)
		move_one(layout, &ops[i]);
}

static bool is_fallen_into(const struct layout *layout, size_t index)
{
	return index && tw_op_falls_through(&layout->ops[index - 1]) &&
	       !layout->ops[index - 1].moved;
}

static bool is_branched_to(const struct layout *layout, size_t index)
{
	const struct tw_op *ops = layout->ops;
	for (uint32_t i = ops[index].first_source; i != TW_NO_OP; i = ops[i].next_source)
		if (!ops[i].moved)
			return true;
	return false;
}

static bool needs_door(const struct layout *layout, size_t index)
{
	const struct tw_op *op = &layout->ops[index];
	return op->moved &&
	       (op->pinned || is_fallen_into(layout, index) || is_branched_to(layout, index));
}

// The bytes that a door may cover, and the index of the instruction that ends them.
static unsigned room_at(const struct layout *layout, size_t index, size_t *end)
{
	unsigned room = layout->ops[index].len;
	for (*end = index + 1; *end < layout->count && room < TW_JUMP_BYTES; ++*end) {
		const struct tw_op *op = &layout->ops[*end];
		if (!op->dead && (!op->moved || needs_door(layout, *end)))
			break;
		room += op->len;
	}
	return room;
}

static void move_sources(struct layout *layout, size_t index)
{
	const struct tw_op *ops = layout->ops;
	for (uint32_t i = ops[index].first_source; i != TW_NO_OP; i = ops[i].next_source)
		if (can_move(&ops[i]))
			move(layout, i);
}

// Moves all that leads to an instruction, if that rids it of its door.
static bool close_door(struct layout *layout, size_t index)
{
	bool fallen_into = is_fallen_into(layout, index);
	if (layout->ops[index].pinned || (fallen_into && !can_move(&layout->ops[index - 1])))
		return false;
	if (fallen_into)
		move(layout, index - 1);
	move_sources(layout, index);
	return true;
}

// Tries the cheapest way first. False if there is none.
static bool widen(struct layout *layout, size_t index, size_t end)
{
	const struct tw_op *next = end < layout->count ? &layout->ops[end] : NULL;
	bool can_extend = next && !next->moved && !next->pinned && can_move(next);
	if (can_extend && !is_branched_to(layout, end) &&
	    tw_op_falls_through(&layout->ops[end - 1])) {
		move(layout, end);
		return true;
	}
	if (!is_branched_to(layout, index) && close_door(layout, index))
		return true;
	if (can_extend) {
		move(layout, end);
		return true;
	}
	return (next && next->moved && close_door(layout, end)) || close_door(layout, index);
}

static void widen_doors(struct layout *layout)
{
	do {
		layout->grew = false;
		for (size_t i = 0, end; i < layout->count; i++)
			while (needs_door(layout, i) && room_at(layout, i, &end) < TW_JUMP_BYTES &&
			       widen(layout, i, end))
				i -= i && layout->ops[i - 1].moved; // the door may have moved there
	} while (layout->grew);
}

static void place_doors(struct layout *layout)
{
	uint64_t start = layout->ops[0].address;
	for (const struct tw_op *op = layout->ops; op < layout->ops + layout->count; op++)
		memset(layout->vacant + (op->address - start), op->moved || op->dead, op->len);
	for (size_t i = 0, end; i < layout->count; i++) {
		struct tw_op *op = &layout->ops[i];
		unsigned room = needs_door(layout, i) ? room_at(layout, i, &end) : 0;
		op->door =
			room >= TW_JUMP_BYTES ? TW_JUMP_BYTES : TW_MIN(room, TW_SHORT_JUMP_BYTES);
		memset(layout->vacant + (op->address - start), false, op->door);
	}
}

static bool place_island(struct layout *layout, struct tw_op *op)
{
	size_t door = op->address - layout->ops[0].address, run = 0;
	size_t until = TW_MIN(layout->size, door + REACH_ON + TW_JUMP_BYTES);
	for (size_t at = door - TW_MIN(door, REACH_BACK); at < until; at++) {
		run = layout->vacant[at] ? run + 1 : 0;
		if (run == TW_JUMP_BYTES) {
			memset(layout->vacant + at + 1 - run, false, run);
			op->island = (int16_t)(at + 1 - run - door);
			return true;
		}
	}
	return false;
}

// The end of a straight run from `first` that, once moved, has room for its door and an island.
static size_t run_for_island(const struct layout *layout, size_t first)
{
	unsigned bytes = 0;
	bool is_new = false;
	for (size_t i = first; i < layout->count; i++) {
		const struct tw_op *op = &layout->ops[i];
		if (!can_move(op) || (i == first && op->dead) ||
		    (i > first && (op->pinned || is_branched_to(layout, i))))
			return 0;
		is_new |= !op->moved && !op->dead;
		bytes += op->len;
		if (bytes >= 2 * TW_JUMP_BYTES && is_new)
			return i + 1;
		if (bytes >= REACH_ON)
			break;
	}
	return 0;
}

// Moves the nearest instructions that would leave room for an island.
static bool clear_ground(struct layout *layout, size_t index)
{
	uint64_t door = layout->ops[index].address;
	for (size_t distance = 0; distance < REACH_BACK; distance++)
		for (int side = -1; side <= 1; side += 2) {
			size_t first = index + side * distance;
			if (first >= layout->count ||
			    layout->ops[first].address - door + REACH_BACK >
				    2 * REACH_BACK - TW_JUMP_BYTES)
				continue;
			size_t end = run_for_island(layout, first);
			for (size_t i = first; i < end; i++)
				move_one(layout, &layout->ops[i]);
			if (end)
				return true;
		}
	return false;
}

static bool move_next_call(struct layout *layout, size_t index)
{
	size_t end;
	room_at(layout, index, &end);
	struct tw_op *call = layout->ops + end;
	if (!layout->may_move_calls || end == layout->count || call->moved || call->fixed ||
	    call->pinned)
		return false;
	move_one(layout, call);
	return true;
}

// Gives the first door that is still without a long jump, having tried to help each.
static uint32_t place_islands(struct layout *layout)
{
	uint32_t stuck = TW_NO_OP;
	for (size_t i = 0; i < layout->count; i++) {
		struct tw_op *op = &layout->ops[i];
		bool is_short = op->door == TW_SHORT_JUMP_BYTES;
		if (!op->door || op->door == TW_JUMP_BYTES ||
		    (is_short && place_island(layout, op)))
			continue;
		stuck = TW_MIN(stuck, i);
		if (!is_short || !clear_ground(layout, i))
			move_next_call(layout, i);
	}
	return stuck;
}

static bool has_probe(const struct tw_op *op)
{
	return op->on_arrival || op->on_leaving || op->on_calling;
}

// Such a call can stay in place and call a stub, which runs its probes and jumps on.
static bool can_redirect_call(const struct tw_op *op)
{
	return tw_op_is_call(op) && !op->fixed && (op->kind == TW_OP_CALL || op->displacement_at);
}

// A long branch needs no door: it gets a new displacement.
static void redirect(struct layout *layout)
{
	for (struct tw_op *op = layout->ops; op < layout->ops + layout->count; op++) {
		bool to_stub = !op->is_short && op->target_index != TW_NO_OP &&
			       layout->ops[op->target_index].moved;
		op->redirected = !op->moved && !op->fixed && (has_probe(op) || to_stub);
	}
}

static uint32_t move_probed(struct layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		layout->ops[i].moved = false;
	for (size_t i = 0; i < layout->count; i++) {
		struct tw_op *op = &layout->ops[i];
		if (!has_probe(op) || can_redirect_call(op))
			continue;
		if (op->fixed || (tw_op_is_call(op) && !layout->may_move_calls))
			return i;
		move(layout, i);
		// A branch within the function must get past this probe.
		if (op->on_arrival)
			move_sources(layout, i);
	}
	return TW_NO_OP;
}

bool tw_layout(tw_ops *ops, bool may_move_calls, uint32_t *stuck, struct tw_error *err)
{
	size_t size = tw_vec_last(ops)->address + tw_vec_last(ops)->len - ops->items[0].address;
	tw_cleanup(tw_free) bool *vacant = malloc(size);
	if (!vacant)
		return tw_fail_memory(err);
	struct layout layout = { ops->items, ops->len, may_move_calls, true, vacant, size };
	*stuck = move_probed(&layout);
	if (*stuck != TW_NO_OP)
		return true;
	for (int round = 0; round < MAX_ROUNDS; round++) {
		widen_doors(&layout);
		place_doors(&layout);
		*stuck = place_islands(&layout);
		if (*stuck == TW_NO_OP || !layout.grew)
			break;
	}
	redirect(&layout);
	return true;
}
