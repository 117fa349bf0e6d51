/* diff.c: the command that compares two recordings. */
#include "output/commands/diff.h"
#include "base/cleanup.h"
#include "cli/notes.h"
#include "cli/reading.h"
#include "decoder/timeline/resolve.h"

#include <string.h>

struct diff_settings {
	struct tw_reading_options reading;
	enum tw_metric metric;
	enum tw_stat stat;
	const char *max_regression;
};

// Recordings of one trigger are compared by its calls, if --stat asks for that or their totals say
// nothing.
static bool default_to_trigger(enum tw_stat stat, struct tw_query *old, struct tw_query *new,
			       struct tw_error *err)
{
	struct tw_extent before = tw_extent_of(old->timeline, &old->filter);
	struct tw_extent after = tw_extent_of(new->timeline, &new->filter);
	if (old->filter.function || (stat == TW_STAT_MEAN && tw_extents_match(before, after)))
		return true;
	const struct tw_recording *recording = tw_timeline_recording(old->timeline);
	const char *trigger = recording->setup.trigger;
	const char *other = tw_timeline_recording(new->timeline)->setup.trigger;
	bool on_entry =
		recording->snapshots.len && recording->snapshots.items->reason == TW_REASON_ENTRY;
	if (!trigger || !other || strcmp(trigger, other) != 0 || on_entry)
		return stat == TW_STAT_MEAN ||
		       tw_fail(err, TW_USAGE, "name it with --function",
			       "--stat %s is of the calls of one function", tw_stat_name(stat));
	old->filter.function = new->filter.function = trigger;
	return tw_timeline_resolve(old->timeline, &old->filter, err) &&
	       tw_timeline_resolve(new->timeline, &new->filter, err);
}

static bool compare(const struct diff_settings *settings, const struct tw_arguments *arguments,
		    struct tw_reading *old, struct tw_reading *new, struct tw_error *err)
{
	struct tw_diff_options options = { settings->metric, settings->stat,
					   .gated = settings->max_regression };
	if (arguments->count == 1)
		return tw_fail(err, TW_USAGE, "give both OLD and NEW, or neither",
			       "diff needs two recordings");
	if (options.gated &&
	    !tw_parse_percent(settings->max_regression, &options.max_regression, err))
		return tw_fail(err, TW_USAGE, "write it as in 10, 2.5 or 10%",
			       "--max-regression: '%s' is not a percentage",
			       settings->max_regression);
	const char *old_path =
		arguments->count ? arguments->operands[0] : TW_DEFAULT_RECORDING ".old";
	const char *new_path = arguments->count ? arguments->operands[1] : TW_DEFAULT_RECORDING;
	if (!tw_reading_open(old, &settings->reading, arguments, old_path, err) ||
	    !tw_reading_open(new, &settings->reading, arguments, new_path, err) ||
	    !default_to_trigger(settings->stat, &old->query, &new->query, err))
		return false;
	// FUNC may be inlined in only one of the builds.
	old->query.filter.inlined |= new->query.filter.inlined;
	new->query.filter.inlined = old->query.filter.inlined;
	old->label = "Old";
	new->label = "New";
	new->follows_summary = true;
	struct tw_query queries[] = { old->query, new->query };
	struct tw_diff_result result = { 0 };
	bool ok = tw_show_diff(queries, &options, &result, err), strict = settings->reading.strict;
	const char *function = queries->filter.function;
	if (result.whole_run && !old->query.filter.summary)
		tw_reading_set_losses(old, tw_losses_of_trigger(old->query.timeline, function));
	if (result.whole_run && !new->query.filter.summary)
		tw_reading_set_losses(new, tw_losses_of_trigger(new->query.timeline, function));
	if (result.gate == TW_GATE_FAILED || (strict && result.gate != TW_GATE_PASSED))
		new->status = TW_EXIT_CHECK;
	if (!ok && err->code == TW_NOT_FOUND && strict && options.gated)
		old->status = TW_EXIT_CHECK;
	return ok || err->code == TW_STOPPED;
}

static int run(void *context, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct diff_settings *settings = context;
	// The two recordings share most of their libraries, and so the notes about those.
	tw_cleanup(tw_close_file) FILE *notes = tw_open_notes_once();
	settings->reading.image_notes = notes;
	tw_cleanup(tw_reading_close) struct tw_reading old = { 0 }, new = { 0 };
	int status = tw_reading_finish(&old, compare(settings, arguments, &old, &new, err), err);
	if (err->code != TW_OK)
		return status;
	int new_status = tw_reading_finish(&new, true, err);
	return new_status ? new_status : status;
}

static const struct tw_option choosing[] = {
	TW_READ_SNAPSHOT, TW_READ_THREAD, TW_READ_FROM, TW_READ_UNTIL, TW_READ_FUNCTION, { 0 },
};

static const struct tw_option comparing[] = {
	TW_OPTION_IN(struct diff_settings, "metric", "time|instructions", CHOICE, metric,
		     "What is compared (default: time)"),
	TW_OPTION_IN(struct diff_settings, "stat", "mean|p50|p90|p99", CHOICE, stat,
		     "What is compared of the calls of --function (default: mean)"),
	TW_OPTION_IN(
		struct diff_settings, "max-regression", "PCT", TEXT, max_regression,
		"Exit with 3 if the total, or a call of --function, grew by more than PCT percent and that is not noise; with --strict, also if that cannot be judged"),
	TW_READ_ON_CPU,
	{ 0 },
};

static const struct tw_option showing[] = { TW_READ_FORMAT, TW_READ_INLINE, TW_READ_LIMIT, { 0 } };

static const struct tw_option_group groups[] = {
	{ "Comparing", comparing, 0 },
	{ "Choosing", choosing, 0 },
	{ "Showing", showing, 0 },
	{ "Decoding", tw_decoding_options, 0 },
	{ 0 },
};

const struct tw_verb tw_verb_diff = {
	.name = "diff",
	.operands = "[OLD NEW]",
	.summary = "Show what changed between two recordings",
	.description =
		"Compares two recordings, also of different builds, by function: calls, and time "
		"or instructions per call, with a confidence interval. By default it compares "
		"tickwise.data.old with tickwise.data, which are the last two runs. Recordings "
		"from different sources or with different probes get a warning, and no gate.\n\n"
		"Only equal work is compared: whole runs, a region with a region, or a call with a "
		"call. Recordings of one trigger are compared by its calls, over the whole run if "
		"it timed them all. Totals of what fitted in a ring buffer get no verdict.",
	.example =
		"tickwise diff\n"
		"tickwise diff before.data after.data --function parse --stat p50 --max-regression 10 --strict",
	.max_operands = 2,
	.groups = groups,
	.settings_size = sizeof(struct diff_settings),
	.with_summary = TW_USES_CALLS,
	.run = run,
};
