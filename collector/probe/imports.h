/* imports.h: puts probes around an image's calls into other files.
 *
 * They go at the call and at its return address, so the library is untouched, and the time is that
 * of the whole call, whatever the library does to get it done. */
#pragma once

#include "base/map.h"
#include "collector/probe/plan.h"

struct tw_imports {
	struct tw_plan *plan;
	struct tw_map
		numbers; // from a GOT slot, or a PLT entry, to the number of a chosen function
};

// Adds the chosen ones to the plan's functions.
bool tw_imports_find(struct tw_chooser *chooser, const struct tw_module *module,
		     struct tw_imports *imports, struct tw_error *err);
// False if there is no such call in `ops`.
bool tw_imports_probe(const struct tw_imports *imports, tw_ops *ops);
// Does without the probe at a return address. False if `index` has none.
bool tw_imports_drop_return(tw_ops *ops, uint32_t index);
