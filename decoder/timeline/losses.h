/* losses.h: what a selection lacks, and so whether its counts and sums are only lower bounds.
 *
 * A span says in its flags how much of it is known. This is the same for whatever is added up from
 * spans or branches. History from before a snapshot is no loss, unless it is the trigger call's. */
#pragma once

#include "decoder/timeline/timeline.h"

// These bear on all figures of a selection. A set of losses, of this kind or the next, is an
// `unsigned`, in which 0 means that nothing is missing.
enum tw_loss {
	TW_LOSS_GAP = 1 << 0,      // the trace has gaps
	TW_LOSS_WRAPPED = 1 << 1,  // a ring buffer wrapped inside a trigger call
	TW_LOSS_CUT_CALL = 1 << 2, // the one selected call goes on beyond the trace
	TW_LOSS_OMITTED = 1 << 3,  // the recorder stopped early, or dropped threads or snapshots
	TW_LOSS_CUT_OFF = 1 << 4,  // the file is truncated, or is still being written
	TW_LOSS_STACKS = 1 << 5,   // a summary had no room for all stacks, and these sums need them
};

// These bear on one function, whose missing calls count as its callers' own time.
enum tw_function_loss {
	TW_LOSS_UNPROBED = 1 << 8,    // it is in a library, and is also called where no probe is
	TW_LOSS_DROPPED = 1 << 9,     // --max-overhead took its probes off
	TW_LOSS_BY_POINTER = 1 << 10, // it is in a library, and may be called through a pointer
};

#define TW_LOSS_OF_FUNCTIONS (TW_LOSS_UNPROBED | TW_LOSS_DROPPED | TW_LOSS_BY_POINTER)

// The losses in what a filter selects, with those of its functions that are worth telling of the
// whole. Call it once a cursor has read that selection.
bool tw_losses_find(struct tw_timeline *timeline, const struct tw_filter *filter, unsigned *out,
		    struct tw_error *err);
// The losses of one function: its own, and those of a selection's that bear on all.
unsigned tw_losses_of_function(struct tw_timeline *timeline, unsigned losses, uint32_t function);
// The same for the calls of FUNC, as a user types it, but not for their callees.
unsigned tw_losses_of_name(struct tw_timeline *timeline, unsigned losses, const char *func);
// Those that bear on the trigger's own timing of FUNC's calls, which needs no trace.
unsigned tw_losses_of_trigger(struct tw_timeline *timeline, const char *func);

// Whether a thread has about filled its ring buffer, so that older history may be gone.
bool tw_track_has_wrapped(const struct tw_timeline *timeline, const struct tw_track *track);
// The same for any selected thread.
bool tw_ring_has_wrapped(const struct tw_timeline *timeline, const struct tw_filter *filter);
// Whether the recorder left this out of what the filter selects.
bool tw_omission_applies(const struct tw_recording *recording, const struct tw_filter *filter,
			 const struct tw_omission *omission);
// How many of the selected threads could not be traced.
size_t tw_untraced_threads(const struct tw_recording *recording, const struct tw_filter *filter);
// The functions that have a loss. Fills in the first `room`, and counts all.
size_t tw_undercounted_functions(struct tw_timeline *timeline, enum tw_function_loss loss,
				 uint32_t *out, size_t room);
