/* contents.h: the data in an open recording. recording.h opens one.
 *
 * Trace bytes stay in the mapped file. Nothing changes after tw_recording_open, except that images
 * are loaded on first use, so any thread may read it. */
#pragma once

#include "base/buffer.h"
#include "base/file.h"
#include "base/units.h"
#include "base/vec.h"
#include "image/address_space/space.h"
#include "image/image.h"
#include "recording/format/metadata.h"
#include "recording/format/omission.h"

// PT bytes that are contiguous in the file.
struct tw_piece {
	const uint8_t *data;
	size_t len;
	uint64_t tsc;     // a full TSC from about then, for the top byte that TSC packets lack
	bool lost_before; // if not, it continues the previous piece, perhaps in mid-packet
};

// The PT bytes of one thread or one CPU in one snapshot. They may begin in mid-packet.
struct tw_stream {
	uint32_t snapshot; // from 0
	int32_t tid, cpu;  // one of them is -1
	TW_VEC(struct tw_piece) pieces;
	uint64_t bytes;
	// This many leading bytes are also in the previous snapshot. They start at a PSB and serve
	// only to synchronize the decoder: their events count in the previous snapshot.
	uint64_t repeated;
};

// A context switch in or out.
struct tw_switch {
	uint64_t time;
	int32_t pid, tid, cpu;
	bool out, preempted;
};

struct tw_period {
	uint64_t start, end;
};

// A mapping in which a page fault lay, as it was at a later time.
struct tw_faulted_area {
	uint64_t time, start, end;
	const char *name; // untrusted; "" for anonymous memory
};

struct tw_thread {
	int32_t pid, tid;
	const char *name; // its last comm; untrusted, never null
	const struct tw_space *space;
	TW_VEC(struct tw_switch) switches; // by time
	TW_VEC(struct tw_hold) holds;      // by time
	bool untraced;

	// Each by time, and empty unless the setup has sampled events.
	TW_VEC(struct tw_sample) samples;
	TW_VEC(struct tw_kernel_event) kernel_events;
	TW_VEC(struct tw_period) unsampled; // in which some of those two may be missing; disjoint
	TW_VEC(struct tw_faulted_area) areas;
	int32_t kernel_tid; // as in tw_kernel_batch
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

// A jitdump file that a recording by perf needs.
struct tw_jitdump_file {
	const char *name;
	struct tw_mapped file;
};

struct tw_clock_pair {
	uint64_t time, wall_ns;
};

struct tw_recording {
	const char *path;
	struct tw_setup setup;
	enum tw_unit unit;
	uint32_t format_version; // 0 if another tool wrote it
	bool cut_off;            // the file is truncated or damaged; a warning was printed
	uint64_t began, ended;   // perf times of the run; 0: unknown
	TW_VEC(struct tw_snapshot) snapshots;
	TW_VEC(struct tw_stream) streams; // by snapshot
	TW_VEC(struct tw_thread) threads; // by tid
	TW_VEC(struct tw_cpu) cpus;       // by CPU number
	TW_VEC(struct tw_object *) objects;
	TW_VEC(struct tw_jitdump_file) jitdumps;
	TW_VEC(struct tw_blob) blobs; // in the file's order
	// All that was asked for is there if this is empty, no thread is `untraced`, and the file
	// is not `cut_off`. Omissions of one kind, cause and snapshot are summed.
	TW_VEC(struct tw_omission) omissions;
	struct tw_buffer summary; // the last that --summary saved, still encoded; or empty
	struct tw_mapped file;    // the whole perf.data file
	struct tw_space *kernel;  // its code, which each thread's space shows too; or null
	struct tw_object *untested_vmlinux; // one that was found, until it is settled; or null
	struct tw_kcore *kcore;             // the copy that this code is from, or null
	struct tw_build_id kcore_id;        // of that copy in the cache, if tickwise made it

	// The rest is private to recording/reader.
	struct tw_object_table *object_table;
	TW_VEC(struct tw_space *) spaces;
	TW_VEC(struct tw_clock_pair) clock; // by time
	TW_VEC(void *) copies;              // names, and data that is not contiguous in the file
};
