/* events.h: a file's perf_event_attrs, and the sample fields whose layout they define. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "recording/format/perf.h"
#include "recording/reader/records.h"

struct tw_perf_attrs {
	TW_VEC(struct perf_event_attr) attrs;
	struct tw_map attr_of_id;
};

bool tw_attrs_add(struct tw_perf_attrs *events, struct tw_raw_record *attr, struct tw_error *err);
void tw_attrs_free(struct tw_perf_attrs *events);

// Fields that the record lacks are -1, except `time`, which is 0.
struct tw_perf_sample {
	int32_t pid, tid, cpu;
	uint64_t time;
	struct tw_cursor raw, trace; // PERF_SAMPLE_RAW and PERF_SAMPLE_AUX; only in a sample
	bool transient;              // as in tw_record
};

// Reads the thread, time and CPU of any kernel record. Except in a sample they are in the trailing
// sample_id, which is removed from the record's body.
struct tw_perf_sample tw_attrs_read_sample(const struct tw_perf_attrs *events,
					   struct tw_raw_record *record);
