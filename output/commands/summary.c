#include "output/commands/summary.h"

#include "base/wording.h"

bool tw_choose_summary(struct tw_query *query, struct tw_trace_need need, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	query->filter.summary = recording->summary.len && !need.what;
	if (!recording->summary.len || !need.what)
		return true;
	if (!recording->snapshots.len)
		return tw_fail(err, TW_UNAVAILABLE, need.remedy,
			       "%s needs trace, and %s holds only a summary", need.what,
			       recording->path);
	if (!need.is_expected && !query->filter.snapshot)
		tw_note(tw_timeline_notes(query->timeline),
			"%s needs trace, so this reads the snapshots, not the summary", need.what);
	return true;
}

bool tw_check_summary_has_function(struct tw_query *query, struct tw_error *err)
{
	struct tw_filter *filter = &query->filter;
	if (!filter->summary || !filter->inlined)
		return true;
	filter->inlined = false;
	const struct tw_summary *summary = tw_timeline_summary(query->timeline, filter);
	for (uint32_t function = 0; function < summary->costs.len; function++)
		if (tw_function_matches(tw_timeline_functions(query->timeline), function,
					filter->function)) {
			tw_note(tw_timeline_notes(query->timeline),
				"a summary has only real calls, not the inlined copies of %s",
				filter->function);
			return true;
		}
	return tw_fail(
		err, TW_UNAVAILABLE,
		TW_CLI_OR_LIBRARY(
			"mark it noinline, or read snapshots with --inline, which needs trace",
			"mark it noinline, or read the snapshots by setting `inlined`"),
		"'%s' was inlined wherever it may have run, and a summary has only real calls",
		filter->function);
}
