/* listing.h: plays branches that are listed as text, which need come from no recording.
 *
 * Each line is `CYCLE KIND FROM TO LENGTH`, with hexadecimal addresses. A kind is call, jump,
 * indirect-call, indirect-jump, return, taken, not-taken, far or interrupt; or else `on` or `off`,
 * for a write to the MSR that enables tracing. */
#pragma once

#include "tests/encoder/sim.h"

// Writes the packets to `output`. The trace starts at the first line, and cycle 0 is `first_tsc`.
bool tw_play_listing(const char *path, const struct tw_sim_options *options, const char *output,
		     struct tw_error *err);
