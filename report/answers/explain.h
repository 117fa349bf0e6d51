/* explain.h: why one call of a function took longer than its typical calls. */
#pragma once

#include "decoder/timeline.h"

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
	uint64_t calls, typical_calls;
	uint64_t instructions, typical_instructions;
	struct tw_line line; // where it is in the source; the file is null if that is unknown
};

// A call, and where to find it.
struct tw_explained_call {
	const struct tw_track *track; // null: there is none
	struct tw_span span;          // its id is valid with the choice's `inlined`
};

struct tw_explanation {
	struct tw_explained_call slow;
	struct tw_explained_call typical; // the median of the others
	uint64_t compared;                // how many other whole calls there are
	TW_VEC(char *) sentences;         // the answer, in plain words
	TW_VEC(struct tw_cause) causes;   // largest first
};

// `choice` is resolved and names a function, a call or both. Without a call, the slowest is taken.
// The others are the function's calls in the whole recording. With nothing to compare, it tells
// where the call's time went. Fails with TW_NOT_FOUND when there is no such call.
// `out` must start zeroed, and be freed even after a failure.
bool tw_explain(struct tw_timeline *timeline, const struct tw_choice *choice,
		struct tw_explanation *out, struct tw_error *err);
void tw_explanation_free(struct tw_explanation *explanation);
