/* call_sites.h: the probes around library calls, which go in the caller.
 *
 * A call through the PLT or the GOT gets one probe at the call and one at its return address. So
 * the library is not patched, and the whole call is timed. A function that tail-calls a library
 * never sees that return, so the probe goes after each call of that function instead. */
#pragma once

#include "base/map.h"
#include "collector/sources/probe/plan/filter.h"
#include "collector/sources/probe/plan/plan.h"

struct tw_call_sites {
	struct tw_plan *plan;
	struct tw_map imports; // from a GOT slot or a PLT entry to a function number
	struct tw_map returns; // from a function's address to the site that follows calls of it
};

// Adds the selected imports to the plan's functions.
bool tw_call_sites_find_imports(struct tw_probe_filter *filter, const struct tw_module *module,
				struct tw_call_sites *sites);
// The number of the import with this GOT slot or PLT entry. It is 0 if there is none, or if only
// start-up code calls it.
uint32_t tw_call_sites_import(const struct tw_call_sites *sites, uint64_t address);
// Says of that import, if any, that it may be called where there is no probe.
void tw_call_sites_mark_missed(const struct tw_call_sites *sites, uint64_t address,
			       enum tw_skip why);
// Adds to `returns` the functions that may tail-call one of those imports.
bool tw_call_sites_find_returns(struct tw_call_sites *sites,
				const struct tw_references *references);

// Sets the probes around such calls. False if `ops` has none.
bool tw_call_sites_probe(const struct tw_call_sites *sites, tw_ops *ops);
// Removes the probe at a return address. False if `index` has none.
bool tw_call_sites_drop_return(tw_ops *ops, uint32_t index);
