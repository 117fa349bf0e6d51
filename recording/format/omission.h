/* omission.h: what a recording lacks of all that was asked for, and why.
 *
 * History that a ring buffer overwrites before a snapshot is no omission: that is what a ring is
 * for. Nor is a stop that an option or a signal asks for, but for --max-size. */
#pragma once

#include <stdint.h>

// These numbers are stored in recordings. Each comment says what `count` counts.
enum tw_omission_kind {
	TW_OMITTED_UNKNOWN,   // from a later release
	TW_OMITTED_REST,      // 1: recording stopped early
	TW_OMITTED_SNAPSHOTS, // snapshots that were taken, but not written
	TW_OMITTED_HISTORY,   // threads whose history one snapshot lacks, in whole or in part
	TW_OMITTED_THREADS,   // threads that were not traced
	TW_OMITTED_TRACE,     // places where trace or probe events were lost; each shows as a gap
	TW_OMITTED_SWITCHES,  // threads that lack context switches; their calls are all there
	TW_OMITTED_SAMPLES,   // threads that lack samples of --event; likewise
	TW_OMITTED_KERNEL_CHANGES, // patches and new functions; the kernel's code is stale there
	TW_OMITTED_PROBES,         // processes whose code lost probes, at a time that is not known
	TW_OMITTED_KINDS,
};

// These are stored too.
enum tw_omission_cause {
	TW_CAUSE_UNKNOWN,
	TW_CAUSE_MAX_SIZE,
	TW_CAUSE_FORMAT_LIMIT, // on threads, mappings or snapshots: see base/limits.h
	TW_CAUSE_DESCRIPTORS,
	TW_CAUSE_MEMORY,
	TW_CAUSE_LOCKED_MEMORY,
	TW_CAUSE_PERMISSION,
	TW_CAUSE_OVERRUN, // a ring buffer filled faster than it was read
	TW_CAUSE_DISK_FULL,
	TW_CAUSE_FILE_SIZE,   // RLIMIT_FSIZE, or the file system's limit
	TW_CAUSE_NO_RING,     // none is left or fits, or the thread uses GS or disables RDTSC
	TW_CAUSE_ERROR,       // any other, which the recorder printed
	TW_CAUSE_OLD_THREADS, // while a trigger is awaited, only so much of ended threads is kept
	TW_CAUSE_LONG_CALL,   // the middle of a very long trigger call keeps only its upper levels
	TW_CAUSE_CODE_REREAD, // as after MADV_DONTNEED, or when the file is mapped over it
	TW_CAUSES,
};

struct tw_omission {
	enum tw_omission_kind kind;
	enum tw_omission_cause cause;
	uint64_t count;
	uint32_t snapshot; // from 0; only of TW_OMITTED_HISTORY, as the others are of the whole run
};

enum tw_omission_cause tw_cause_of_errno(int error);
// To end a sentence with, such as ", as memory ran out".
const char *tw_cause_clause(enum tw_omission_cause cause);

// One clause, such as "recording stopped early, as --max-size was reached".
struct tw_omission_text {
	char text[200];
};

struct tw_omission_text tw_show_omission(const struct tw_omission *omission);
