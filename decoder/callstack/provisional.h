/* provisional.h: corrects the calls that a first pass took to be certain before the survey ended.
 *
 * The rest of the survey may show that their functions are ambiguous. The second pass reuses
 * spans that the first has made, so it is given the ids of those that must be marked uncertain. */
#pragma once

#include "decoder/callstack/gap_match.h"

// A call that turns out uncertain if any of what it relies on does.
struct tw_provisional_call {
	uint64_t id;       // of its span
	uint32_t function; // it relies on this not being ambiguous; UINT32_MAX: none
	bool chained;      // it relies on the call before it in the list
	uint64_t other_id; // it relies on this span; 0: none
};

typedef TW_VEC(struct tw_provisional_call) tw_provisional_calls;

// Call this once the survey and all spans have ended. It empties the list.
void tw_provisional_correct(tw_provisional_calls *calls, const struct tw_gap_matcher *matcher,
			    struct tw_builder *builder);
