/* plan.h: all the probes of one image, wherever it comes to be loaded. */
#pragma once

#include "collector/sources/probe/analysis/disassemble.h"
#include "collector/sources/probe/plan/filter.h"

struct tw_planned_function {
	uint64_t address; // 0 for one that the image calls in another file
	char *name;       // of such a one, mangled, and of a zone; else null
	enum tw_skip skip;
	bool watched; // it is the latency trigger
};

// A symbol that has patches. These are applied together or not at all.
struct tw_planned_symbol {
	uint64_t address, size;
};

struct tw_plan {
	struct tw_image *image;
	const char *obstacle; // why functions that were chosen have no probes at all
	uint32_t first;       // the number of its first function
	TW_VEC(struct tw_planned_function) functions;
	TW_VEC(struct tw_planned_symbol) symbols; // by address
	tw_ops ops;                               // the moved and redirected ones, by address
	bool stored;                              // the recording has its table
	bool trigger_jumps_away; // the latency trigger can end by a jump to code with no probes
};

// `out` must be freed even if this fails. Calls cannot move in a program with a shadow stack.
bool tw_plan_make(struct tw_probe_filter *filter, const struct tw_module *module, uint32_t first,
		  bool may_move_calls, struct tw_plan *out, struct tw_error *err);
void tw_plan_free(struct tw_plan *plan);

// The moved instruction that starts at an address of the image, or null.
const struct tw_op *tw_plan_moved(const struct tw_plan *plan, uint64_t address);

static inline uint32_t tw_site(uint32_t function, enum tw_event_kind kind)
{
	return function << TW_EVENT_FUNCTION_SHIFT | kind;
}
