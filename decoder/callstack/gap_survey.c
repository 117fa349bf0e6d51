#include "decoder/callstack/gap_survey.h"

void tw_gap_survey_begin(struct tw_gap_survey *survey, const struct tw_track *track,
			 struct tw_gap_matcher *matcher, struct tw_error *err)
{
	*survey = (struct tw_gap_survey){ .builder = { .err = err, .order.sums = &survey->sums } };
	tw_gap_matcher_reset(matcher);
	tw_builder_begin(&survey->builder, &(struct tw_time_range){ track, 0, TW_TIME_MAX, 0 },
			 TW_PASS_SUMS, (struct tw_trigger_match){ .function = UINT32_MAX });
	// Time in the kernel changes no frame, so it is not worked out.
	tw_tracker_init(&survey->tracker, &(struct tw_track_list){ .unit = TW_UNIT_INSTRUCTIONS },
			matcher, false, &survey->builder);
	tw_tracker_begin(&survey->tracker, track->thread, false);
	survey->tracker.stack.surveying = true;
}

bool tw_gap_survey_add(struct tw_gap_survey *survey, const struct tw_branch_batch *batch)
{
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
	tw_tracker_free(tracker);
	tw_builder_free(&survey->builder);
	tw_vec_free(&survey->sums);
	return !survey->builder.failed;
}
