/* recording_options.h: what `run` and `attach` share: their options, and their final messages. */
#pragma once

#include "cli/verb.h"
#include "collector/control/record.h"

#define TW_RECORD_OPTION(...) TW_OPTION_IN(struct tw_record_options, __VA_ARGS__)

// Those that `top` has too.
#define TW_RECORD_SOURCE \
	TW_RECORD_OPTION( \
		"source", "auto|pt|probe|step", CHOICE, source, \
		"Every branch by hardware (pt), calls by patching (probe), or every branch on any CPU, counted in instructions (step)")
#define TW_RECORD_BUFFER TW_RECORD_OPTION("buffer", "SIZE", SIZE, buffer, "History per thread (4M)")
#define TW_RECORD_TIMING \
	TW_RECORD_OPTION( \
		"timing", "precise|balanced|light", CHOICE, timing, \
		"The finest times; under pt, fewer overflows and longer history (balanced); or the least overhead, with wider bounds")
#define TW_RECORD_ONLY \
	TW_RECORD_OPTION("only", "GLOB", TEXTS, only, \
			 "Probe only these functions, in libraries too; repeatable")
#define TW_RECORD_EXCEPT \
	TW_RECORD_OPTION("except", "GLOB", TEXTS, except, \
			 "Do not probe these functions; repeatable")
#define TW_RECORD_DURATION \
	TW_RECORD_OPTION("duration", "DUR", DURATION, duration, "Stop after this long")

extern const struct tw_option_group tw_recording_groups[];
extern const struct tw_record_options tw_recording_defaults;

// Records, and prints what was written and whether the trigger was hit.
bool tw_record_and_report(struct tw_record_options *options, const struct tw_arguments *arguments,
			  struct tw_outcome *outcome, struct tw_error *err);
int tw_recording_failure(const struct tw_error *err);

// Refuses a duration of zero.
bool tw_check_durations(const struct tw_record_options *options,
			const struct tw_arguments *arguments, struct tw_error *err);
// Says what was written.
void tw_print_outcome(const struct tw_record_options *options, const struct tw_outcome *outcome);
bool tw_parse_pid(const char *text, int32_t *out, struct tw_error *err);
