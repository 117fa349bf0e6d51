/* recording.h: an opened recording, by tickwise or by perf, with its sideband put in order.
 *
 * Trace bytes stay in the mapped file. Nothing here changes after tw_recording_open, except that
 * images are loaded on first use, so any thread may read it. */
#pragma once

#include "base/units.h"
#include "base/vec.h"
#include "image/address_space/space.h"
#include "recording/format/metadata.h"

// Bytes that lie together in the file.
struct tw_piece {
	const uint8_t *data;
	size_t len;
	uint64_t tsc;     // a full TSC from about then, for the top byte that TSC packets lack
	bool lost_before; // else it carries on from the piece before, perhaps in mid-packet
};

// The PT bytes of one thread or one CPU in one snapshot. They may begin in mid-packet.
struct tw_stream {
	uint32_t snapshot; // from 0
	int32_t tid, cpu;  // one of them is -1
	TW_VEC(struct tw_piece) pieces;
	uint64_t bytes;
	// This many leading bytes were in the snapshot before too. They start at a PSB, and are
	// here so that decoding can begin; what they hold counts only in that earlier snapshot.
	uint64_t repeated;
};

// A thread came on a CPU or left it.
struct tw_switch {
	uint64_t time;
	int32_t pid, tid, cpu;
	bool out, preempted;
};

struct tw_thread {
	int32_t pid, tid;
	const char *name; // its last; untrusted, never null
	const struct tw_space *space;
	TW_VEC(struct tw_switch) switches; // by time
	TW_VEC(struct tw_hold) holds;      // by time
	bool untraced;
};

struct tw_cpu {
	TW_VEC(struct tw_switch) switches; // by time; ITRACE_START counts as a switch in
};

struct tw_blob {
	enum tw_blob_kind kind;
	uint32_t snapshot; // from 0; only if it has a tid
	int32_t pid, tid;
	uint64_t time;
	const uint8_t *data; // not aligned
	size_t len;
};

struct tw_recording {
	const char *path;
	struct tw_setup setup;
	enum tw_unit unit;
	uint32_t format_version; // 0 if another tool wrote it
	bool cut_off;            // the file ends early, and a note has said so
	uint64_t began, ended;   // perf times of the run; 0: unknown
	TW_VEC(struct tw_snapshot) snapshots;
	TW_VEC(struct tw_stream) streams; // by snapshot
	TW_VEC(struct tw_thread) threads; // by tid
	TW_VEC(struct tw_cpu) cpus;       // by CPU number
	TW_VEC(struct tw_object *) objects;
	TW_VEC(struct tw_blob) blobs; // in the file's order
};

// `path` is a perf.data file or a bundle. `search` holds --images and must outlive the recording.
bool tw_recording_open(const char *path, const struct tw_search *search, struct tw_recording **out,
		       struct tw_error *err);
void tw_recording_close(struct tw_recording **recording);

// The whole perf.data file.
const uint8_t *tw_recording_bytes(const struct tw_recording *recording, size_t *len);
// Null if there is none. Every tid in a stream, a switch or a blob has one.
const struct tw_thread *tw_recording_thread(const struct tw_recording *recording, int32_t tid);
// CLOCK_REALTIME at a perf time; 0 if the recording does not tell.
uint64_t tw_recording_wall_ns(const struct tw_recording *recording, uint64_t time);
