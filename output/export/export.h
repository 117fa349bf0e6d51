/* export.h: writes the chosen spans in a format that another viewer opens.
 *
 * In every format, names are as tw_text_printable gives them, and times count from the recording's
 * time origin, as those of `calls` do. */
#pragma once

#include "base/buffer.h"
#include "decoder/timeline/timeline.h"

struct tw_export {
	struct tw_timeline *timeline;
	const struct tw_filter *filter; // resolved
	// Timelines leave out what is deeper or shorter. Profiles ignore both.
	uint32_t max_depth; // UINT32_MAX for all
	tw_time min_duration;
	FILE *stream;
};

bool tw_export_perfetto(const struct tw_export *job, struct tw_error *err);
bool tw_export_chrome(const struct tw_export *job, struct tw_error *err);
bool tw_export_pprof(const struct tw_export *job, struct tw_error *err);
bool tw_export_callgrind(const struct tw_export *job, struct tw_error *err);
bool tw_export_folded(const struct tw_export *job, struct tw_error *err);

// The rest is for those writers, and for the page.

static inline bool tw_export_prunes(const struct tw_export *job)
{
	return job->max_depth != UINT32_MAX || job->min_duration > 0;
}

static inline bool tw_export_counts_instructions(const struct tw_export *job)
{
	return tw_source_caps(tw_timeline_recording(job->timeline)->setup.source)->has_branches;
}

// A TW_BY_ENTRY walk of the choice, without the spans that are too deep or too short.
bool tw_export_walk(const struct tw_export *job, const struct tw_span_sink *sink,
		    struct tw_error *err);

// Writes the buffer out and empties it. The second does so only once it holds a good amount.
bool tw_export_flush(const struct tw_export *job, struct tw_buffer *buffer, struct tw_error *err);
bool tw_export_spill(const struct tw_export *job, struct tw_buffer *buffer, struct tw_error *err);

// The nearest whole nanosecond or instruction. Rounding edges, not durations, keeps spans nested.
static inline uint64_t tw_whole_units(tw_time time)
{
	return ((uint64_t)time + TW_TIME_SCALE / 2) / TW_TIME_SCALE;
}
