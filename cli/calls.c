/* calls.c: the command that shows the call timeline. */
#include "output/commands/calls.h"
#include "cli/reading.h"

struct calls_settings {
	struct tw_reading_options reading;
	struct tw_calls_options calls;
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct calls_settings *settings = reading->settings;
	return tw_show_calls(&reading->query, &settings->calls, err);
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	TW_READ_INLINE,
	TW_READ_MAX_DEPTH,
	TW_READ_MIN_DURATION,
	TW_OPTION_IN(struct calls_settings, "sort", "start|duration|self|instructions", CHOICE,
		     calls.order, "Any but start gives a list, largest first"),
	TW_READ_LIMIT,
	TW_OPTION_IN(struct calls_settings, "all", NULL, FLAG, calls.all,
		     "Show everything, not only the trigger calls"),
	TW_OPTION_IN(struct calls_settings, "no-fold", NULL, FLAG, calls.unfolded,
		     "Give every repeated call its own line"),
	{ 0 },
};

const struct tw_verb tw_verb_calls = {
	.name = "calls",
	.operands = "[FILE]",
	.summary = "Show the call timeline",
	.description =
		"Shows the calls of each snapshot and thread in order of entry, as an indented "
		"tree. Text folds repeated calls, and shows only the trigger calls where there "
		"are any. CSV and JSON have a row for every call.",
	.example = "tickwise calls --max-depth 3\n"
		   "tickwise calls --function parse --call slowest\n"
		   "tickwise calls --sort self --limit 10",
	.max_operands = 1,
	.groups = TW_READING_GROUPS(tw_filter_options, showing),
	.settings_size = sizeof(struct calls_settings),
	.run = tw_read,
	.show = show,
};
