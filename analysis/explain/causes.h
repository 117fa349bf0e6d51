/* causes.h: attributes a slow call's extra time to causes. No time is in two of them. */
#pragma once

#include "analysis/explain/cause_samples.h"
#include "analysis/explain/cost_tree.h"
#include "analysis/explain/divergence.h"
#include "analysis/explain/kernel_path.h"
#include "analysis/explain/other_thread.h"

enum tw_cause_kind {
	TW_CAUSE_NEW_CALLEE, // a callee that typical calls do not make
	TW_CAUSE_MORE_CALLS, // more calls of one that they do make
	TW_CAUSE_MORE_WORK,  // more instructions in the function itself, such as a longer loop
	TW_CAUSE_STALL,      // about the same instructions, run more slowly
	TW_CAUSE_SELF_TIME,  // more self time, with nothing to tell why
	TW_CAUSE_KERNEL,
	TW_CAUSE_OFF_CPU,
	TW_CAUSE_PAGE_FAULTS,
	TW_CAUSE_GAP, // trace was lost
};

static inline bool tw_cause_is_wait(enum tw_cause_kind kind)
{
	return kind == TW_CAUSE_KERNEL || kind == TW_CAUSE_OFF_CPU || kind == TW_CAUSE_PAGE_FAULTS;
}

#define TW_CAUSE_FRAMES 8

struct tw_cause {
	enum tw_cause_kind kind;
	bool with_callees;  // it includes all that `subject` calls, not just its self time
	bool ambiguous;     // much of the stall may lie in the caller or a callee instead
	bool partial;       // `calls` and `instructions` are lower bounds
	bool without_waits; // some waits inside the subject are causes of their own
	uint32_t subject;   // the function, or pseudo-function such as [kernel], that took longer
	uint32_t caller;    // of a subject with callees
	uint32_t function;  // the subject, or the function in it that entered the kernel or blocked
	uint32_t hottest;   // the callee that has most of the subject's time; 0: none
	// The innermost frames of the call stack, innermost first, without the slow call's own.
	uint32_t frames[TW_CAUSE_FRAMES], frame_count;
	bool frames_omitted;
	struct tw_kernel_path kernel; // what follows those, if the kernel was traced
	tw_time time, typical_time, extra;
	double share;                 // of all extra time, at most 1
	uint64_t calls, instructions; // instructions exclude callees
	double typical_calls, typical_instructions;
	struct tw_line line;               // the file is null if it is unknown
	const struct tw_branch_site *site; // the loop or the stall; may be null
	// The branch that led to it. Its function is null if there is none.
	struct tw_addr_location turn;
	uint32_t node;   // in the cost tree: of `function`, or of its wait
	bool is_handler; // the subject is a signal handler
	bool is_hold;    // its time off the CPU is tickwise's doing
	struct tw_wait wait;
	double waits, typical_waits; // how many times it entered the kernel, or went off the CPU

	// Set by tw_causes_add_outside.
	struct tw_cause_samples samples[TW_MAX_SAMPLED];
	bool samples_partial;         // their counts are lower bounds
	struct tw_other_thread other; // that ended the wait, or that took the CPU
};

typedef TW_VEC(struct tw_cause) tw_causes;

// Without samples, a trace of the kernel still shows each page fault.
static inline struct tw_cause_samples tw_cause_faults(const struct tw_cause *cause)
{
	struct tw_cause_samples faults = cause->samples[TW_PAGE_FAULTS];
	if (!faults.count && cause->kind == TW_CAUSE_PAGE_FAULTS) {
		faults.count = (uint64_t)cause->waits;
		faults.typical = cause->typical_waits;
	}
	return faults;
}

// Lists the largest causes, largest first; none unless there is extra time. They point into
// `divergence`. `unseen` is the part of the slow call that the trace lacks: it counts as extra
// time, but belongs to no cause.
bool tw_causes_find(struct tw_timeline *timeline, const tw_cost_tree *tree,
		    const struct tw_divergence *divergence, tw_time unseen, tw_causes *out,
		    struct tw_error *err);
