// run.c: the `run` command.
#include "cli/recording_options.h"

static int run(void *settings, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct tw_record_options *options = settings;
	options->command = arguments->operands;
	struct tw_outcome outcome;
	int failure = 0;
	if (!tw_record_and_report(options, arguments, &outcome, err)) {
		// Printed now, as the program may run on for a long time.
		tw_error_print(stderr, err);
		failure = outcome.exec_error ? 0 : tw_recording_failure(err);
	} else if (outcome.interrupted) {
		tw_note(stderr,
			"waiting for the program to end; further signals are passed on to it");
	}
	err->code = TW_OK;
	int status = tw_record_close(&outcome);
	return failure ? failure : status;
}

const struct tw_verb tw_verb_run = {
	.name = "run",
	.operands = "-- COMMAND [ARG...]",
	.summary = "Run a command and record it",
	.description =
		"Records the command, its threads and its child processes into a ring per thread, and "
		"writes a snapshot of the rings when a trigger fires. With no trigger hit, it writes "
		"one at exit, at a crash, at the end of --duration or on Ctrl-C. SIGUSR2 takes one at "
		"any time. When recording stops, the command runs on at full speed.\n\n"
		"The exit status is the command's own, or 125 if recording failed.",
	.example = "tickwise run --trigger handle_request --slower-than 100us -- ./server\n"
		   "tickwise run --source step --region parse -- ./parser input.txt",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.takes_command = true,
	.groups = tw_recording_groups,
	.settings_size = sizeof(struct tw_record_options),
	.defaults = &tw_recording_defaults,
	.run = run,
};
