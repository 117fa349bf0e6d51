/* snapshots.c: the command that lists a recording's snapshots. */
#include "output/commands/snapshots.h"
#include "cli/reading.h"

struct snapshots_settings {
	struct tw_reading_options reading;
	enum tw_snapshot_order order;
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct snapshots_settings *settings = reading->settings;
	reading->allow_undecodable = true;
	reading->ignored_losses = ~TW_LOSSES_OF_SNAPSHOTS;
	return tw_show_snapshots(&reading->query, settings->order, err);
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	TW_READ_MIN_DURATION,
	TW_OPTION_IN(struct snapshots_settings, "sort", "snapshot|duration|history", CHOICE, order,
		     "Any but snapshot is largest first"),
	TW_READ_LIMIT,
	{ 0 },
};

const struct tw_verb tw_verb_snapshots = {
	.name = "snapshots",
	.operands = "[FILE]",
	.summary = "List the snapshots, with why and when each was taken",
	.description =
		"Shows why and when each snapshot was taken, by the wall clock so that it can be "
		"matched with logs, which function fired, how long its call took, that call's "
		"arguments and what --capture kept of it, and how much history it holds. CSV and "
		"JSON have all six argument registers and the return value.",
	.example = "tickwise snapshots\n"
		   "tickwise snapshots --min-duration 100us --format csv",
	.max_operands = 1,
	.groups = TW_READING_GROUPS(tw_track_options, showing),
	.settings_size = sizeof(struct snapshots_settings),
	.with_summary = TW_USES_NO_TRACE,
	.run = tw_read,
	.show = show,
};
