#include "analysis/code/ranges.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/branches.h"

// A stall is an interval between two timestamps that is both long and slow. The length rules out a
// few mispredicted branches, and the rate a chain of ordinary arithmetic.
enum { STALL_CYCLES = 80, STALL_CYCLES_PER_INSTRUCTION = 4 };

struct range_counter {
	struct tw_code_ranges *ranges;
	struct tw_map *known; // from a range's hash, or the next free number, to its index plus one
	uint32_t last;        // the index plus one of the range that was counted last
};

static bool is_same(const struct tw_code_range *a, const struct tw_code_range *b)
{
	return a->start == b->start && a->to == b->to && a->instructions == b->instructions &&
	       a->kind == b->kind && a->view == b->view;
}

// Gives an index plus one, or 0 when memory ranges out.
static uint32_t find_or_add(struct range_counter *counter, const struct tw_code_range *range)
{
	__auto_type list = &counter->ranges->list;
	uint64_t identity[] = { (uintptr_t)range->view, range->start, range->to,
				range->instructions };
	for (uint64_t key = tw_hash_bytes(identity, sizeof(identity));; key++) {
		uint64_t *index = tw_map_insert(counter->known, key);
		if (!index)
			return 0;
		if (!*index)
			return tw_vec_push(list, *range) ? (uint32_t)(*index = list->len) : 0;
		if (is_same(&list->items[*index - 1], range))
			return (uint32_t)*index;
	}
}

// Most ranges are followed by one of two others, which saves a hash lookup.
static struct tw_code_range *next_range(struct range_counter *counter,
					const struct tw_code_range *range)
{
	__auto_type list = &counter->ranges->list;
	uint32_t previous = counter->last;
	for (size_t i = 0; previous && i < 2; i++) {
		counter->last = list->items[previous - 1].successors[i];
		if (counter->last && is_same(&list->items[counter->last - 1], range))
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

static bool count_batch(struct range_counter *counter, const struct tw_branch *before,
			const struct tw_branch_batch *batch)
{
	for (const struct tw_branch *end = batch->items; end < batch->items + batch->len;
	     before = end++) {
		if (end->instructions == 0)
			continue;
		struct tw_code_range wanted = {
			.view = batch->view,
			.start = before->kind < TW_BRANCH_TX_BEGIN ? before->to : before->from,
			.to = end->kind == TW_BRANCH_RETURN ? 0 : end->to,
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

bool tw_code_ranges_count(struct tw_timeline *timeline, const struct tw_filter *filter,
			  struct tw_code_ranges *out, struct tw_error *err)
{
	tw_cleanup(tw_map_free) struct tw_map known = { 0 };
	struct range_counter counter = { out, .known = &known };
	tw_cleanup(tw_branches_close) struct tw_branch_cursor branches =
		tw_branches_open(timeline, filter, err);
	while (tw_branches_next_track(&branches))
		for (const struct tw_branch_batch *batch; (batch = tw_branches_next(&branches));)
			if (!count_batch(&counter, &branches.before, batch))
				return tw_fail_memory(err);
	return !branches.failed;
}

void tw_code_ranges_free(struct tw_code_ranges *ranges)
{
	tw_vec_free(&ranges->list);
}

void tw_code_cost_add(struct tw_code_cost *sum, const struct tw_code_cost *range, double part)
{
	sum->time += range->time * part;
	sum->time_min += part < 1 ? 0 : range->time_min;
	sum->time_max += range->time_max;
	sum->cycles += range->cycles * part;
	sum->stall_time += range->stall_time * part;
}

struct tw_range_cursor tw_range_begin(const struct tw_code_range *range)
{
	struct tw_location start = tw_view_locate(range->view, range->start);
	return (struct tw_range_cursor){ .image = start.image,
					 .address = start.address,
					 .left = start.image ? range->instructions : 0 };
}

bool tw_range_next(struct tw_range_cursor *cursor)
{
	if (cursor->left == 0)
		return false;
	cursor->left--;
	cursor->address += cursor->insn.len;
	return tw_image_instruction(cursor->image, cursor->address, &cursor->insn);
}
