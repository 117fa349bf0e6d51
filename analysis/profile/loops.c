/* loops.c: finds the runs of repeated calls in a list of spans. */
#include "analysis/profile/loops.h"

#include "decoder/functions.h"

// A function that is called again within this many calls is taken to be in the same loop.
#define MAX_LOOP_BODY 16
// Straight-line code also calls some functions twice, so several functions count as a loop only
// if they average this many calls each.
#define MIN_ITERATIONS 4

static void link_siblings(struct tw_loop_item *items, uint32_t count)
{
	for (uint32_t i = count; i--;) {
		uint32_t after = i + 1;
		while (after < count && items[after].span.depth > items[i].span.depth)
			after = items[after].after;
		bool sibling = after < count && items[after].span.depth == items[i].span.depth;
		items[i].after = after;
		items[i].sibling = sibling && !items[after].pinned && !items[i].pinned ? after : 0;
		items[i].run_end = 0;
	}
}

// The next call of the same function within `distance` siblings, or 0.
static uint32_t next_repeat(const struct tw_loop_item *items, uint32_t from, unsigned distance)
{
	uint32_t at = items[from].sibling;
	for (; at && distance--; at = items[at].sibling)
		if (items[at].span.function == items[from].span.function)
			return at;
	return 0;
}

struct sibling_run {
	uint32_t last, calls, functions;
};

// The shortest run from `first` that includes the next repeat of each of its calls.
static struct sibling_run shortest_run(const struct tw_loop_item *items, uint32_t first,
				       unsigned distance)
{
	struct sibling_run run = { .last = first };
	for (uint32_t at = first;; at = items[at].sibling) {
		uint32_t repeat = next_repeat(items, at, distance);
		run.last = TW_MAX(run.last, repeat);
		// A gap falls anywhere, so it is no sign for or against a loop.
		bool is_call = !tw_function_is_gap(items[at].span.function);
		run.calls += is_call;
		run.functions += is_call && !repeat;
		if (at == run.last)
			return run;
	}
}

// Sets `run_end` for the loop that starts at `first`. If those siblings repeat too seldom to be a
// loop, only consecutive calls of one function form runs.
static void mark_runs(struct tw_loop_item *items, uint32_t first)
{
	struct sibling_run loop = shortest_run(items, first, MAX_LOOP_BODY);
	if (loop.calls && loop.calls >= MIN_ITERATIONS * loop.functions) {
		items[first].run_end = items[loop.last].after;
		return;
	}
	for (uint32_t at = first;; at = items[at].sibling) {
		struct sibling_run same = shortest_run(items, at, 1);
		items[at].run_end = same.calls > 1 ? items[same.last].after : at + 1;
		at = same.last;
		if (at >= loop.last)
			return;
	}
}

void tw_loops_find(struct tw_loop_item *items, uint32_t count)
{
	link_siblings(items, count);
	for (uint32_t at = 0; at < count; at = items[at].run_end)
		if (!items[at].run_end)
			mark_runs(items, at);
}
