/* markers.h: the moments that a timeline export points out: triggers and gaps. */
#pragma once

#include "output/export/export.h"
#include "output/export/labels.h"

struct tw_marker {
	tw_time time;
	const char *kind;     // "trigger" or "gap"
	struct tw_words name; // "snapshot 3: slow", "gap: overflow"
};

static inline bool tw_span_is_marked(const struct tw_span *span)
{
	return span->flags & TW_SPAN_TRIGGER || tw_function_is_gap(span->function);
}

struct tw_marker tw_span_marker(const struct tw_export *job, const struct tw_track *track,
				const struct tw_span *span);

// A crash has no span. False if this track ends otherwise, or the choice may leave its end out.
bool tw_crash_marker(const struct tw_export *job, const struct tw_track *track,
		     const struct tw_totals *totals, struct tw_marker *out);
