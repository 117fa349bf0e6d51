/* kernel_entry.h: handles the breaks in a thread's flow: kernel entries and exits, gaps and
 * aborts.
 *
 * Time in the kernel becomes a [kernel], [off-cpu] or [held by tickwise] span; if the kernel was
 * traced, kernel_flow.h has the rules for what lies inside. The address at which the thread resumes
 * tells whether it carries on, runs a signal handler, or has run execve. */
#pragma once

#include "decoder/callstack/gaps.h"

enum tw_entry_cause {
	TW_ENTRY_UNKNOWN,
	TW_ENTRY_SYSCALL,
	TW_ENTRY_INTERRUPT,
	TW_ENTRY_GAP,
	TW_ENTRY_ABORT,
	TW_ENTRY_BEFORE_TRACE,
	TW_ENTRY_UNTRACED_USER, // only the kernel is traced
	// These two come only in the kernel's own flow.
	TW_ENTRY_FAR_RETURN,
	TW_ENTRY_TRACE_OFF,
};

struct tw_kernel_entry {
	const struct tw_thread *thread;
	uint64_t origin;
	bool timed; // false when time counts instructions, so that the kernel takes none
	enum tw_entry_cause cause;
	uint32_t flags; // of the spans that it makes
	struct tw_resume_address expected;
	uint64_t return_address; // where it resumes if nothing intervenes; 0: unknown
	bool skipping;           // see tw_kernel_skip
	uint64_t skipped;        // instructions that have yet to be counted
	uint32_t program;        // changes at each execve
	size_t next_switch, next_hold;
	struct tw_gaps gaps;
	tw_frame_list transaction; // the top frames when a TSX transaction began
	size_t transaction_base;   // the frames under those
	uint64_t transaction_id;   // the first span id inside it
};

void tw_kernel_entry_reset(struct tw_kernel_entry *kernel, const struct tw_thread *thread);
// For every kind of event but a call, a return, a jump and a resume, once the clock is at it.
void tw_kernel_enter(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		     const struct tw_branch *branch);
// At the end of a track: shows the time for which the thread stayed in the kernel, if it did.
void tw_kernel_end(struct tw_kernel_entry *kernel, struct tw_builder *builder, tw_time last);
// Passes over the kernel's flow while tickwise holds the thread, at a trigger's breakpoint or in a
// stub, so that this reads as it does when the kernel is not traced. False for any other event.
bool tw_kernel_skip(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		    const struct tw_branch *branch, bool in_stub);
// For a resume. This moves the clock itself, and may read the branches up to `end`.
void tw_kernel_return(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		      const struct tw_branch *branch, const struct tw_branch *end);
