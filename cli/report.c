/* report.c: the command that shows the flat profile. */
#include "output/commands/report.h"
#include "cli/reading.h"

struct report_settings {
	struct tw_reading_options reading;
	struct tw_group_options groups;
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct report_settings *settings = reading->settings;
	return tw_show_report(&reading->query, &settings->groups, err);
}

static int run(void *context, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct report_settings *settings = context;
	if (settings->groups.grouping == TW_BY_THREAD)
		settings->reading.needs_trace = "--by thread";
	return tw_read(context, arguments, err);
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	TW_READ_INLINE,
	TW_OPTION_IN(struct report_settings, "by", "function|image|file|thread", CHOICE,
		     groups.grouping, "What a row sums up"),
	TW_OPTION_IN(struct report_settings, "sort", "self|total|calls|instructions|function",
		     CHOICE, groups.order, "The order of the rows (default: self)"),
	TW_READ_MIN_DURATION,
	TW_READ_LIMIT,
	{ 0 },
};

const struct tw_verb tw_verb_report = {
	.name = "report",
	.operands = "[FILE]",
	.summary = "Show the flat profile, with exact call counts",
	.description =
		"Shows each function's own time, its total time with its callees, and how often "
		"it was called. A total counts recursive time once. A call that began before the "
		"trace adds its time, but is not counted as a call.",
	.example = "tickwise report --limit 20\n"
		   "tickwise report --function parse --inline --sort total",
	.max_operands = 1,
	.groups = TW_READING_GROUPS(tw_filter_options, showing),
	.settings_size = sizeof(struct report_settings),
	.with_summary = TW_USES_CALLS,
	.run = run,
	.show = show,
};
