#include "collector/session/lost_events.h"

#include "base/vec.h"
#include "recording/format/probe.h"

#include <string.h>

void tw_lost_events_add(struct tw_lost_events *sum, const void *events, size_t count)
{
	struct tw_probe_event event;
	for (size_t i = 0; i < count; i++) {
		memcpy(&event, (const char *)events + i * sizeof(event), sizeof(event));
		if (event.site == TW_EVENT_PAUSE)
			sum->paused += (uint64_t)event.sp * TW_PAUSE_TICKS;
		else if (event.site == TW_EVENT_THINNED_BEGIN || event.site == TW_EVENT_OVERWRITTEN)
			sum->count += event.sp;
		else
			sum->count += tw_event_from_program(&event);
	}
}

void tw_lost_events_mark(struct tw_lost_events sum, void *events, size_t count)
{
	struct tw_probe_event marks[2] = { 0 };
	count = TW_MIN(count, TW_COUNT(marks));
	tw_lost_events_add(&sum, events, count);
	memcpy(marks, events, count * sizeof(*marks));
	marks[0].site = TW_EVENT_OVERWRITTEN;
	marks[0].sp = TW_MIN(sum.count, UINT32_MAX);
	marks[1].site = TW_EVENT_PAUSE;
	marks[1].sp = TW_MIN(sum.paused / TW_PAUSE_TICKS, UINT32_MAX);
	memcpy(events, marks, count * sizeof(*marks));
}
