/* ranges.c: sums the flow by run. */
#include "analysis/code/ranges.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/branches.h"

// A stall is a stretch between two stamps that is both long and slow. The length rules out a few
// mispredicted branches, and the rate a chain of ordinary arithmetic.
enum { STALL_CYCLES = 80, STALL_CYCLES_PER_INSTRUCTION = 4 };

struct counting {
	struct tw_code_ranges *runs;
	struct tw_map known; // from a run's hash, or the next free number, to its index plus one
	struct tw_branch before;
	uint32_t last; // the index plus one of the run that was counted last
};

static bool is_same(const struct tw_code_range *a, const struct tw_code_range *b)
{
	return a->start == b->start && a->to == b->to && a->instructions == b->instructions &&
	       a->kind == b->kind && a->view == b->view;
}

// Gives an index plus one, or 0 when memory runs out.
static uint32_t find_or_add(struct counting *counting, const struct tw_code_range *run)
{
	__auto_type list = &counting->runs->list;
	uint64_t identity[] = { (uintptr_t)run->view, run->start, run->to, run->instructions };
	for (uint64_t key = tw_hash_bytes(identity, sizeof(identity));; key++) {
		uint64_t *index = tw_map_insert(&counting->known, key);
		if (!index)
			return 0;
		if (!*index)
			return tw_vec_push(list, *run) ? (uint32_t)(*index = list->len) : 0;
		if (is_same(&list->items[*index - 1], run))
			return (uint32_t)*index;
	}
}

// Most runs are followed by one of two others, which spares the hash table.
static struct tw_code_range *next_run(struct counting *counting, const struct tw_code_range *run)
{
	__auto_type list = &counting->runs->list;
	uint32_t previous = counting->last;
	for (size_t i = 0; previous && i < 2; i++) {
		counting->last = list->items[previous - 1].successors[i];
		if (counting->last && is_same(&list->items[counting->last - 1], run))
			return &list->items[counting->last - 1];
	}
	counting->last = find_or_add(counting, run);
	if (!counting->last)
		return NULL;
	if (previous) {
		uint32_t *successors = list->items[previous - 1].successors;
		successors[1] = successors[0];
		successors[0] = counting->last;
	}
	return &list->items[counting->last - 1];
}

static void add_execution(struct tw_code_range *run, const struct tw_branch *before,
			  const struct tw_branch *end, double cycles_per_time)
{
	double time = (double)(end->time - before->time);
	double most = (double)(end->time_max - before->time_min);
	run->executions++;
	run->spent.time += time;
	run->spent.time_min += (double)TW_MAX(end->time_min - before->time_max, 0);
	run->spent.time_max += most;
	run->spent.cycles += time * cycles_per_time;
	// Entering and leaving the kernel is slow too, but is not this code's waiting.
	if (most * cycles_per_time >= STALL_CYCLES &&
	    time * cycles_per_time >= (double)run->instructions * STALL_CYCLES_PER_INSTRUCTION &&
	    before->kind <= TW_BRANCH_NOT_TAKEN && end->kind <= TW_BRANCH_NOT_TAKEN) {
		run->stalls++;
		run->spent.stall_time += time;
	}
}

static bool count_batch(void *context, const struct tw_branch_batch *batch, struct tw_error *err)
{
	struct counting *counting = context;
	const struct tw_branch *before = &counting->before;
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
		struct tw_code_range *run = next_run(counting, &wanted);
		if (!run)
			return tw_fail_memory(err);
		add_execution(run, before, end, batch->cycles_per_ns / TW_TIME_SCALE);
		counting->runs->instructions += end->instructions;
	}
	return true;
}

bool tw_code_ranges_count(struct tw_timeline *timeline, const struct tw_filter *filter,
			  struct tw_code_ranges *out, struct tw_error *err)
{
	struct counting counting = { .runs = out };
	struct tw_flow_sink sink = { .context = &counting, .branches = count_batch };
	bool ok = tw_branch_walk_after(timeline, filter, &sink, &counting.before, err);
	tw_map_free(&counting.known);
	return ok;
}

void tw_code_ranges_free(struct tw_code_ranges *runs)
{
	tw_vec_free(&runs->list);
}

void tw_code_cost_add(struct tw_code_cost *sum, const struct tw_code_cost *run, double part)
{
	sum->time += run->time * part;
	sum->time_min += part < 1 ? 0 : run->time_min;
	sum->time_max += run->time_max;
	sum->cycles += run->cycles * part;
	sum->stall_time += run->stall_time * part;
}

struct tw_range_cursor tw_range_begin(const struct tw_code_range *run)
{
	struct tw_location start = tw_view_locate(run->view, run->start);
	return (struct tw_range_cursor){ .image = start.image,
					 .address = start.address,
					 .left = start.image ? run->instructions : 0 };
}

bool tw_range_next(struct tw_range_cursor *steps)
{
	if (steps->left == 0)
		return false;
	steps->left--;
	steps->address += steps->insn.len;
	return tw_image_instruction(steps->image, steps->address, &steps->insn);
}
