/* layout.c: the set of moved instructions only grows. Where a five-byte jump does not fit, the
 * neighbouring instructions move too, or all that leads there moves, so that no jump is needed.
 * Failing that, a short jump leads to a branch island: a five-byte jump in free bytes nearby. A
 * call moves only as a last resort, since emulating it upsets the CPU's return prediction. */
#include "collector/sources/probe/plan/layout.h"

#include "base/cleanup.h"

#include <string.h>

enum {
	LONGEST_MOVED_LOOP = 48, // instructions
	MAX_ROUNDS = 64,
	// The range of a short jump, from its own address.
	REACH_BACK = 126,
	REACH_FORWARD = 129,
};

struct stub_layout {
	struct tw_op *ops;
	size_t count;
	bool may_move_calls;
	bool grew;
	bool *is_free; // for each byte
	size_t size;
};

static bool can_move(const struct tw_op *op)
{
	return !op->immovable && !tw_op_is_call(op);
}

static void move_one(struct stub_layout *layout, struct tw_op *op)
{
	layout->grew |= !op->moved && !op->is_padding;
	op->moved = !op->is_padding;
}

// A small loop moves whole, or every iteration would jump into a stub and back.
static void move(struct stub_layout *layout, size_t index)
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

static bool is_fallen_into(const struct stub_layout *layout, size_t index)
{
	return index && tw_op_falls_through(&layout->ops[index - 1]) &&
	       !layout->ops[index - 1].moved;
}

static bool is_branched_to(const struct stub_layout *layout, size_t index)
{
	const struct tw_op *ops = layout->ops;
	for (uint32_t i = ops[index].first_source; i != TW_NO_OP; i = ops[i].next_source)
		if (!ops[i].moved)
			return true;
	return false;
}

static bool needs_jump(const struct stub_layout *layout, size_t index)
{
	const struct tw_op *op = &layout->ops[index];
	return op->moved &&
	       (op->entry_point || is_fallen_into(layout, index) || is_branched_to(layout, index));
}

// The bytes that a patch jump here may cover. `*end` is the first instruction after them.
static unsigned room_at(const struct stub_layout *layout, size_t index, size_t *end)
{
	unsigned room = layout->ops[index].len;
	for (*end = index + 1; *end < layout->count && room < TW_JUMP_BYTES; ++*end) {
		const struct tw_op *op = &layout->ops[*end];
		if (!op->is_padding && (!op->moved || needs_jump(layout, *end)))
			break;
		room += op->len;
	}
	return room;
}

static void move_sources(struct stub_layout *layout, size_t index)
{
	const struct tw_op *ops = layout->ops;
	for (uint32_t i = ops[index].first_source; i != TW_NO_OP; i = ops[i].next_source)
		if (can_move(&ops[i]))
			move(layout, i);
}

// Moves all that leads to an instruction, so that it needs no patch jump. False if impossible.
static bool remove_jump(struct stub_layout *layout, size_t index)
{
	bool fallen_into = is_fallen_into(layout, index);
	if (layout->ops[index].entry_point || (fallen_into && !can_move(&layout->ops[index - 1])))
		return false;
	if (fallen_into)
		move(layout, index - 1);
	move_sources(layout, index);
	return true;
}

// Makes more room for a patch jump, in the cheapest way. False if there is none.
static bool widen(struct stub_layout *layout, size_t index, size_t end)
{
	const struct tw_op *next = end < layout->count ? &layout->ops[end] : NULL;
	bool can_extend = next && !next->moved && !next->entry_point && can_move(next);
	if (can_extend && !is_branched_to(layout, end) &&
	    tw_op_falls_through(&layout->ops[end - 1])) {
		move(layout, end);
		return true;
	}
	if (!is_branched_to(layout, index) && remove_jump(layout, index))
		return true;
	if (can_extend) {
		move(layout, end);
		return true;
	}
	return (next && next->moved && remove_jump(layout, end)) || remove_jump(layout, index);
}

static void widen_jumps(struct stub_layout *layout)
{
	do {
		layout->grew = false;
		for (size_t i = 0, end; i < layout->count; i++)
			while (needs_jump(layout, i) && room_at(layout, i, &end) < TW_JUMP_BYTES &&
			       widen(layout, i, end))
				i -= i && layout->ops[i - 1].moved; // the jump may be there now
	} while (layout->grew);
}

static void place_jumps(struct stub_layout *layout)
{
	uint64_t start = layout->ops[0].address;
	for (const struct tw_op *op = layout->ops; op < layout->ops + layout->count; op++)
		memset(layout->is_free + (op->address - start), op->moved || op->is_padding,
		       op->len);
	for (size_t i = 0, end; i < layout->count; i++) {
		struct tw_op *op = &layout->ops[i];
		unsigned room = needs_jump(layout, i) ? room_at(layout, i, &end) : 0;
		op->jump_len =
			room >= TW_JUMP_BYTES ? TW_JUMP_BYTES : TW_MIN(room, TW_SHORT_JUMP_BYTES);
		memset(layout->is_free + (op->address - start), false, op->jump_len);
	}
}

static bool place_island(struct stub_layout *layout, struct tw_op *op)
{
	size_t jump = op->address - layout->ops[0].address, run = 0;
	size_t until = TW_MIN(layout->size, jump + REACH_FORWARD + TW_JUMP_BYTES);
	for (size_t at = jump - TW_MIN(jump, REACH_BACK); at < until; at++) {
		run = layout->is_free[at] ? run + 1 : 0;
		if (run == TW_JUMP_BYTES) {
			memset(layout->is_free + at + 1 - run, false, run);
			op->island = (int16_t)(at + 1 - run - jump);
			return true;
		}
	}
	return false;
}

