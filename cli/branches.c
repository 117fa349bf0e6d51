/* branches.c: the command that lists every executed branch. */
#include "output/commands/branches.h"
#include "cli/reading.h"

struct branches_settings {
	struct tw_reading_options reading;
	bool lines;
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct branches_settings *settings = reading->settings;
	return tw_show_branches(&reading->query, settings->lines, err);
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	TW_READING_OPTION("inline", NULL, FLAG, inlined, "Name inlined functions too"),
	TW_READ_LIMIT,
	TW_OPTION_IN(struct branches_settings, "lines", NULL, FLAG, lines,
		     "Add source lines to CSV and JSON"),
	{ 0 },
};

const struct tw_verb tw_verb_branches = {
	.name = "branches",
	.operands = "[FILE]",
	.summary = "List every executed branch, with its time",
	.description =
		"Lists every branch that ran, taken or not, with its time, the bounds of that "
		"time, its functions and its source lines. It needs the source pt or step.",
	.example = "tickwise branches --call slowest\n"
		   "tickwise branches --function parse --lines --format csv",
	.max_operands = 1,
	.groups = TW_READING_GROUPS(tw_filter_options, showing),
	.settings_size = sizeof(struct branches_settings),
	.run = tw_read,
	.show = show,
};
