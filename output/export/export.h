/* export.h: writes the filtered spans in a format that another viewer opens.
 *
 * In every format, names are escaped by tw_text_printable, and times count from the recording's
 * time origin, as those of `calls` do. */
#pragma once

#include "analysis/timeline/pruning.h"
#include "output/export/labels.h"

struct tw_export {
	struct tw_timeline *timeline;
	const struct tw_filter *filter; // resolved
	struct tw_pruning pruning;      // timelines apply it; profiles ignore it
	struct tw_short_names *names;   // only the page uses them; null for full names
	FILE *stream, *notes;
	// For the format's use. They start zeroed, and tw_export_write frees them.
	struct tw_buffer out; // bytes on their way to `stream`
	struct tw_labels labels;
};

// A format appends its file to `job->out`, and calls tw_export_flush_if_full as it goes.
typedef bool tw_export_format(struct tw_export *job, struct tw_error *err);
tw_export_format tw_export_perfetto, tw_export_chrome, tw_export_pprof, tw_export_callgrind,
	tw_export_folded;

bool tw_export_write(struct tw_export *job, tw_export_format *format, struct tw_error *err);
// Finds the losses in the spans that have been read. If there are any, appends to `text` a
// printable sentence that says so.
bool tw_export_losses(struct tw_export *job, unsigned *losses, struct tw_buffer *text,
		      struct tw_error *err);
bool tw_export_flush(struct tw_export *job, struct tw_error *err);

// 128 KiB is small enough to stay in the processor's cache, and large enough that writes are few.
static inline bool tw_export_flush_if_full(struct tw_export *job, struct tw_error *err)
{
	return (job->out.len < 128 << 10 && !job->out.failed) || tw_export_flush(job, err);
}
