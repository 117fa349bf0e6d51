/* track.h: the unit of decoding, which is one thread's trace in one snapshot. */
#pragma once

#include "recording/reader/recording.h"

// Every tw_time in the decoder counts from the recording's time origin and is never negative.
// Without a real clock, a track's time is its start plus the thread's own instructions since.
struct tw_track {
	uint32_t index;    // tracks are ordered by snapshot, then by tid
	uint32_t snapshot; // from 0
	const struct tw_thread *thread;
	tw_time start;     // no event of the track is earlier
	uint64_t position; // the bytes of all tracks before it
	uint64_t bytes;
	uint64_t repeated; // of `bytes`, those that count in the previous snapshot
};

// The tracks of a recording, and what their times mean.
struct tw_track_list {
	const struct tw_track *items;
	size_t len;
	uint64_t origin;   // the perf time of tw_time 0
	enum tw_unit unit; // instructions also for PT that was recorded with no usable clock
};

// A track, or its part from `from` to `until`. Decoding skips the chunks that lie more than
// `margin` bytes outside; it does not trim what it delivers.
struct tw_time_range {
	const struct tw_track *track;
	tw_time from, until; // 0 and TW_TIME_MAX for all
	uint64_t margin;
};

// Why a part of the flow is unknown.
enum tw_gap {
	TW_GAP_NONE,
	TW_GAP_OVERFLOW,      // the CPU dropped packets
	TW_GAP_LOST,          // a buffer was full, or was overwritten
	TW_GAP_MISSING_IMAGE, // code ran from a file that cannot be found
	TW_GAP_JIT,           // code ran from memory that no file backs
	TW_GAP_UNMAPPED,      // code ran where the recording knows of no mapping
	TW_GAP_BAD_TRACE,     // the packets are damaged, or do not fit the code
	TW_GAP_FILTERED,      // tracing was off although user code ran
	TW_GAP_KINDS,
};

struct tw_totals {
	uint64_t instructions, branches, calls, returns;
	uint64_t gaps[TW_GAP_KINDS]; // those of TW_GAP_BAD_TRACE are `info`'s errors
	uint64_t cycles;             // spent in user space; 0 without CYC packets
	uint64_t stamps;             // distinct measured times in user space
	tw_time user_time;
	tw_time first, last;  // of the events, and of a long stay in the kernel after them
	uint64_t handed_over; // bytes that the fast engine left to libipt
};

static inline uint64_t tw_totals_gaps(const struct tw_totals *totals)
{
	uint64_t count = 0;
	for (size_t cause = 0; cause < TW_GAP_KINDS; cause++)
		count += totals->gaps[cause];
	return count;
}

// Adds all but `first` and `last`.
static inline void tw_totals_add(struct tw_totals *sum, const struct tw_totals *more)
{
	sum->instructions += more->instructions;
	sum->branches += more->branches;
	sum->calls += more->calls;
	sum->returns += more->returns;
	for (size_t cause = 0; cause < TW_GAP_KINDS; cause++)
		sum->gaps[cause] += more->gaps[cause];
	sum->cycles += more->cycles;
	sum->stamps += more->stamps;
	sum->handed_over += more->handed_over;
	tw_time_add(&sum->user_time, more->user_time);
}

enum tw_engine { TW_ENGINE_FAST, TW_ENGINE_LIBIPT };

struct tw_decode_options {
	enum tw_engine engine;
	unsigned jobs; // 0: one per CPU
	FILE *notes;   // warnings and progress
};
