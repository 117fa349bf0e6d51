/* flow.h: reconstructs the execution flow of a PT recording, as a cursor over timed branches.
 *
 * Chunks of trace are decoded in parallel and returned in order, so the result depends on neither
 * the engine nor the number of jobs. */
#pragma once

#include "decoder/pt/join.h"

struct tw_flow;

// Finds the tracks, which is quick for a per-thread recording. The recording must outlive the flow.
bool tw_flow_open(const struct tw_recording *recording, const struct tw_decode_options *options,
		  struct tw_flow **out, struct tw_error *err);
void tw_flow_close(struct tw_flow **flow);
const struct tw_track_list *tw_flow_tracks(const struct tw_flow *flow);

// Used like every cursor of the decoder: see decoder/timeline/spans.h.
struct tw_flow_cursor {
	const struct tw_track *track;
	struct tw_totals totals; // of the track, at least up to the end of the last batch
	bool failed;
	struct tw_flow_position *position;
};

// Each range is one track of the cursor. One that skips chunks begins with a resume too.
struct tw_flow_cursor tw_flow_cursor_open(struct tw_flow *flow, const struct tw_time_range *ranges,
					  size_t count, enum tw_detail detail,
					  struct tw_error *err);
bool tw_flow_next_track(struct tw_flow_cursor *cursor);
const struct tw_branch_batch *tw_flow_next(struct tw_flow_cursor *cursor);
void tw_flow_cursor_close(struct tw_flow_cursor *cursor);

// The batches of one chunk of trace, with the memory that they point into.
struct tw_flow_chunk {
	tw_branch_batches batches;
	tw_branches decoded, inserted;
};

// In place of tw_flow_next: gives the track's next chunk, which lasts as long as the caller wants.
// The cursor takes over the memory that `chunk` had, which may be none. False at the track's end.
bool tw_flow_next_chunk(struct tw_flow_cursor *cursor, struct tw_flow_chunk *chunk);
void tw_flow_chunk_free(struct tw_flow_chunk *chunk);
// A second cursor, over the chunks that an open one has yet to give of its track.
struct tw_flow_cursor tw_flow_cursor_fork(const struct tw_flow_cursor *cursor);
