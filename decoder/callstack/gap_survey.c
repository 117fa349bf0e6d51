#include "decoder/callstack/gap_survey.h"

void tw_gap_survey_begin(struct tw_gap_survey *survey, const struct tw_track *track,
			 struct tw_call_tracker *real, struct tw_error *err)
{
	*survey = (struct tw_gap_survey){ .builder = { .err = err, .order.sums = &survey->sums } };
	struct tw_gap_matcher *matcher = real->kernel.gaps.matcher;
	tw_gap_matcher_reset(matcher);
	tw_builder_begin(&survey->builder, &(struct tw_time_range){ track, 0, TW_TIME_MAX, 0 },
			 TW_PASS_SUMS, (struct tw_trigger_match){ .function = UINT32_MAX });
	// Time in the kernel changes no frame, so it is not worked out.
	tw_tracker_init(&survey->tracker, &(struct tw_track_list){ .unit = TW_UNIT_INSTRUCTIONS },
			matcher, real->stack.cache, false, &survey->builder);
	tw_tracker_begin(&survey->tracker, track->thread, false);
	survey->tracker.stack.surveying = true;
}

void tw_gap_survey_resume(struct tw_gap_survey *survey, struct tw_call_tracker *real,
			  struct tw_gap_verdict *kept, struct tw_error *err)
{
	struct tw_gaps *gaps = &real->kernel.gaps;
	if (gaps->verdict && gaps->verdict != kept) {
		struct tw_gap_verdict *current = &gaps->matcher->verdicts.items[gaps->count - 1];
		tw_vec_free(&kept->entered);
		*kept = *current;
		*current = (struct tw_gap_verdict){ 0 };
		gaps->verdict = kept;
	}
	tw_gap_survey_begin(survey, &(struct tw_track){ .thread = real->kernel.thread }, real, err);
	struct tw_call_tracker *tracker = &survey->tracker;
	if (survey->builder.failed)
		return;
	tracker->stack.view = real->stack.view;
	tw_stack_restore(&tracker->stack, real->stack.frames.items + 1, real->stack.frames.len - 1,
			 0);
	tracker->address = real->address;
	tracker->by_return = real->by_return;
	tracker->kernel.cause = real->kernel.cause;
	tracker->kernel.expected = real->kernel.expected;
	tracker->kernel.program = real->kernel.program;
	gaps->count = real->kernel.cause == TW_ENTRY_GAP;
	if (gaps->count)
		tw_gap_begin(&tracker->kernel.gaps, &tracker->stack, TW_GAP_LOST, false);
}

bool tw_gap_survey_add(struct tw_gap_survey *survey, const struct tw_branch_batch *batch)
{
	if (!tw_builder_check(&survey->builder,
			      tw_nesting_find(&survey->tracker.stack.nesting, batch)))
		return false;
	tw_tracker_load(&survey->tracker, batch);
	return tw_tracker_run(&survey->tracker);
}

bool tw_gap_survey_end(struct tw_gap_survey *survey)
{
	struct tw_call_tracker *tracker = &survey->tracker;
	if (!survey->builder.failed) {
		tw_tracker_note_last_return(tracker);
		tw_builder_check(&survey->builder, tw_gap_matcher_add(tracker->kernel.gaps.matcher,
								      &tracker->stack, true));
	}
	tw_gap_survey_free(survey);
	return !survey->builder.failed;
}

void tw_gap_survey_free(struct tw_gap_survey *survey)
{
	tw_tracker_free(&survey->tracker);
	tw_builder_free(&survey->builder);
	tw_vec_free(&survey->sums);
}
