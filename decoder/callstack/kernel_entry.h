/* kernel_entry.h: what happens between leaving user space and coming back.
 *
 * The time becomes [kernel], [off-cpu] or [held by tickwise]. The address at which the thread comes
 * back tells whether it carries on, runs a signal handler, or runs a new program. */
#pragma once

#include "decoder/callstack/frames.h"

enum tw_absence { TW_AWAY_UNKNOWN, TW_AWAY_SYSCALL, TW_AWAY_INTERRUPT, TW_AWAY_GAP, TW_AWAY_ABORT };

struct tw_away {
	const struct tw_thread *thread;
	uint64_t origin;
	bool timed; // else time away takes no time
	enum tw_absence absence;
	struct tw_comeback comeback;
	uint32_t program;
	size_t next_switch, next_hold;
	tw_frame_list transaction; // the top of the stack at the start of one
	size_t transaction_base;   // the frames under those
	uint64_t transaction_id;   // the first span id inside it
};

void tw_away_begin(struct tw_away *away, const struct tw_thread *thread);
// For every kind of event but a call, a return, a jump and a resume, once the clock is at it.
void tw_away_leave(struct tw_away *away, struct tw_stack *stack, const struct tw_branch *branch);
// This moves the clock itself.
void tw_away_resume(struct tw_away *away, struct tw_stack *stack, const struct tw_branch *branch);

static inline struct tw_moment tw_moment_of(const struct tw_branch *branch)
{
	return (struct tw_moment){ branch->time, branch->time_min, branch->time_max };
}

// Without a real clock, times are exact counts.
static inline bool tw_is_measured(const struct tw_branch *branch)
{
	return (branch->flags & TW_BRANCH_STAMPED) | (branch->time_min == branch->time_max);
}
