#include "cli/recording_options.h"

#include "base/cleanup.h"
#include "decoder/live/reducer.h"
#include "decoder/probe/overhead.h"
#include "output/commands/query.h"

#include <sys/stat.h>

static const struct tw_option recording[] = {
	{ "output", "FILE", TW_OPTION_TEXT, offsetof(struct tw_record_options, output),
	  "Where to write (tickwise.data); an existing file becomes FILE.old", 'o' },
	TW_RECORD_SOURCE,
	TW_RECORD_OPTION(
		"stepping", "translate|trap", CHOICE, stepping,
		"How step runs the program: as a translated copy, or far slower, an instruction at a time"),
	TW_RECORD_BUFFER,
	TW_RECORD_OPTION("full", NULL, FLAG, full, "Keep everything, from start to exit"),
	TW_RECORD_OPTION(
		"summary", NULL, FLAG, summary,
		"Keep exact counts, times and histograms of the whole run in place of its trace"),
	TW_RECORD_TIMING,
	TW_RECORD_OPTION("kernel", NULL, FLAG, kernel,
			 "Under pt: trace the kernel too, and keep its code; needs root"),
	TW_RECORD_OPTION("event", "NAME[/PERIOD]", TEXTS, sampling.events,
			 "Sample this perf event too, such as cache-misses; repeatable"),
	TW_RECORD_OPTION("no-tracepoints", NULL, FLAG, sampling.no_tracepoints,
			 "Do not trace system calls and wake-ups, even where that is allowed"),
	TW_RECORD_ONLY,
	TW_RECORD_EXCEPT,
	TW_RECORD_OPTION(
		"max-overhead", "PCT", PERCENT, max_overhead,
		"Take probes off the hottest short functions until they add less than this to the CPU time"),
	{ 0 },
};

static const struct tw_option triggers[] = {
	TW_RECORD_OPTION("trigger", "FUNC", FUNCS, trigger,
			 "Snapshot when a call of FUNC, a name or a glob, returns; repeatable"),
	TW_RECORD_OPTION("trigger-entry", "FUNC", FUNCS, trigger_entry,
			 "Snapshot when FUNC, or FILE:LINE, is reached; repeatable"),
	TW_RECORD_OPTION("slower-than", "DUR", DURATION, slower_than,
			 "With --trigger: only calls that took longer"),
	TW_RECORD_OPTION("slowest", "N", POSITIVE, slowest,
			 "With --trigger: keep the N slowest calls of the run"),
	TW_RECORD_OPTION("on-cpu", NULL, FLAG, sampling.on_cpu,
			 "With those two: judge a call by its time on the CPU"),
	TW_RECORD_OPTION("region", "FUNC", FUNCS, region,
			 "Record only inside calls of FUNC, a snapshot each; repeatable"),
	TW_RECORD_OPTION(
		"capture", "EXPR", TEXTS, captures,
		"Keep a value of each trigger call: arg0 to arg5, ret, or a path such as 'req->id'; EXPR:str reads a string; repeatable"),
	TW_RECORD_OPTION("every", "DUR", DURATION, every, "Snapshot at intervals"),
	TW_RECORD_OPTION("skip", "N", COUNT, skip, "Ignore the first N hits"),
	{ 0 },
};

static const struct tw_option limits[] = {
	TW_RECORD_OPTION("max-snapshots", "N", POSITIVE, max_snapshots,
			 "Stop after N snapshots (1 with a trigger, else no limit)"),
	TW_RECORD_DURATION,
	TW_RECORD_OPTION("max-size", "SIZE", SIZE, max_size, "Stop at this file size (2G)"),
	{ 0 },
};

const struct tw_option_group tw_recording_groups[] = {
	{ "Recording", recording, 0 },
	{ "When to take a snapshot", triggers, 0 },
	{ "When to stop", limits, 0 },
	{ 0 },
};

const struct tw_record_options tw_recording_defaults = { .output = TW_DEFAULT_RECORDING };

bool tw_check_durations(const struct tw_record_options *options,
			const struct tw_arguments *arguments, struct tw_error *err)
{
	for (const struct tw_option_group *group = tw_recording_groups; group->title; group++) {
		for (const struct tw_option *option = group->options; option->name; option++) {
			const void *field = (const char *)options + option->offset;
			if (option->type == TW_OPTION_DURATION &&
			    tw_option_given(arguments, option->name) &&
			    !((const struct tw_duration *)field)->value)
				return tw_fail(err, TW_USAGE, "give a duration above zero",
					       "--%s is zero", option->name);
		}
	}
	return true;
}

void tw_print_outcome(const struct tw_record_options *options, const struct tw_outcome *outcome)
{
	const char *name = tw_trigger_name(options);
	if (name && !outcome->hit)
		tw_note(stderr, "%s was never hit%s", name,
			options->slower_than.value ? " by a call that slow"
			: options->skip            ? " after those skipped"
						   : "");
	if (options->summary && !outcome->snapshots)
		tw_note(stderr, "wrote a summary (%s) to %s", tw_show_size(outcome->bytes).text,
			options->output);
	else
		tw_note(stderr, "wrote %s%s snapshot%s (%s) to %s",
			options->summary ? "a summary and " : "",
			tw_show_count(outcome->snapshots).text, outcome->snapshots == 1 ? "" : "s",
			tw_show_size(outcome->bytes).text, options->output);
}

// The collector copies the probes' events without reading them, so their cost is measured from the
// finished file. That reads every event, so it is left to the reading commands if the file is
// large, or if the user has already set a bound.
static void warn_of_overhead(const struct tw_record_options *options,
			     const struct tw_outcome *outcome)
{
	enum { MAX_READ_BYTES = 32 << 20 };
	if (!outcome->has_probes || !outcome->snapshots || outcome->bytes > MAX_READ_BYTES ||
	    options->max_overhead > 0)
		return;
	struct stat status;
	struct tw_error ignored; // the recording has succeeded all the same
	tw_cleanup(tw_recording_close) struct tw_recording *written = NULL;
	if (!stat(options->output, &status) && S_ISREG(status.st_mode) &&
	    tw_recording_open(options->output, &(struct tw_search){ 0 }, &written, &ignored))
		tw_advise_on_overhead(written, true, stderr, &ignored);
}

bool tw_record_and_report(struct tw_record_options *options, const struct tw_arguments *arguments,
			  struct tw_outcome *outcome, struct tw_error *err)
{
	*outcome = (struct tw_outcome){ .signal_fd = -1 };
	tw_cleanup(tw_reducer_destroy) struct tw_reducer *reducer = NULL;
	if (!tw_check_durations(options, arguments, err) ||
	    (options->summary && !tw_reducer_create(&reducer, err)))
		return false;
	options->listener = reducer ? tw_reducer_listener(reducer) : NULL;
	if (!tw_record(options, stderr, outcome, err))
		return false;
	warn_of_overhead(options, outcome);
	if (outcome->has_file)
		tw_print_outcome(options, outcome);
	return true;
}

int tw_recording_failure(const struct tw_error *err)
{
	return err->code == TW_USAGE ? TW_EXIT_USAGE : TW_EXIT_RECORDER;
}

bool tw_parse_pid(const char *text, int32_t *out, struct tw_error *err)
{
	char *end;
	long pid = strtol(text, &end, 10);
	*out = (int32_t)pid;
	return (!*end && pid > 0 && pid <= INT32_MAX) ||
	       tw_fail(err, TW_USAGE, "'pgrep NAME' gives a program's pid", "'%s' is not a pid",
		       text);
}
