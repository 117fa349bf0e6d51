/* gap_survey.h: the pass over a track that learns which frames live through its gaps. */
#pragma once

#include "decoder/callstack/tracker.h"

// Must not move once it has begun.
struct tw_gap_survey {
	struct tw_builder builder;
	tw_costs sums; // what the builder adds its spans to, unread
	struct tw_call_tracker tracker;
};

// `real` is the tracker that will take the verdicts from its matcher.
void tw_gap_survey_begin(struct tw_gap_survey *survey, const struct tw_track *track,
			 struct tw_call_tracker *real, struct tw_error *err);
// For a survey of the next part of a track: starts from where its real tracker is. That then takes
// its verdicts from this survey, and `kept` takes over the one of a gap that it is in.
void tw_gap_survey_resume(struct tw_gap_survey *survey, struct tw_call_tracker *real,
			  struct tw_gap_verdict *kept, struct tw_error *err);
// False after a failure.
bool tw_gap_survey_add(struct tw_gap_survey *survey, const struct tw_branch_batch *batch);
// Completes the matcher's verdicts, and frees the survey. False if it has failed.
bool tw_gap_survey_end(struct tw_gap_survey *survey);
void tw_gap_survey_free(struct tw_gap_survey *survey);
