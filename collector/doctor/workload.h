/* workload.h: a child process that makes known calls, round after round, and times them itself. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

// A round calls `tree` this often, nested this deep, then `spin` and `timed_sleep`.
#define TW_WORKLOAD_TREE_CALLS 127
#define TW_WORKLOAD_TREE_DEPTH 7
#define TW_WORKLOAD_SPINS 3
#define TW_WORKLOAD_TIMED (TW_WORKLOAD_SPINS + 1)
#define TW_WORKLOAD_SLEEP_NS 100000000

// The functions' addresses in our own ELF file, which may have no symbols.
struct tw_workload_code {
	uint64_t round, tree, spin, sleep;
};

// Bounds on a call's true duration, as measured inside the function and by its caller.
struct tw_workload_time {
	uint64_t inside_ns, outside_ns;
};

struct tw_workload {
	pid_t pid;
	struct tw_workload_code code;
	struct tw_workload_log *log; // shared with the child
};

bool tw_workload_start(struct tw_workload *out, struct tw_error *err);
void tw_workload_stop(struct tw_workload *workload);

// The times of a round's spins and sleep. The round's number is its first argument. Null if it is
// not a round that has ended.
const struct tw_workload_time *tw_workload_times(const struct tw_workload *workload,
						 uint64_t round);
