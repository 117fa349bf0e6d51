/* folding.h: a cursor that merges the repeated calls of a call list into rows, for a short tree.
 *
 * Invariant: every call is in exactly one row, and rows come parents first. Calls are buffered in
 * a window of fixed size, so a very long run gives several rows. */
#pragma once

#include "analysis/profile/call_list.h"
#include "analysis/profile/call_tree.h"
#include "analysis/profile/loops.h"
#include "decoder/events/detail.h"

// One call, or all the calls in a run (see loops.h) that have the same call path.
struct tw_folded_row {
	const struct tw_track *track;
	const struct tw_span *first, *slowest;
	uint32_t level;
	uint32_t any_flags, all_flags;
	uint64_t calls, instructions; // `calls` counts a call that a gap has cut in two only once
	uint64_t whole;               // the calls that are not cut
	tw_time total, total_min, total_max;
	tw_time whole_time, mean; // of the whole calls
	bool partial;             // its run has a gap or is cut, so it may have more calls
	bool has_outlier;         // the slowest call took several times the mean
	bool interleaved;         // its calls alternate with those of neighbouring rows
	struct tw_event_counts events;
	struct tw_wait wait;                // as far as all its calls agree
	uint32_t first_child, next_sibling; // private: rows of the same run; 0: none
};

// Set the first two fields, and zero the rest.
struct tw_folding {
	struct tw_call_list *list; // open
	bool fold;                 // otherwise each call is a row. The list must be by start

	const struct tw_listed_call *lookahead; // read, but not yet in the window
	const struct tw_track *track;           // of the window
	TW_VEC(struct tw_loop_item) window;
	uint32_t next_item;
	struct tw_event_finder finder;
	struct tw_folded_row single; // for a call that is in no run
	struct tw_call_tree run;
	TW_VEC(struct tw_folded_row) rows; // one for each path of `run`
	bool run_is_partial;
	uint32_t next_row; // 0: the run is finished
};

// Null at the end, or after a failure, which sets the list's `failed`. The row is valid until the
// next one is read.
const struct tw_folded_row *tw_folding_next(struct tw_folding *folding);
void tw_folding_free(struct tw_folding *folding);
