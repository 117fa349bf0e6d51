#include "decoder/range_counter.h"

// A stall is an interval between two timestamps that is both long and slow. The length rules out a
// few mispredicted branches, and the rate a chain of ordinary arithmetic.
enum { STALL_CYCLES = 80, STALL_CYCLES_PER_INSTRUCTION = 4 };

static bool ran_alike(const struct tw_code_range *a, const struct tw_code_range *b)
{
	return a->run_start == b->run_start && a->run_to == b->run_to &&
	       a->instructions == b->instructions && a->kind == b->kind && a->view == b->view;
}

static bool is_same(const struct tw_code_range *a, const struct tw_code_range *b)
{
	return a->start.image == b->start.image && a->start.address == b->start.address &&
	       a->to.image == b->to.image && a->to.address == b->to.address &&
	       a->instructions == b->instructions && a->kind == b->kind;
}

static struct tw_code_address locate(const struct tw_view *view, uint64_t address)
{
	struct tw_location found = tw_view_locate(view, address);
	return (struct tw_code_address){ found.image, found.image ? found.address : address };
}

// These two give an index plus one, or 0 when memory runs out.
static uint32_t find_in_images(struct tw_range_counter *counter, struct tw_code_range range)
{
	__auto_type list = &counter->ranges->list;
	range.start = locate(range.view, range.run_start);
	range.to = locate(range.view, range.run_to);
	uint64_t identity[] = { (uintptr_t)range.start.image, range.start.address, range.to.address,
				range.instructions };
	for (uint64_t key = tw_hash_bytes(identity, sizeof(identity));; key++) {
		uint64_t *index = tw_map_insert(&counter->known, key);
		if (!index)
			return 0;
		if (!*index)
			return tw_vec_push(list, range) ? (uint32_t)(*index = list->len) : 0;
		struct tw_code_range *known = &list->items[*index - 1];
		if (!is_same(known, &range))
			continue;
		known->view = range.view;
		known->run_start = range.run_start;
		known->run_to = range.run_to;
		return (uint32_t)*index;
	}
}

static uint32_t find_or_add(struct tw_range_counter *counter, const struct tw_code_range *range)
{
	// The map mixes its keys well, and a collision costs only a second lookup.
	uint64_t key = (uintptr_t)range->view + range->run_start * 0x9e3779b97f4a7c15 +
		       (range->run_to << 16) + range->instructions;
	uint64_t *index = tw_map_insert(&counter->running, key);
	if (index && (!*index || !ran_alike(&counter->ranges->list.items[*index - 1], range)))
		*index = find_in_images(counter, *range);
	return index ? (uint32_t)*index : 0;
}

// Most ranges are followed by one of two others, which saves a hash lookup.
static struct tw_code_range *next_range(struct tw_range_counter *counter,
					const struct tw_code_range *range)
{
	__auto_type list = &counter->ranges->list;
	uint32_t previous = counter->last;
	for (size_t i = 0; previous && i < 2; i++) {
		counter->last = list->items[previous - 1].successors[i];
		if (counter->last && ran_alike(&list->items[counter->last - 1], range))
			return &list->items[counter->last - 1];
	}
	counter->last = find_or_add(counter, range);
	if (!counter->last)
		return NULL;
	if (previous) {
		uint32_t *successors = list->items[previous - 1].successors;
		successors[1] = successors[0];
		successors[0] = counter->last;
	}
	return &list->items[counter->last - 1];
}

static void add_execution(struct tw_code_range *range, const struct tw_branch *before,
			  const struct tw_branch *end, double cycles_per_time)
{
	double time = (double)(end->time - before->time);
	double most = (double)(end->time_max - before->time_min);
	range->executions++;
	range->cost.time += time;
	range->cost.time_min += (double)TW_MAX(end->time_min - before->time_max, 0);
	range->cost.time_max += most;
	range->cost.cycles += time * cycles_per_time;
	// Entering and leaving the kernel is slow too, but is no stall of this code.
	if (most * cycles_per_time >= STALL_CYCLES &&
	    time * cycles_per_time >= (double)range->instructions * STALL_CYCLES_PER_INSTRUCTION &&
	    before->kind <= TW_BRANCH_NOT_TAKEN && end->kind <= TW_BRANCH_NOT_TAKEN) {
		range->stalls++;
		range->cost.stall_time += time;
	}
}

bool tw_range_counter_add(struct tw_range_counter *counter, const struct tw_branch *before,
			  const struct tw_branch_batch *batch)
{
	for (const struct tw_branch *end = batch->items; end < batch->items + batch->len;
	     before = end++) {
		if (end->instructions == 0)
			continue;
		struct tw_code_range wanted = {
			.view = batch->view,
			.run_start = before->kind < TW_BRANCH_TX_BEGIN ? before->to : before->from,
			.run_to = end->kind == TW_BRANCH_RETURN ? 0 : end->to,
			.instructions = end->instructions,
			.kind = end->kind,
			.flags = end->flags & TW_BRANCH_INDIRECT,
		};
		struct tw_code_range *range = next_range(counter, &wanted);
		if (!range)
			return false;
		add_execution(range, before, end, batch->cycles_per_ns / TW_TIME_SCALE);
		counter->ranges->instructions += end->instructions;
	}
	return true;
}

void tw_range_counter_forget_views(struct tw_range_counter *counter)
{
	tw_map_free(&counter->running);
	tw_vec_each(range, &counter->ranges->list)
		range->view = NULL;
}

void tw_range_counter_free(struct tw_range_counter *counter)
{
	tw_map_free(&counter->running);
	tw_map_free(&counter->known);
}

bool tw_code_ranges_add(struct tw_code_ranges *ranges, const struct tw_code_ranges *more)
{
	tw_vec_each(range, &more->list)
		if (!tw_vec_push(&ranges->list, *range))
			return false;
	ranges->instructions += more->instructions;
	return true;
}

void tw_code_ranges_free(struct tw_code_ranges *ranges)
{
	tw_vec_free(&ranges->list);
}
