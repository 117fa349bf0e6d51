#include "analysis/latency/holds.h"

struct tw_call_holds tw_holds_in(const struct tw_timeline *timeline, const struct tw_call *call)
{
	const struct tw_track_events *events = tw_timeline_events(timeline, call->track);
	const struct tw_span *span = &call->span;
	tw_time held = tw_held_between(events, span->start, span->end), length = tw_call_time(call);
	if (call->recorded || call->off_cpu || held <= length / 100)
		return (struct tw_call_holds){ 0 };
	tw_time timed = span->flags & TW_SPAN_TRIGGER ? tw_recorded_time(timeline, call->track) : 0;
	return (struct tw_call_holds){ held, timed < length - held / 2 ? timed : 0 };
}
