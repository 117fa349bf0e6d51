/* filter.h: selects the functions that get probes, by --only, --except and the triggers.
 *
 * A GLOB is NAME, NAME@FILE, or a FILE that contains ".so". */
#pragma once

#include "collector/ptrace/process.h"
#include "collector/session/options.h"

struct tw_probe_filter {
	const struct tw_record_options *options;
	bool records;    // false if only the latency trigger needs probes
	bool *only_used; // per glob of --only: it has matched
};

enum tw_probe_selection { TW_IGNORED, TW_PROBED, TW_WATCHED };

enum tw_probe_selection tw_probe_filter_symbol(struct tw_probe_filter *filter,
					       const struct tw_module *module, uint32_t symbol);
// Whether the module's calls of a function in another file get probes. The name is demangled.
bool tw_probe_filter_import(struct tw_probe_filter *filter, const struct tw_module *module,
			    const char *name);

// Equal for options that select the same functions.
uint64_t tw_probe_filter_hash(const struct tw_probe_filter *filter);
