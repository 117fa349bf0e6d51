/* annotate.c: the command that shows a function's code with its counts and times. */
#include "output/commands/annotate.h"
#include "cli/reading.h"

struct annotate_settings {
	struct tw_reading_options reading;
	struct tw_annotate_options annotate;
	tw_texts sources;
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct annotate_settings *settings = reading->settings;
	struct tw_annotate_options options = settings->annotate;
	options.sources = (struct tw_search){ settings->sources.items, settings->sources.len,
					      .notes = stderr };
	return tw_show_annotation(&reading->query, &options, err);
}

static const struct tw_option choosing[] = {
	TW_READ_SNAPSHOT, TW_READ_THREAD, TW_READ_FROM, TW_READ_UNTIL, TW_READ_CALL, { 0 },
};

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	TW_READ_LIMIT,
	TW_OPTION_IN(struct annotate_settings, "all", NULL, FLAG, annotate.all,
		     "Also list the code that did not run, and every indirect target"),
	TW_OPTION_IN(struct annotate_settings, "syntax", "att|intel", CHOICE, annotate.syntax,
		     "How instructions are written"),
	TW_OPTION_IN(struct annotate_settings, "sources", "PATH", TEXTS, sources,
		     "A folder that holds the source files, if they have moved"),
	{ 0 },
};

const struct tw_verb tw_verb_annotate = {
	.name = "annotate",
	.operands = "FUNC [FILE]",
	.summary = "Show a function's source and disassembly, with exact counts and time",
	.description =
		"Lists the instructions of FUNC under their source lines, with how often each ran, "
		"how often each branch was taken and where indirect ones went. Under pt it adds "
		"each block's time, cycles per execution and instructions per cycle, and marks "
		"stalls and the loads in them. It needs the source pt or step.",
	.example = "tickwise annotate parse\n"
		   "tickwise annotate parse --call slowest --syntax intel",
	.min_operands = 1,
	.max_operands = 2,
	.groups = TW_READING_GROUPS(choosing, showing),
	.settings_size = sizeof(struct annotate_settings),
	.with_summary = TW_USES_CODE,
	.run = tw_read,
	.show = show,
};
