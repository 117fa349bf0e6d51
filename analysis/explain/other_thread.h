/* other_thread.h: finds the thread that ended a wait, or that took the CPU, and what it was doing.
 *
 * Tracepoints name it. Without them it is inferred: a waker is the traced thread that last called a
 * matching unlock or signal function, and a preempter is one that got a CPU at that very moment. */
#pragma once

#include "decoder/timeline/spans.h"

#define TW_THREAD_FRAMES 16

struct tw_other_thread {
	int32_t tid;                    // 0: none was found
	const struct tw_thread *thread; // null if it is not traced
	char name[17];                  // untrusted
	bool inferred;
	tw_time delay; // from the wake-up until the woken thread ran; 0 if it is inferred
	// If not 0, this thread woke ours, after it had queued in the same function for `tid`.
	int32_t via_tid;
	// When it ended the wait or took the CPU, on the clock of its track; null if none holds
	// that.
	const struct tw_track *track;
	tw_time time;

	// The calls that lasted for most of the wait, outermost first. Empty without its trace.
	uint32_t frames[TW_THREAD_FRAMES], frame_count;
	uint32_t function; // the innermost of them in the program's own code, or else the innermost
	tw_time off_cpu;   // of this thread itself, during the wait
};

// A time that a thread was off the CPU.
struct tw_wait_site {
	const struct tw_track *track;
	struct tw_period period;
	bool preempted;
	const uint32_t *frames; // the functions on its stack, innermost first
	size_t frame_count;
	uint32_t own_function; // any one of the program's own code
};

bool tw_other_thread_find(struct tw_timeline *timeline, const struct tw_wait_site *wait,
			  struct tw_other_thread *out, struct tw_error *err);
