/* loops.c: finds the runs of repeated calls in a stretch of timeline. */
#include "analysis/profile/loops.h"

// A function that comes again within this many calls is taken to be in the same loop.
#define LONGEST_TURN 16
// Straight code calls some functions twice too, so taking turns needs this many calls a function.
#define LEAST_TURNS 4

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

// The next call of the same function within `reach` siblings, or 0.
static uint32_t next_turn(const struct tw_loop_item *items, uint32_t from, unsigned reach)
{
	uint32_t at = items[from].sibling;
	for (; at && reach--; at = items[at].sibling)
		if (items[at].span.function == items[from].span.function)
			return at;
	return 0;
}

struct run {
	uint32_t last, calls, functions;
};

// The shortest run from `first` in which no function has a turn left outside.
static struct run close_run(const struct tw_loop_item *items, uint32_t first, unsigned reach)
{
	struct run run = { .last = first };
	for (uint32_t at = first;; at = items[at].sibling) {
		uint32_t again = next_turn(items, at, reach);
		run.last = TW_MAX(run.last, again);
		run.calls++;
		run.functions += !again;
		if (at == run.last)
			return run;
	}
}

// Plans the siblings from `first` to the end of its run. A call that is in no run ends at itself.
static void plan(struct tw_loop_item *items, uint32_t first)
{
	struct run turns = close_run(items, first, LONGEST_TURN);
	if (turns.calls >= LEAST_TURNS * turns.functions) {
		items[first].run_end = items[turns.last].after;
		return;
	}
	for (uint32_t at = first;; at = items[at].sibling) {
		struct run same = close_run(items, at, 1);
		items[at].run_end = same.calls > 1 ? items[same.last].after : at + 1;
		at = same.last;
		if (at >= turns.last)
			return;
	}
}

void tw_loops_find(struct tw_loop_item *items, uint32_t count)
{
	link_siblings(items, count);
	for (uint32_t at = 0; at < count; at = items[at].run_end)
		if (!items[at].run_end)
			plan(items, at);
}
