#include "collector/sources/probe/plan/unused.h"

#include "base/cleanup.h"

// `groups` is a union-find forest over the indexes of the plan's instructions.
static size_t group_of(size_t *groups, size_t index)
{
	while (groups[index] != index)
		index = groups[index] = groups[groups[index]];
	return index;
}

static void join(size_t *groups, size_t first, size_t second)
{
	size_t root = group_of(groups, first);
	groups[root] = group_of(groups, second);
}

// Joins an instruction with those nearby that overlap some bytes.
static void join_overlapped(const tw_ops *ops, size_t *groups, size_t index, uint64_t start,
			    unsigned len)
{
	size_t i = index;
	while (i && ops->items[i].address > start)
		i--;
	for (; i < ops->len && ops->items[i].address < start + len; i++)
		if (ops->items[i].address + ops->items[i].len > start)
			join(groups, index, i);
}

static void join_dependents(const struct tw_plan *plan, size_t *groups, size_t index)
{
	const struct tw_op *op = &plan->ops.items[index];
	join_overlapped(&plan->ops, groups, index, op->address, op->jump_len);
	if (op->jump_len == TW_SHORT_JUMP_BYTES)
		join_overlapped(&plan->ops, groups, index, op->address + op->island, TW_JUMP_BYTES);
	const struct tw_op *next = op->moved && tw_op_falls_through(op)
					   ? tw_plan_moved(plan, op->address + op->len)
					   : NULL;
	const struct tw_op *target =
		op->target_index != TW_NO_OP ? tw_plan_moved(plan, op->target) : NULL;
	if (next)
		join(groups, index, next - plan->ops.items);
	if (target)
		join(groups, index, target - plan->ops.items);
}

static bool is_live(const struct tw_plan *plan, uint32_t site)
{
	return site && !tw_plan_site_dropped(plan, site);
}

bool tw_plan_mark_unused(struct tw_plan *plan, tw_op_filter *is_pinned, void *context)
{
	size_t count = plan->ops.len;
	tw_cleanup(tw_free) size_t *groups = calloc(count + 1, sizeof(*groups));
	tw_cleanup(tw_free) bool *needed = calloc(count + 1, sizeof(*needed));
	if (!groups || !needed)
		return false;
	for (size_t i = 0; i < count; i++)
		groups[i] = i;
	for (size_t i = 0; i < count; i++)
		join_dependents(plan, groups, i);
	for (size_t i = 0; i < count; i++) {
		const struct tw_op *op = &plan->ops.items[i];
		if (!op->unused && (is_live(plan, op->on_arrival) || is_live(plan, op->on_exit) ||
				    is_live(plan, op->on_call) || is_pinned(context, op)))
			needed[group_of(groups, i)] = true;
	}
	for (size_t i = 0; i < count; i++)
		plan->ops.items[i].unused = !needed[group_of(groups, i)];
	return true;
}
