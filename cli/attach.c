// attach.c: the `attach` command.
#include "cli/recording_options.h"

static int attach(void *settings, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct tw_record_options *options = settings;
	if (!tw_parse_pid(arguments->operands[0], &options->pid, err))
		return TW_EXIT_USAGE;
	struct tw_outcome outcome;
	bool recorded = tw_record_and_report(options, arguments, &outcome, err);
	tw_record_close(&outcome);
	if (!recorded)
		return tw_recording_failure(err);
	err->code = TW_OK;
	return tw_trigger_name(options) && !outcome.hit ? TW_EXIT_NO_HIT : TW_EXIT_OK;
}

const struct tw_verb tw_verb_attach = {
	.name = "attach",
	.operands = "PID",
	.summary = "Record a program that is already running",
	.description =
		"Records all threads of the process, and the threads and processes that it starts from "
		"now on, with the triggers of `run`. When recording stops, even by kill -9, the program "
		"is let go as it was. Probes patch its code, so they are used only if asked for; on a busy program, bound their cost with --max-overhead.\n\n"
		"The exit status is 4 if the trigger was never hit, and 125 if recording failed.",
	.example =
		"tickwise attach --trigger handle_request --slowest 3 --duration 10s 4242\n"
		"tickwise attach --source probe --max-overhead 10 --trigger handle_request --slowest 3 4242",
	.min_operands = 1,
	.max_operands = 1,
	.groups = tw_recording_groups,
	.settings_size = sizeof(struct tw_record_options),
	.defaults = &tw_recording_defaults,
	.run = attach,
};
