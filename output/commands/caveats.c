#include "output/commands/caveats.h"

#include "base/cleanup.h"
#include "base/wording.h"
#include "output/commands/coverage.h"
#include "output/commands/losses.h"

// The stream for notes, once the results that they follow are out.
static FILE *notes_after_results(const struct tw_query *query)
{
	if (query->display.stream)
		fflush(query->display.stream);
	return tw_timeline_notes(query->timeline);
}

bool tw_warn_of_gaps(const struct tw_query *query, bool allow_undecodable, struct tw_error *err)
{
	const struct tw_totals *seen = tw_timeline_seen(query->timeline);
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	tw_cleanup(tw_buffer_free) struct tw_buffer loss = { 0 };
	tw_cleanup(tw_vec_free) tw_objects missing = { 0 };
	if (seen->gaps[TW_GAP_MISSING_IMAGE] && !tw_missing_images(recording, &missing, err))
		return false;
	tw_gaps_describe(seen, &missing, &loss);
	if (loss.failed)
		return tw_fail_memory(err);
	if (!allow_undecodable && tw_nothing_decoded(query->timeline, &query->filter))
		return tw_fail(
			err, TW_BAD_INPUT,
			seen->gaps[TW_GAP_MISSING_IMAGE]
				? tw_gaps_remedy(query->timeline, &query->filter)
				: TW_CLI_OR_LIBRARY("'tickwise info' tells what it holds", ""),
			"none of the trace in %s decodes: %s", recording->path, loss.data);
	if (tw_totals_gaps(seen))
		tw_note(notes_after_results(query), "%s has %s; %s", recording->path, loss.data,
			tw_gaps_remedy(query->timeline, &query->filter));
	return true;
}

bool tw_warn_of_losses(const struct tw_query *query, unsigned losses, struct tw_error *err)
{
	struct tw_timeline *timeline = query->timeline;
	tw_cleanup(tw_buffer_free) struct tw_buffer text = { 0 };
	tw_losses_describe(timeline, &query->filter, losses & ~(TW_LOSS_GAP | TW_LOSS_CUT_OFF),
			   &text);
	if (text.failed)
		return tw_fail_memory(err);
	if (text.len)
		tw_note(notes_after_results(query), "counts from %s are lower bounds: %s",
			tw_timeline_recording(timeline)->path, text.data);
	return true;
}
