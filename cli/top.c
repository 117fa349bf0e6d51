// top.c: the `top` command.
#include "base/cleanup.h"
#include "cli/reading.h"
#include "cli/recording_options.h"
#include "cli/viewer.h"

#include <fcntl.h>
#include <locale.h>

#define DEFAULT_OVERHEAD 0.10
#define MILLISECOND (1000000LL * TW_TIME_SCALE)
#define SHORTEST_INTERVAL (10 * MILLISECOND)

struct top_settings {
	struct tw_record_options recording;
	struct tw_viewer_options viewing;
};

// A lone number is a pid, unless it follows "--".
static bool choose_program(struct tw_record_options *options, const struct tw_arguments *arguments,
			   struct tw_error *err)
{
	const char *first = arguments->operands[0];
	if (first[strspn(first, "0123456789")] || !strcmp(arguments->operands[-1], "--")) {
		options->command = arguments->operands;
		return true;
	}
	if (arguments->count > 1)
		return tw_fail(err, TW_USAGE, "put the options before the pid",
			       "top does not expect '%s'", arguments->operands[1]);
	return tw_parse_pid(first, &options->pid, err);
}

static bool complete_options(struct top_settings *settings, const struct tw_arguments *arguments,
			     struct tw_error *err)
{
	struct tw_record_options *options = &settings->recording;
	const struct tw_viewer_options *viewing = &settings->viewing;
	if (viewing->interval.unit != TW_UNIT_NS || viewing->interval.value < SHORTEST_INTERVAL)
		return tw_fail(err, TW_USAGE, "write it as in 1s or 250ms",
			       "--interval must be a time of at least 10ms");
	if (viewing->filter && strlen(viewing->filter) >= TW_TYPED_BYTES)
		return tw_fail(err, TW_USAGE, "give a part of the name",
			       "--filter takes up to %d bytes", TW_TYPED_BYTES - 1);
	options->overhead_is_default = !options->max_overhead;
	options->max_overhead = options->max_overhead ?: DEFAULT_OVERHEAD;
	options->output_needs_snapshot = !options->output;
	if (!options->output)
		options->output = eaccess(".", W_OK) ? "/dev/null" : TW_DEFAULT_RECORDING;
	return tw_check_durations(options, arguments, err) &&
	       choose_program(options, arguments, err);
}

static int watch(struct top_settings *settings, struct tw_reducer *reducer,
		 struct tw_terminal *terminal, FILE *tables, struct tw_error *err)
{
	struct tw_record_options *options = &settings->recording;
	bool discards = !strcmp(options->output, "/dev/null");
	struct tw_viewer viewer = { .options = &settings->viewing,
				    .reducer = reducer,
				    .terminal = terminal,
				    .tables = tables,
				    .output = discards ? NULL : options->output,
				    .subject.max_overhead = options->max_overhead };
	options->listener = tw_reducer_listener(reducer);
	options->monitor = tw_viewer_monitor(&viewer);
	struct tw_outcome outcome;
	bool holds_notes = terminal && terminal->streams[STDERR_FILENO] >= 0;
	bool recorded = tw_record(options, holds_notes ? terminal->held : stderr, &outcome, err);
	bool shown = tw_viewer_finish(&viewer, recorded ? err : &(struct tw_error){ 0 });
	int failure = (recorded && shown) || outcome.exec_error ? 0 : tw_recording_failure(err);
	if (!recorded || !shown)
		tw_error_print(stderr, err);
	else if (outcome.has_file && !discards)
		tw_print_outcome(options, &outcome);
	err->code = TW_OK;
	// The screen has taken the Ctrl-C that would have ended the command.
	if (outcome.child.pid && viewer.was_quit)
		kill(outcome.child.pid, SIGTERM);
	else if (outcome.child.pid && viewer.has_begun && !outcome.exited)
		tw_note(stderr, "waiting for the program to end; signals are passed on to it");
	int status = tw_record_close(&outcome);
	return failure ? failure : viewer.was_quit ? TW_EXIT_OK : status;
}

// A command's output would break CSV and JSON, so it goes to stderr, and `out` takes stdout's
// place.
static bool set_stdout_aside(FILE **out, struct tw_error *err)
{
	*out = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
	return (*out && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) ||
	       tw_fail_errno(err, "cannot write the output");
}

