/* sampling.h: what the kernel reported about the traced threads, beside their context switches.
 *
 * Samples of perf events are standard SAMPLE records. What came from tracepoints is stored in
 * blobs, already parsed, since a tracepoint's layout is known only on the kernel that has it. All
 * times are perf times. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Page faults are event 0; the rest are those of --event.
#define TW_PAGE_FAULTS 0
#define TW_MAX_SAMPLED 9

struct tw_sampled_event {
	char name[64];
	uint64_t config;
	uint64_t period; // each sample stands for this many events
	uint32_t type;   // as in perf_event_attr, like `config`
};

// What was asked of the kernel for each thread. A zeroed one says that nothing was.
struct tw_sampling {
	struct tw_sampled_event events[TW_MAX_SAMPLED];
	uint32_t count;
	bool tracepoints; // system calls, wake-ups and preemptions were traced too
};

struct tw_sample {
	uint64_t time;
	uint64_t ip;       // in user space
	uint64_t address;  // of the memory; 0 if the event has none
	uint32_t duration; // of a page fault's handler, in ns; 0: unknown
	uint32_t event;    // an index into tw_sampling.events
};

// The id in the file of event 0; the others follow.
#define TW_FIRST_SAMPLED_ID 4

// The body of a sample's SAMPLE record.
struct tw_sample_record {
	uint64_t id, ip;
	int32_t pid, tid;
	uint64_t time, address;
	uint64_t cpu; // a placeholder, as in our other records
	uint64_t period;
	uint64_t weight; // its duration
};

// These numbers are stored in recordings.
enum tw_kernel_event_kind {
	TW_KERNEL_SYSCALL = 1, // `number` is the system call's
	TW_KERNEL_WAKING,      // the thread woke the one whose kernel tid is `number`
	TW_KERNEL_PREEMPTED,   // it lost its CPU to `comm`, whose kernel tid is `number`
	TW_KERNEL_LOST,        // its samples and events are missing until `end`
};

#define TW_STILL_OPEN UINT64_MAX

struct tw_kernel_event {
	uint64_t time;
	uint64_t end; // of a system call or a loss; may be TW_STILL_OPEN
	uint32_t kind;
	int32_t number;
	char comm[16]; // untrusted; need not end in a NUL
};

// Begins a TW_BLOB_KERNEL_EVENTS, and tw_kernel_events follow. The snapshot has all the samples and
// events of the thread from `from` to `until`, but for those that are listed as lost.
struct tw_kernel_batch {
	uint64_t from, until;
	// Its tid outside any PID namespace, which is what tracepoints give; 0: unknown.
	int32_t kernel_tid;
	uint16_t header_bytes, event_bytes; // the sizes of these two structs
};

// A TW_BLOB_FAULTED_MEMORY lists the mappings that a thread's page faults hit, as they were when
// the blob was made. Each is a u64 start, a u64 end and a name that ends in a NUL, as in
// /proc/PID/maps.
