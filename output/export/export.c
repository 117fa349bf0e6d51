#include "output/export/export.h"

#include "base/cleanup.h"
#include "decoder/timeline/filter.h"
#include "output/commands/losses.h"

#include <errno.h>

bool tw_export_flush(struct tw_export *job, struct tw_error *err)
{
	if (job->out.failed)
		return tw_fail_memory(err);
	if (job->out.len && fwrite(job->out.data, job->out.len, 1, job->stream) != 1)
		return errno == EPIPE ? tw_stop(err)
				      : tw_fail_errno(err, "cannot write the export");
	job->out.len = 0;
	return true;
}

bool tw_export_losses(struct tw_export *job, unsigned *losses, struct tw_buffer *text,
		      struct tw_error *err)
{
	if (!tw_losses_find(job->timeline, job->filter, losses, err))
		return false;
	tw_cleanup(tw_buffer_free) struct tw_buffer causes = { 0 };
	tw_losses_describe(job->timeline, job->filter, *losses, &causes);
	if (causes.len) {
		tw_buffer_format(text, "Counts and sums are lower bounds: ");
		tw_add_printable(text, (const char *)causes.data);
		tw_buffer_format(text, ".");
	}
	return (!causes.failed && !text->failed) || tw_fail_memory(err);
}

bool tw_export_write(struct tw_export *job, tw_export_format *format, struct tw_error *err)
{
	job->labels.functions = tw_timeline_functions(job->timeline);
	// Unless spans are left out, each function that is decoded gets a label.
	if (tw_timeline_is_parallel(job->timeline) && !tw_filter_selects_calls(job->filter) &&
	    !tw_prunes(job->pruning))
		tw_functions_expect_lines(job->labels.functions);
	bool written = format(job, err) && tw_export_flush(job, err);
	tw_labels_free(&job->labels);
	tw_buffer_free(&job->out);
	return written;
}
