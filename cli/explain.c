/* explain.c: the command that tells why a call was slow. */
#include "output/commands/explain.h"
#include "cli/reading.h"

static const struct tw_option choosing[] = {
	TW_READ_SNAPSHOT,
	TW_READ_THREAD,
	TW_READ_FROM,
	TW_READ_UNTIL,
	TW_READING_OPTION("call", "ID|trigger|slowest", TEXT, call,
			  "The call to explain (default: slowest)"),
	{ 0 },
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	reading->ignored_losses = TW_LOSS_UNPROBED; // that time is their callers' own
	return tw_show_explanation(&reading->query, err);
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT, TW_READ_INLINE,
	TW_READ_ON_CPU, TW_READING_OPTION("limit", "N", POSITIVE, limit, "Show at most N causes"),
	{ 0 },
};

const struct tw_verb tw_verb_explain = {
	.name = "explain",
	.operands = "FUNC [FILE]",
	.summary = "Tell why a function's slowest call was slow",
	.description =
		"Compares the slowest call of FUNC, or a chosen one, with its typical calls in "
		"the whole recording, and ranks where the extra time went: a callee that they do "
		"not make, more calls or iterations, the same instructions run more slowly, page "
		"faults, a system call, or time off CPU and the thread behind it. With branches, it also names the source line at which "
		"the paths first part.",
	.example = "tickwise explain handle_request\n"
		   "tickwise explain handle_request --snapshot 3 --call trigger",
	.min_operands = 1,
	.max_operands = 2,
	.groups = TW_READING_GROUPS(choosing, showing),
	.settings_size = sizeof(struct tw_reading_options),
	.run = tw_read,
	.show = show,
};
