/* explain.h: finds why one call of a function took longer than its typical calls. */
#pragma once

#include "analysis/explain/causes.h"
#include "analysis/latency/holds.h"

// A reason to trust the causes less.
enum tw_caveat {
	TW_CAVEAT_NONE,
	TW_CAVEAT_UNCERTAINTY, // the bounds of the two calls' durations overlap
	TW_CAVEAT_NO_BRANCHES, // the main cause is self time, which probes cannot break down
	TW_CAVEAT_NO_SYSCALLS, // the same, in a library, and system calls were not traced
	TW_CAVEAT_PREEMPTED,   // the main cause is a preemption, which may hide a truly slow call
};

struct tw_explanation {
	struct tw_call slow;
	struct tw_call typical; // the median of the other whole calls; no track if there is none
	uint64_t compared;      // the number of those
	double slowdown;        // the slow call's duration over the median's; 0 if that is 0
	bool slower;            // than both the median and the mean typical call
	tw_time unseen;         // the part of the slow call's known length that the trace lacks
	tw_time in_gaps;        // the part of the rest that lies in gaps
	struct tw_call_holds holds; // in the slow call
	bool wrapped;               // it began before the ring buffer's history
	tw_causes causes;
	struct tw_divergence divergence; // from the median call
	bool later_turn; // the branch that led to the main cause is not the first that differs
	enum tw_caveat caveat;
	bool on_cpu; // all times leave out that off the CPU
};

// Explains the slowest of the calls that `filter` selects, against the function's calls in the
// whole recording. With no other call, the causes tell where its time went. Fails with TW_NOT_FOUND
// if the filter selects none. `out` must start zeroed, and be freed even after a failure.
bool tw_explain(struct tw_timeline *timeline, const struct tw_filter *filter,
		struct tw_explanation *out, struct tw_error *err);
void tw_explanation_free(struct tw_explanation *explanation);
