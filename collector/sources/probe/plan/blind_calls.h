/* blind_calls.h: probes the library calls of code whose control flow is not understood.
 *
 * No instruction's bounds may change in such code, as anything may jump anywhere. But a branch to a
 * PLT entry or through a GOT slot is five bytes or more, so it can be replaced on its own. Its
 * return gets no probe. */
#pragma once

#include "collector/sources/probe/plan/call_sites.h"

// Replaces the contents of `ops` with those branches, laid out. Marks the imports whose calls it
// cannot be sure of. False when memory runs out.
bool tw_blind_calls_probe(struct tw_call_sites *sites, const struct tw_references *references,
			  const struct tw_symbol *symbol, tw_ops *ops);
