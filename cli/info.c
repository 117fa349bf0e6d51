/* info.c: the command that sums up a recording. */
#include "output/commands/info.h"
#include "cli/reading.h"

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	reading->allow_undecodable = true;
	reading->summary = NULL;
	return tw_show_info(&reading->query, err);
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	{ 0 },
};

const struct tw_verb tw_verb_info = {
	.name = "info",
	.operands = "[FILE]",
	.summary = "Sum up a recording",
	.description =
		"Decodes a recording, and shows its source, its clock and the resolution that it "
		"really has, how much of the run it covers, its threads and totals, its gaps, and "
		"the images that cannot be found.",
	.example = "tickwise info\n"
		   "tickwise info perf.data --format json",
	.max_operands = 1,
	.groups = TW_READING_GROUPS(tw_track_options, showing),
	.settings_size = sizeof(struct tw_reading_options),
	.with_summary = TW_USES_CALLS,
	.run = tw_read,
	.show = show,
};
