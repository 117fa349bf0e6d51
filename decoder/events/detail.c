#include "decoder/events/detail.h"

const struct tw_interval *tw_interval_of(const struct tw_track_events *events,
					 const struct tw_span *span)
{
	const struct tw_interval *best = NULL;
	tw_time most = 0;
	for (size_t i = tw_first_interval_after(events, span->start);
	     i < events->intervals.len && events->intervals.items[i].start < span->end; i++) {
		const struct tw_interval *each = &events->intervals.items[i];
		tw_time overlap = TW_MIN(each->end, span->end) - TW_MAX(each->start, span->start);
		bool same_kind = (each->function == TW_FUNCTION_KERNEL) ==
				 (span->function == TW_FUNCTION_KERNEL);
		if (same_kind && overlap > most) {
			best = each;
			most = overlap;
		}
	}
	return best;
}

static bool overlaps_fault(const struct tw_track_events *events, const struct tw_span *span)
{
	const tw_placed_samples *faults = &events->samples[TW_PAGE_FAULTS];
	size_t begun = tw_first_sample_from(faults, span->end);
	const struct tw_placed_sample *last = begun ? &faults->items[begun - 1] : NULL;
	return last && last->time + (tw_time)last->sample->duration * TW_TIME_SCALE >= span->start;
}

struct tw_wait tw_wait_of(const struct tw_track_events *events, const struct tw_span *span)
{
	if (!tw_span_has_wait(span))
		return TW_NO_WAIT;
	const struct tw_interval *interval = tw_interval_of(events, span);
	struct tw_wait wait = { .syscall = tw_syscall_of_flags(span->flags) };
	// A tracepoint's number is preferred to the code's, unless the trace shows an interrupt.
	if (interval && interval->syscall != TW_NO_SYSCALL && !(span->flags & TW_SPAN_INTERRUPT))
		wait.syscall = interval->syscall;
	wait.in_fault = span->flags & TW_SPAN_PAGE_FAULT ||
			(wait.syscall == TW_NO_SYSCALL && overlaps_fault(events, span));
	if (interval && span->function == TW_FUNCTION_OFF_CPU) {
		wait.preempted = interval->preempted;
		wait.blocked = !interval->preempted;
	}
	return wait;
}

struct tw_syscall_name tw_show_wait(struct tw_wait wait)
{
	if (wait.preempted)
		return (struct tw_syscall_name){ "preempted" };
	if (wait.blocked)
		return (struct tw_syscall_name){ "blocked" };
	if (wait.syscall != TW_NO_SYSCALL)
		return tw_syscall_name(wait.syscall);
	return wait.in_fault ? (struct tw_syscall_name){ "page-fault" }
			     : (struct tw_syscall_name){ "" };
}
