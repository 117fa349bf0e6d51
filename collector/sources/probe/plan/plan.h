/* plan.h: all the probes of one image, independent of its load address. */
#pragma once

#include "collector/sources/probe/analysis/disassemble.h"

struct tw_planned_function {
	uint64_t address; // 0 for an import: a function of another file
	char *name;       // of an import (mangled) or of a zone; else null
	enum tw_skip skip;
	bool watched;        // it is the latency trigger
	enum tw_skip missed; // of an import: why some calls of it may have no probe
	bool kept;           // a trigger needs it, so it is never dropped
	bool dropped;        // --max-overhead has taken its probes off
};

struct tw_plan {
	struct tw_image *image;
	const char *unpatchable; // why the image gets no probes at all, or null
	uint32_t first;          // the number of its first function
	TW_VEC(struct tw_planned_function) functions;
	TW_VEC(struct tw_symbol) symbols; // the patched ones, by address
	tw_ops ops;                       // the moved and redirected ones, by address
	bool moves_calls;                 // which a shadow stack does not allow
	bool stored;                      // the recording has its table
	bool trigger_jumps_away;          // the latency trigger may tail-call code with no probes
	bool triggers_kept;               // `kept` has been set
	bool has_dropped;
	uint32_t stub_bytes; // the offset in the code block at which the last stub ends
};

// The moved instruction that starts at an address of the image, or null.
static inline const struct tw_op *tw_plan_moved(const struct tw_plan *plan, uint64_t address)
{
	if (!plan->ops.len)
		return NULL;
	const struct tw_op *op = bsearch(&address, plan->ops.items, plan->ops.len, sizeof(*op),
					 tw_compare_addresses);
	return op && op->moved ? op : NULL;
}

static inline uint32_t tw_site(uint32_t function, enum tw_event_kind kind)
{
	return function << TW_EVENT_FUNCTION_SHIFT | kind;
}

static inline struct tw_planned_function *tw_plan_function(const struct tw_plan *plan,
							   uint32_t site)
{
	return &plan->functions.items[(site >> TW_EVENT_FUNCTION_SHIFT) - plan->first];
}

// False for 0, which is no probe.
static inline bool tw_plan_site_dropped(const struct tw_plan *plan, uint32_t site)
{
	return site && tw_plan_function(plan, site)->dropped;
}
