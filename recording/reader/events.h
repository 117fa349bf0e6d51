/* events.h: the events of a perf.data file, whose attributes say how its records are laid out. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "recording/format/perf.h"
#include "recording/reader/records.h"

struct tw_events {
	TW_VEC(struct perf_event_attr) attrs;
	struct tw_map attr_of_id;
};

bool tw_events_add(struct tw_events *events, struct tw_record *attr, struct tw_error *err);
void tw_events_free(struct tw_events *events);

// What a record does not say is -1, or a time of 0.
struct tw_sample {
	int32_t pid, tid, cpu;
	uint64_t time;
	struct tw_cursor raw, trace; // only in a PERF_RECORD_SAMPLE
};

// Reads what any of the kernel's records says about its thread, time and CPU. For all but samples
// that is a trailer, which is taken off the record's body.
struct tw_sample tw_events_sample(const struct tw_events *events, struct tw_record *record);
