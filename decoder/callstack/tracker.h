/* tracker.h: reconstructs a thread's call stack from its branches, and so drives a span builder. */
#pragma once

#include "decoder/callstack/inlines.h"
#include "decoder/callstack/kernel_entry.h"
#include "decoder/callstack/stubs.h"

struct tw_call_tracker {
	struct tw_call_stack stack;
	struct tw_kernel_entry kernel;
	struct tw_inlines inlines;
	struct tw_stub_visit stub;
	const struct tw_branch *next, *end; // what is left of the batch
	struct tw_branch last;              // of the batch before
	TW_VEC(struct tw_branch) held;      // the end of a batch, if that needs the next to be read
	bool is_holding;
	uint64_t address; // where the last event led
	bool by_return;   // that event was a return
};

// With `inlined` it needs every branch; else those of TW_DETAIL_CALLS will do. It shares the
// matcher and the cache with its surveys. All of these fail through the builder.
void tw_tracker_init(struct tw_call_tracker *tracker, const struct tw_track_list *tracks,
		     struct tw_gap_matcher *matcher, struct tw_code_cache *cache, bool inlined,
		     struct tw_builder *builder);
void tw_tracker_free(struct tw_call_tracker *tracker);

// If the track has gaps, the matcher must have its verdicts before the first is reached.
// `is_region` says that the track is one call of its first function.
void tw_tracker_begin(struct tw_call_tracker *tracker, const struct tw_thread *thread,
		      bool is_region);
void tw_tracker_load(struct tw_call_tracker *tracker, const struct tw_branch_batch *batch);
// Follows the loaded batch while tw_builder_wants_more. True if it needs the next batch.
bool tw_tracker_run(struct tw_call_tracker *tracker);
// For a survey: if the last event returned from the bottom frame, adds the caller that it showed.
void tw_tracker_note_last_return(struct tw_call_tracker *tracker);
// `last` is the time at which the track ends.
void tw_tracker_end(struct tw_call_tracker *tracker, tw_time last);