// The end of a straight run from `first` that, once moved, has room for a jump and an island; or 0.
static size_t run_for_island(const struct stub_layout *layout, size_t first, bool with_call)
{
	unsigned bytes = 0;
	bool is_new = false;
	for (size_t i = first; i < layout->count; i++) {
		const struct tw_op *op = &layout->ops[i];
		if (!(with_call ? !op->immovable : can_move(op)) ||
		    (i == first && op->is_padding) ||
		    (i > first && (op->entry_point || is_branched_to(layout, i))))
			return 0;
		is_new |= !op->moved && !op->is_padding;
		bytes += op->len;
		if (bytes >= 2 * TW_JUMP_BYTES && is_new)
			return i + 1;
		if (bytes >= REACH_FORWARD)
			break;
	}
	return 0;
}

// Moves the nearest instructions that would leave room for an island.
static bool make_room_for_island(struct stub_layout *layout, size_t index, bool with_call)
{
	uint64_t jump = layout->ops[index].address;
	for (size_t distance = 0; distance < REACH_BACK; distance++)
		for (int side = -1; side <= 1; side += 2) {
			size_t first = index + side * distance;
			if (first >= layout->count ||
			    layout->ops[first].address - jump + REACH_BACK >
				    2 * REACH_BACK - TW_JUMP_BYTES)
				continue;
			size_t end = run_for_island(layout, first, with_call);
			for (size_t i = first; i < end; i++)
				move_one(layout, &layout->ops[i]);
			if (end)
				return true;
		}
	return false;
}

static bool move_next_call(struct stub_layout *layout, size_t index)
{
	size_t end;
	room_at(layout, index, &end);
	struct tw_op *call = layout->ops + end;
	if (!layout->may_move_calls || end == layout->count || call->moved || call->immovable ||
	    call->entry_point)
		return false;
	move_one(layout, call);
	return true;
}

// The probe after a library call can be left out, which costs less than moving another call.
static bool is_optional(const struct tw_op *op)
{
	return (op->on_arrival & (TW_EVENT_KIND_MASK | TW_EVENT_WATCHED)) ==
	       TW_EVENT_LIBRARY_RETURN;
}

// Returns the first instruction whose jump does not fit yet, having made room for another round.
static uint32_t place_islands(struct stub_layout *layout)
{
	uint32_t stuck = TW_NO_OP;
	for (size_t i = 0; i < layout->count; i++) {
		struct tw_op *op = &layout->ops[i];
		bool is_short = op->jump_len == TW_SHORT_JUMP_BYTES;
		if (!op->jump_len || op->jump_len == TW_JUMP_BYTES ||
		    (is_short && place_island(layout, op)))
			continue;
		stuck = TW_MIN(stuck, i);
		if ((is_short && make_room_for_island(layout, i, false)) ||
		    move_next_call(layout, i))
			continue;
		if (is_short && layout->may_move_calls && !is_optional(op))
			make_room_for_island(layout, i, true);
	}
	return stuck;
}

static bool has_probe(const struct tw_op *op)
{
	return op->on_arrival || op->on_exit || op->on_call;
}

// A call with a 32-bit displacement can stay, and call a stub that runs its probes and jumps on.
static bool can_redirect_call(const struct tw_op *op)
{
	return tw_op_is_call(op) && !op->immovable &&
	       (op->kind == TW_OP_CALL || op->displacement_at);
}

// A rel32 branch to a moved instruction needs no patch jump: it gets a new displacement.
static void redirect(struct stub_layout *layout)
{
	for (struct tw_op *op = layout->ops; op < layout->ops + layout->count; op++) {
		bool to_stub = !op->is_short && op->target_index != TW_NO_OP &&
			       layout->ops[op->target_index].moved;
		op->redirected = !op->moved && !op->immovable && (has_probe(op) || to_stub);
	}
}

static uint32_t move_probed(struct stub_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		layout->ops[i].moved = false;
	for (size_t i = 0; i < layout->count; i++) {
		struct tw_op *op = &layout->ops[i];
		if (!has_probe(op) || can_redirect_call(op))
			continue;
		if (op->immovable || (tw_op_is_call(op) && !layout->may_move_calls))
			return i;
		move(layout, i);
		// A branch within the function must skip this probe.
		if (op->on_arrival)
			move_sources(layout, i);
	}
	return TW_NO_OP;
}

bool tw_layout(tw_ops *ops, bool may_move_calls, uint32_t *stuck)
{
	size_t size = tw_vec_last(ops)->address + tw_vec_last(ops)->len - ops->items[0].address;
	tw_cleanup(tw_free) bool *is_free = malloc(size);
	if (!is_free)
		return false;
	struct stub_layout layout = { ops->items, ops->len, may_move_calls, true, is_free, size };
	*stuck = move_probed(&layout);
	if (*stuck != TW_NO_OP)
		return true;
	for (int round = 0; round < MAX_ROUNDS; round++) {
		widen_jumps(&layout);
		place_jumps(&layout);
		*stuck = place_islands(&layout);
		if (*stuck == TW_NO_OP || !layout.grew)
			break;
	}
	redirect(&layout);
	return true;
}
