/* workload.h: a child process that makes known calls, round after round, and times them itself.
 *
 * A round sorts small arrays with `compare` for a while, as ordinary code to measure tracing on.
 * Then `round` calls `tree`, a full binary recursion, and each of the `timed` functions. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

#define TW_WORKLOAD_TREE_CALLS 127
#define TW_WORKLOAD_TREE_DEPTH 7
// The timed functions spin, all but the last, which sleeps.
#define TW_WORKLOAD_TIMED 4
#define TW_WORKLOAD_SLEEPER (TW_WORKLOAD_TIMED - 1)
#define TW_WORKLOAD_SLEEP_NS 100000000

// The functions' addresses in our own ELF file, which may have no symbols.
struct tw_workload_code {
	uint64_t compare, round, tree, timed[TW_WORKLOAD_TIMED];
};

struct tw_workload_code tw_workload_code(void);

// Bounds on a call's true duration, as measured inside the function and by its caller.
struct tw_workload_time {
	uint64_t inside_ns, outside_ns;
};

struct tw_workload_round {
	double sort_ns; // of one sort, in the round's fastest millisecond
	struct tw_workload_time timed[TW_WORKLOAD_TIMED];
};

struct tw_workload {
	pid_t pid;
	struct tw_workload_log *log; // shared with the child
};

// Returns when round 0 has run on that CPU.
bool tw_workload_start(int cpu, struct tw_workload *out, struct tw_error *err);
void tw_workload_stop(struct tw_workload *workload);

// Waits for a round to end; its number is the first argument of `round`. Null if it never does.
const struct tw_workload_round *tw_workload_round(const struct tw_workload *workload,
						  uint64_t number);
