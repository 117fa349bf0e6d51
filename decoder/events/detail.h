/* detail.h: says what a thread was doing in a [kernel] or an [off-cpu] span. */
#pragma once

#include "decoder/events/track_events.h"
#include "decoder/span.h"

// Spans that agree in all of it count as the same kind of wait.
struct tw_wait {
	int32_t syscall; // that it lies in, or TW_NO_SYSCALL
	bool in_fault;   // it lies in the handler of a page fault
	bool preempted, blocked;
};

#define TW_NO_WAIT ((struct tw_wait){ .syscall = TW_NO_SYSCALL })

static inline bool tw_span_has_wait(const struct tw_span *span)
{
	return span->function == TW_FUNCTION_KERNEL || span->function == TW_FUNCTION_OFF_CPU;
}

// TW_NO_WAIT for any other span.
struct tw_wait tw_wait_of(const struct tw_track_events *events, const struct tw_span *span);
// The interval of the span's kind that overlaps it most, or null.
const struct tw_interval *tw_interval_of(const struct tw_track_events *events,
					 const struct tw_span *span);
// The `detail` field: "preempted", "blocked", a system call's name, "page-fault" or "".
struct tw_syscall_name tw_show_wait(struct tw_wait wait);
