/* timeline.h: a recording of any source, opened for decoding, and the filter that selects from it.
 *
 * Read it with the cursors of spans.h, calls.h and branches.h. */
#pragma once

#include "decoder/functions.h"
#include "decoder/pt/flow.h"
#include "decoder/short_names.h"
#include "decoder/spans/reader.h"
#include "decoder/summary/summary.h"

enum tw_call_filter { TW_CALL_ANY, TW_CALL_ID, TW_CALL_TRIGGER, TW_CALL_SLOWEST };

// A zeroed filter selects everything. `function` and `call` select those calls with their callees,
// at their usual depths. Spans that cross `from` or `until` are trimmed there and marked cut.
// Pass a user's filter through resolve.h before any cursor sees it.
struct tw_filter {
	uint32_t snapshot;        // from 1
	const char *thread;       // a tid, or a glob of names
	tw_time from, until;      // from each snapshot's start; an `until` of 0 is its end
	const char *function;     // FUNC as typed
	enum tw_call_filter call; // the slowest is of `function`, or else of the trigger calls
	uint64_t call_id;
	bool inlined; // inlined functions are frames too
	bool on_cpu;  // the length of a tw_call leaves out its time off the CPU
	// The recording's summary is meant, not its snapshots, so only `function` may select.
	// Cursors ignore this.
	bool summary;
};

struct tw_timeline;

bool tw_timeline_open(const struct tw_recording *recording, const struct tw_decode_options *options,
		      struct tw_timeline **out, struct tw_error *err);
void tw_timeline_close(struct tw_timeline **timeline);

const struct tw_recording *tw_timeline_recording(const struct tw_timeline *timeline);
struct tw_functions *tw_timeline_functions(struct tw_timeline *timeline);
struct tw_short_names *tw_timeline_short_names(struct tw_timeline *timeline);
bool tw_timeline_is_parallel(const struct tw_timeline *timeline); // it may use further threads
// For a caller that stores every span anyway: while this is set, cursors keep a track's spans in
// memory however many they are, and so never decode it twice.
void tw_timeline_keep_all(struct tw_timeline *timeline, bool keeps_all);
const struct tw_track *tw_timeline_tracks(const struct tw_timeline *timeline, size_t *count);
uint64_t tw_timeline_origin(const struct tw_timeline *timeline); // the perf time of tw_time 0
enum tw_unit tw_timeline_unit(const struct tw_timeline *timeline);
// The start of the earliest track of a snapshot, counted from 0.
tw_time tw_timeline_snapshot_start(const struct tw_timeline *timeline, uint32_t snapshot);
// What the kernel reported about the track's thread.
const struct tw_track_events *tw_timeline_events(const struct tw_timeline *timeline,
						 const struct tw_track *track);
// Where a perf time is on a track's clock. Probes give each track a clock of its own, without their
// cost, and then this reads the track.
tw_time tw_timeline_place(const struct tw_timeline *timeline, const struct tw_track *track,
			  uint64_t time);
// Fails, naming the sources that have branches, if this one has none.
bool tw_timeline_flow(struct tw_timeline *timeline, struct tw_flow **out, struct tw_error *err);
// The summary of the whole run; null unless the filter, once resolved, means it.
const struct tw_summary *tw_timeline_summary(const struct tw_timeline *timeline,
					     const struct tw_filter *filter);
// Whether the track's snapshot was taken for a call that ran on it.
bool tw_track_has_trigger(const struct tw_timeline *timeline, const struct tw_track *track);

// How long that call took by the trigger's own timing, which needs no trace; 0: unknown.
tw_time tw_recorded_time(const struct tw_timeline *timeline, const struct tw_track *track);

// The sum over the tracks that cursors have finished, each once: for --strict and for notes. Once a
// filter has meant the summary, the totals of that instead.
const struct tw_totals *tw_timeline_seen(const struct tw_timeline *timeline);
// The same for one track; null until then.
const struct tw_totals *tw_timeline_track_seen(const struct tw_timeline *timeline, uint32_t track);

// For the other files of this folder.
struct tw_reader *tw_timeline_reader(struct tw_timeline *timeline);
bool tw_timeline_read_summary(struct tw_timeline *timeline, struct tw_error *err);
size_t tw_timeline_log_limit(const struct tw_timeline *timeline);
FILE *tw_timeline_notes(const struct tw_timeline *timeline);
// The flags of the spans that cursors have selected by a call's id. False when memory runs out.
bool tw_timeline_add_call_flags(struct tw_timeline *timeline, uint64_t id, uint32_t flags);
uint32_t tw_timeline_call_flags(const struct tw_timeline *timeline, uint64_t id);
void tw_timeline_add_seen(struct tw_timeline *timeline, const struct tw_track *track,
			  const struct tw_totals *totals);
