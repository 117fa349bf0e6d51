/* listener.h: a recording's records as they are made, for a reader that runs beside the collector.
 *
 * Under --summary the listener gets all trace, and the file only that of snapshots. The collector
 * waits for each callback, so a slow listener slows `probe` and `step` down, and makes `pt` lose
 * trace.
 *
 * Invariant: a mapping, a context switch or a hold comes before the trace that it bears on. */
#pragma once

#include "base/buffer.h"
#include "image/types.h"
#include "recording/format/metadata.h"
#include "recording/format/probe.h"

struct tw_mmap {
	uint64_t start, size, offset;
	const char *name;
	struct tw_build_id build_id;
};

enum tw_live_kind {
	// These are in the file too.
	TW_LIVE_SETUP, // comes first, at the time at which recording began
	TW_LIVE_FORK,  // of a process
	TW_LIVE_EXEC,
	TW_LIVE_MMAP,
	TW_LIVE_BLOB, // about the whole run
	// These are about the stamp's thread.
	TW_LIVE_TRACE,  // PT bytes, which continue its previous ones unless `lost_before`
	TW_LIVE_EVENTS, // probe events
	TW_LIVE_SWITCH,
	TW_LIVE_HOLD,  // from the stamp's time
	TW_LIVE_FLUSH, // its last packet has turned tracing off, and its next will be a PSB
	TW_LIVE_END,   // it has exited or left a region; with tid 0, the recording is over
};

// What it points to lasts only for the callback.
struct tw_live_record {
	enum tw_live_kind kind;
	struct tw_stamp stamp;
	const void *bytes; // of a blob, trace or events; not aligned
	size_t len;
	union {
		const struct tw_setup *setup;
		int32_t parent; // a pid
		const struct tw_mmap *mmap;
		enum tw_blob_kind blob;
		struct {
			uint64_t tsc; // from about when it was copied
			bool lost_before;
		} trace;
		struct tw_probe_batch batch;
		struct {
			bool out, preempted;
		} change;
		uint64_t hold_end;
	};
};

// How far the recording has come.
struct tw_run_state {
	uint64_t time;
	uint64_t threads; // that have begun
	uint64_t regions; // that have ended
	// Why it is over; TW_REASON_UNKNOWN while it goes on, or after a failure.
	enum tw_reason ending;
};

// An implementation puts this first in its own state. A failure ends the recording.
struct tw_listener {
	bool (*receive)(struct tw_listener *self, const struct tw_live_record *record,
			struct tw_error *err);
	// Encodes the summary so far, for the file.
	bool (*summarize)(struct tw_listener *self, const struct tw_run_state *run,
			  struct tw_buffer *out, struct tw_error *err);
};
