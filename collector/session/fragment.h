/* fragment.h: consecutive records of one thread that wait to be written, in memory or in the spool.
 *
 * A fragment holds trace or probe events, and the sideband of the same time. It can be cut
 * wherever a decoder can start: at a PSB, or between two events. A fragment's cost is an upper
 * bound on the bytes that it will add to the file. */
#pragma once

#include "collector/session/lost_events.h"
#include "collector/session/spool.h"
#include "recording/writer/writer.h"

enum tw_fragment_record_kind {
	TW_RECORD_TRACE,
	TW_RECORD_EVENTS,
	TW_RECORD_SWITCH,
	TW_RECORD_HOLD,
	TW_RECORD_SAMPLES,
	TW_RECORD_BLOB,
};

// In a fragment, each is followed by its `len` bytes of packets, probe events, samples or blob.
struct tw_fragment_record {
	enum tw_fragment_record_kind kind;
	bool lost_before, out, preempted;
	uint8_t blob;   // enum tw_blob_kind
	uint64_t time;  // a TSC for trace; else a perf time
	uint64_t until; // the end of its time; for probe events, as in tw_probe_batch
	uint32_t len;
	uint32_t lasting_sp; // as in tw_probe_batch
};

// A zeroed one is empty.
struct tw_fragment {
	struct tw_buffer records; // empty while they are spooled
	struct tw_spooled spooled;
	uint64_t cost;
	uint64_t appended, appended_tsc; // the perf time and the TSC of tw_capture_append, or 0
};

enum tw_keep { TW_KEEP_NEWEST, TW_KEEP_OLDEST };

// To a fragment in memory. A failure is kept in `records`.
void tw_fragment_add(struct tw_fragment *fragment, const struct tw_fragment_record *record,
		     const void *bytes);
void tw_fragment_free(struct tw_fragment *fragment);

// These move it to the spool and back, and set errno.
bool tw_fragment_spill(struct tw_fragment *fragment, struct tw_spool *spool);
bool tw_fragment_load(struct tw_fragment *fragment);

// The rest need it in memory.

// Cuts it down to `cost`. Keeping the newest records marks a loss before them.
void tw_fragment_cut(struct tw_fragment *fragment, const struct tw_time_conv *conv, uint64_t cost,
		     enum tw_keep keep);
// Adds its probe events to a sum.
void tw_fragment_sum_events(const struct tw_fragment *fragment, struct tw_lost_events *sum);
// Says that probe events were lost just before its first. False if it has none.
bool tw_fragment_mark_loss(struct tw_fragment *fragment, struct tw_lost_events lost);
// What is left of the cost after the latest cut that keeps everything from a perf time on.
uint64_t tw_fragment_cost_since(const struct tw_fragment *fragment, const struct tw_time_conv *conv,
				uint64_t time);
// `follows` says that the snapshot has earlier trace of this thread, and is updated. A loss before
// its first bytes is not a gap. The stamp's time is not used.
bool tw_fragment_write(const struct tw_fragment *fragment, const struct tw_time_conv *conv,
		       struct tw_writer *writer, struct tw_stamp thread, bool *follows,
		       struct tw_error *err);
// Passes its trace, probe events and context switches on. The stamp's time is not used.
bool tw_fragment_pass_on(const struct tw_fragment *fragment, struct tw_stamp thread,
			 struct tw_listener *listener, struct tw_error *err);
