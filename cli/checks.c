/* checks.c: the command that counts the safety checks that ran. */
#include "output/commands/checks.h"
#include "cli/reading.h"

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	return tw_show_checks(&reading->query, err);
}

static int run(void *settings, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct tw_reading_options *options = settings;
	options->needs_trace = options->function ? "--function" : NULL;
	return tw_read(settings, arguments, err);
}

static const struct tw_option showing[] = { TW_READ_FORMAT, TW_READ_LIMIT, { 0 } };

const struct tw_verb tw_verb_checks = {
	.name = "checks",
	.operands = "[FILE]",
	.summary = "Count the bounds, overflow and assertion checks that ran, by source line",
	.description =
		"Counts the conditional branches that only guard against a failure: Rust's bounds, "
		"overflow and unwrap checks, assert, the stack protector and libstdc++'s "
		"assertions. A check in inlined library code counts at the line that uses it. It "
		"needs the source pt or step.",
	.example = "tickwise checks\n"
		   "tickwise checks --function parse --format csv",
	.max_operands = 1,
	.groups = TW_READING_GROUPS(tw_filter_options, showing),
	.settings_size = sizeof(struct tw_reading_options),
	.with_summary = TW_USES_CODE,
	.run = run,
	.show = show,
};
