/* filter.h: which functions get probes, by the options.
 *
 * A GLOB of --only and --except is NAME, NAME@FILE, or a FILE that has ".so" in it. */
#pragma once

#include "collector/session/options.h"
#include "collector/session/process.h"

#define TW_ZONE_BEGIN "tickwise_zone_begin_"
#define TW_ZONE_END "tickwise_zone_end_"

struct tw_probe_filter {
	const struct tw_record_options *options;
	bool records;    // else only the latency trigger's function is wanted
	bool *only_used; // for each glob of --only
};

enum tw_interest { TW_IGNORED, TW_PROBED, TW_WATCHED };

enum tw_interest tw_probe_filter_symbol(struct tw_probe_filter *filter,
					const struct tw_module *module, uint32_t symbol);
// Whether the module's calls of a function in another file get probes. The name is demangled.
bool tw_probe_filter_import(struct tw_probe_filter *filter, const struct tw_module *module,
			    const char *name);

// Equal for options that choose alike.
uint64_t tw_probe_filter_hash(const struct tw_probe_filter *filter);

// The zone that a symbol is a marker of, or null.
const char *tw_zone_of(const char *symbol_name, bool *begins);
