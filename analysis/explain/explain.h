/* explain.h: why one call of a function took longer than its typical calls. */
#pragma once

#include "analysis/profile/symbolizer.h"
#include "decoder/timeline/calls.h"

enum tw_cause_kind {
	TW_CAUSE_NEW_CALLEE, // a callee that typical calls do not make
	TW_CAUSE_MORE_CALLS, // more calls of one that they do make
	TW_CAUSE_MORE_WORK,  // more instructions in the function itself, such as a longer loop
	TW_CAUSE_STALL,      // about the same instructions, run more slowly
	TW_CAUSE_SLOWER,     // more time in the function itself, from a source that cannot tell why
	TW_CAUSE_KERNEL,
	TW_CAUSE_OFF_CPU,
	TW_CAUSE_GAP, // time of which the trace tells nothing
};

const char *tw_cause_name(enum tw_cause_kind kind); // "new-callee"

// All text here is untrusted.
struct tw_cause {
	enum tw_cause_kind kind;
	uint32_t function; // for the kernel and for time off CPU, the one that went there
	char *path;        // "serve > insert > rehash"
	char *sentence;
	tw_time extra; // the slow call's time here, less a typical call's
	tw_time time, typical_time;
	uint64_t calls, instructions; // the instructions are the function's own
	double typical_calls, typical_instructions;
	struct tw_line line; // where it is in the source; the file is null if that is unknown
	struct tw_addr_location
		turn; // the branch that led to it; the function is null if there is none
};

struct tw_explanation {
	// Their ids are valid with the choice's `inlined`.
	struct tw_call slow;
	struct tw_call typical; // the median of the others; its track is null if there is none
	uint64_t compared;      // how many other whole calls there are
	tw_time extra; // the slow call less the mean of the typical ones; the causes are shares of
		       // it
	TW_VEC(char *) sentences;       // the answer, in plain words
	TW_VEC(struct tw_cause) causes; // largest first
	struct tw_line parting; // where the two calls' paths first part; the file may be null
};

// `choice` is resolved and names a function, a call or both. Without a call, the slowest is taken.
// The others are the function's calls in the whole recording. With nothing to compare, it tells
// where the call's time went. Fails with TW_NOT_FOUND when there is no such call.
// `out` must start zeroed, and be freed even after a failure.
bool tw_explain(struct tw_timeline *timeline, const struct tw_filter *filter,
		struct tw_explanation *out, struct tw_error *err);
void tw_explanation_free(struct tw_explanation *explanation);
