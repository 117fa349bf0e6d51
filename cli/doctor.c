/* doctor.c: says what this machine can trace. */
#include "cli/self_test.h"
#include "cli/verb.h"
#include "collector/doctor/checks.h"

struct doctor_settings {
	bool self_test;
};

static const struct tw_option options[] = {
	{ .name = "self-test",
	  .type = TW_OPTION_FLAG,
	  .offset = offsetof(struct doctor_settings, self_test),
	  .help = "Trace a built-in workload with Intel PT, and check the result" },
	{ 0 },
};

static int run(void *context, const struct tw_arguments *arguments, struct tw_error *err)
{
	(void)arguments;
	const struct doctor_settings *settings = context;
	if (settings->self_test)
		return tw_self_test(err) ? TW_EXIT_OK : TW_EXIT_FAILURE;
	return tw_doctor_check(stdout) ? TW_EXIT_OK : TW_EXIT_FAILURE;
}

const struct tw_verb tw_verb_doctor = {
	.name = "doctor",
	.operands = "",
	.summary = "Say what this machine can trace, why not more, and the remedy",
	.description =
		"Tries each source, attaching and perf events on processes of its own, and changes nothing. It exits with 1 if no source works.\n\n"
		"--self-test needs Intel PT. It records a workload whose calls and durations are known, and prints a short report that can be pasted into a bug. It exits with 1 if a check fails.",
	.example = "tickwise doctor\ntickwise doctor --self-test",
	.groups = (const struct tw_option_group[]){ { "Options", options, 0 }, { 0 } },
	.settings_size = sizeof(struct doctor_settings),
	.run = run,
};
