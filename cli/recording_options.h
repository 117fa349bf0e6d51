/* recording_options.h: what `run` and `attach` share: their options, and their final messages. */
#pragma once

#include "cli/verb.h"
#include "collector/control/record.h"

extern const struct tw_option_group tw_recording_groups[];
extern const struct tw_record_options tw_recording_defaults;

// Records, and prints what was written and whether the trigger was hit.
bool tw_record_and_report(struct tw_record_options *options, const struct tw_arguments *arguments,
			  struct tw_outcome *outcome, struct tw_error *err);
int tw_recording_failure(const struct tw_error *err);