static int top(void *context, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct top_settings *settings = context;
	if (!complete_options(settings, arguments, err))
		return TW_EXIT_USAGE;
	// All output is UTF-8, whatever the user's locale.
	bool on_screen = settings->viewing.format == TW_FORMAT_TEXT && tw_terminal_is_usable() &&
			 setlocale(LC_CTYPE, "C.UTF-8");
	tw_cleanup(tw_reducer_destroy) struct tw_reducer *reducer = NULL;
	tw_cleanup(tw_terminal_release) struct tw_terminal terminal = { 0 };
	tw_cleanup(tw_close_file) FILE *data = NULL;
	bool separates = settings->recording.command && settings->viewing.format != TW_FORMAT_TEXT;
	if (!tw_reducer_create(&reducer, err) || (separates && !set_stdout_aside(&data, err)) ||
	    (on_screen && !tw_terminal_take(&terminal, err)))
		return TW_EXIT_RECORDER;
	return watch(settings, reducer, on_screen ? &terminal : NULL, data ? data : stdout, err);
}

#define VIEWING(...) TW_OPTION_IN(struct tw_viewer_options, __VA_ARGS__)

static const struct tw_option showing[] = {
	VIEWING("interval", "DUR", DURATION, interval, "The time that each table covers (1s)"),
	VIEWING("count", "N", POSITIVE, count, "Stop after N intervals"),
	VIEWING("sort", "self|calls|p50|p99|max|name", CHOICE, order, "The order of the rows"),
	VIEWING("filter", "TEXT", TEXT, filter, "Show only the names that hold this text or glob"),
	VIEWING("limit", "N", POSITIVE, limit, "The most rows in a plain table (20)"),
	TW_FULL_NAMES_OPTION(struct tw_viewer_options),
	TW_FORMAT_OPTION(struct tw_viewer_options),
	{ 0 },
};

static const struct tw_option recording[] = {
	TW_RECORD_SOURCE,
	TW_RECORD_OPTION(
		"max-overhead", "PCT", PERCENT, max_overhead,
		"Take probes off the hottest short functions until they add less than this to the CPU time (10)"),
	TW_RECORD_ONLY,
	TW_RECORD_EXCEPT,
	TW_RECORD_TIMING,
	TW_RECORD_BUFFER,
	{ "output", "FILE", TW_OPTION_TEXT, offsetof(struct tw_record_options, output),
	  "Keep the summary and any snapshots here; by default, tickwise.data is written only for a snapshot",
	  'o' },
	TW_RECORD_OPTION("max-size", "SIZE", SIZE, max_size,
			 "Write no snapshots past this file size (2G)"),
	TW_RECORD_DURATION,
	{ 0 },
};

static const struct top_settings defaults = {
	.recording = { .summary = true, .max_snapshots = UINT64_MAX },
	.viewing = { .interval = { 1000 * MILLISECOND, TW_UNIT_NS }, .limit = 20 },
};

const struct tw_verb tw_verb_top = {
	.name = "top",
	.operands = "PID | -- COMMAND [ARG...]",
	.summary = "Show the busiest functions, live",
	.description =
		"Shows each function's self time, calls a second, median, 99th percentile and maximum, "
		"anew each interval. Keys sort, filter, show a function's callers and histogram, and "
		"take a snapshot of its next slow call for `explain`; ? lists them. Without a terminal "
		"it prints a table each interval.\n\n"
		"Like `attach`, it patches a running program only with --source probe. Probes come off "
		"the hottest functions until they cost less than --max-overhead.\n\n"
		"The exit status is 0, or that of a command which was not quit with a key, or 125 if recording failed.",
	.example = "tickwise top --source probe 4242\n"
		   "tickwise top -- ./server\n"
		   "tickwise top --source probe --count 10 --format csv 4242",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.takes_command = true,
	.groups =
		(const struct tw_option_group[]){
			{ "Showing", showing, offsetof(struct top_settings, viewing) },
			{ "Recording", recording, offsetof(struct top_settings, recording) },
			{ 0 },
		},
	.settings_size = sizeof(struct top_settings),
	.defaults = &defaults,
	.run = top,
};
