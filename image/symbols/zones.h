/* zones.h: the symbols that the zone macros of tickwise.h leave at each end of a zone. */
#pragma once

#include <string.h>

enum tw_zone_edge { TW_ZONE_BEGINS, TW_ZONE_ENDS };

// The zone of which a symbol marks that edge, or null.
static inline const char *tw_zone_marked(const char *symbol, enum tw_zone_edge edge)
{
	const char *prefix = edge == TW_ZONE_BEGINS ? "tickwise_zone_begin_" : "tickwise_zone_end_";
	return strncmp(symbol, prefix, strlen(prefix)) ? NULL : symbol + strlen(prefix);
}

// The same for either edge.
static inline const char *tw_zone_of(const char *symbol)
{
	return tw_zone_marked(symbol, TW_ZONE_BEGINS) ?: tw_zone_marked(symbol, TW_ZONE_ENDS);
}
