/* latency.c: the command that shows how long a function's calls take. */
#include "output/commands/latency.h"
#include "cli/reading.h"

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	return tw_show_latency(&reading->query, &reading->relevant_losses, err);
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	TW_READ_INLINE,
	TW_READ_ON_CPU,
	TW_READING_OPTION("limit", "N", POSITIVE, limit, "List the N slowest calls (default: 5)"),
	{ 0 },
};

const struct tw_verb tw_verb_latency = {
	.name = "latency",
	.operands = "FUNC [FILE]",
	.summary = "Show the distribution of a function's durations",
	.description =
		"Shows the percentiles, mean and deviation of the durations of FUNC's calls, a "
		"histogram, and the slowest calls, each with the command that shows it. Where a "
		"trigger timed every call of the run, the figures are of all those. A call that "
		"the trace holds only in part is left out, unless the trigger timed it.",
	.example = "tickwise latency parse\n"
		   "tickwise latency parse --thread 'worker*' --format json",
	.min_operands = 1,
	.max_operands = 2,
	.groups = TW_READING_GROUPS(tw_range_options, showing),
	.settings_size = sizeof(struct tw_reading_options),
	.run = tw_read,
	.show = show,
};
