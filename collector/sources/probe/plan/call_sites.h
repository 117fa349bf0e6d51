/* call_sites.h: the probes that go around a call, in its caller.
 *
 * A call into another file has one at the call and one at its return address. So the library is
 * untouched, and the time is that of the whole call, whatever the library does to get it done. A
 * function that ends by jumping into a library never sees that return, so its callers see to it. */
#pragma once

#include "base/map.h"
#include "collector/sources/probe/plan/plan.h"

struct tw_callers {
	struct tw_plan *plan;
	struct tw_map
		imports; // from a GOT slot, or a PLT entry, to the number of a chosen function
	struct tw_map returns; // from a function's address to the site that follows calls of it
};

// Adds the chosen functions of other files to the plan's.
bool tw_callers_find_imports(struct tw_probe_filter *filter, const struct tw_module *module,
			     struct tw_callers *callers, struct tw_error *err);
// Adds to `returns` the functions that may end by a jump to one of those.
bool tw_callers_find_returns(struct tw_callers *callers, const struct tw_references *references,
			     struct tw_error *err);

// False if there is no such call in `ops`.
bool tw_callers_probe(const struct tw_callers *callers, tw_ops *ops);
// Does without the probe at a return address. False if `index` has none.
bool tw_callers_drop_return(tw_ops *ops, uint32_t index);
