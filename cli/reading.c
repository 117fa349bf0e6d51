/* reading.c: what all commands that read a recording share. */
#include "cli/reading.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/table.h"
#include "decoder/timeline/resolve.h"
#include "image/elf/debuginfod.h"
#include "output/commands/caveats.h"
#include "output/commands/coverage.h"
#include "output/commands/summary.h"

#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>

const struct tw_option tw_track_options[] = { TW_READ_SNAPSHOT, TW_READ_THREAD, { 0 } };

const struct tw_option tw_range_options[] = {
	TW_READ_SNAPSHOT, TW_READ_THREAD, TW_READ_FROM, TW_READ_UNTIL, { 0 },
};

const struct tw_option tw_filter_options[] = {
	TW_READ_SNAPSHOT, TW_READ_THREAD,   TW_READ_FROM, TW_READ_UNTIL,
	TW_READ_CALL,     TW_READ_FUNCTION, { 0 },
};

const struct tw_option tw_decoding_options[] = {
	TW_READING_OPTION("engine", "fast|libipt", CHOICE, engine,
			  "The decoder of PT; both give the same result"),
	TW_READING_OPTION("jobs", "N", POSITIVE, jobs, "Decoding threads (default: one per CPU)"),
	TW_READING_OPTION("strict", NULL, FLAG, strict,
			  "Exit with 3 if anything is missing, so that a figure is a lower bound"),
	TW_IMAGES_OPTION(struct tw_reading_options),
	TW_DEBUGINFOD_OPTION(struct tw_reading_options),
	TW_VMLINUX_OPTION(struct tw_reading_options),
	{ 0 },
};

static bool parse_call(const char *text, struct tw_filter *filter, struct tw_error *err)
{
	if (!text)
		filter->call = TW_CALL_ANY;
	else if (!strcmp(text, "trigger"))
		filter->call = TW_CALL_TRIGGER;
	else if (!strcmp(text, "slowest"))
		filter->call = TW_CALL_SLOWEST;
	else if (tw_parse_count(text, &filter->call_id, err))
		filter->call = TW_CALL_ID;
	else
		return tw_fail(err, TW_USAGE,
			       "give an id from 'tickwise calls', 'trigger' or 'slowest'",
			       "--call: '%s' names no call", text);
	return true;
}

// As in ls and ps, COLUMNS overrides the terminal, and counts in a pipe too. 0: there is no limit.
static size_t terminal_width(void)
{
	const char *columns = getenv("COLUMNS");
	uint64_t width;
	struct tw_error ignored;
	if (columns && tw_parse_count(columns, &width, &ignored))
		return TW_MIN(width, UINT16_MAX);
	struct winsize size;
	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) ? 0 : size.ws_col;
}

// Checks and applies the options that do not depend on the recording.
static bool apply_options(struct tw_reading *reading, struct tw_error *err)
{
	const struct tw_reading_options *options = reading->options;
	if (options->jobs > TW_MAX_JOBS)
		return tw_fail(err, TW_USAGE, "give fewer", "--jobs can be at most %d",
			       TW_MAX_JOBS);
	if (tw_option_given(reading->arguments, "until") &&
	    options->until.value <= options->from.value)
		return tw_fail(err, TW_USAGE, "both count from the start of the snapshot",
			       "--until must be later than --from");
	reading->query.filter =
		(struct tw_filter){ .snapshot = TW_MIN(options->snapshot, UINT32_MAX),
				    .thread = options->thread,
				    .function = options->function,
				    .inlined = options->inlined,
				    .on_cpu = options->on_cpu };
	bool limited = tw_option_given(reading->arguments, "max-depth");
	reading->query.max_depth = limited ? TW_MIN(options->max_depth, UINT32_MAX) : UINT32_MAX;
	reading->search = (struct tw_search){ options->images.items, options->images.len,
					      .notes = options->image_notes ?: stderr,
					      .vmlinux = options->vmlinux };
	if (options->debuginfod && !tw_debuginfod_open(stderr, &reading->search.debuginfod, err))
		return false;
	reading->query.search = &reading->search;
	reading->query.limit = options->limit;

	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
	bool colour = isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
		      !(terminal && !strcmp(terminal, "dumb"));
	reading->query.display = (struct tw_display){ stdout, options->format, .colour = colour };
	reading->summary = options->format == TW_FORMAT_TEXT ? stdout : NULL;
	if (!parse_call(options->call, &reading->query.filter, err))
		return false;
	reading->query.chose_slowest = reading->query.filter.call == TW_CALL_SLOWEST;
	return true;
}

// What was asked for that only trace can give; or an empty text.
static struct tw_shown need_for_trace(const struct tw_reading *reading,
				      const struct tw_source_caps *caps)
{
	static const char *const options[] = { "snapshot", "thread", "from",  "until",
					       "call",     "inline", "on-cpu" };
	const struct tw_verb *verb = reading->arguments->verb;
	struct tw_shown need = { "" };
	for (size_t i = 0; i < TW_COUNT(options); i++)
		if (tw_option_given(reading->arguments, options[i]))
			snprintf(need.text, sizeof(need.text), "--%s", options[i]);
	if (reading->options->needs_trace)
		snprintf(need.text, sizeof(need.text), "%s", reading->options->needs_trace);
	if (verb->with_summary == TW_USES_SNAPSHOTS ||
	    (verb->with_summary == TW_USES_CODE && !tw_summary_counts_code(caps)))
		snprintf(need.text, sizeof(need.text), "'tickwise %s'", verb->name);
	return need;
}

static bool choose_summary(struct tw_reading *reading, struct tw_error *err)
{
	const struct tw_recording *recording = reading->recording;
	enum tw_summary_use use = reading->arguments->verb->with_summary;
	struct tw_shown what = need_for_trace(reading, tw_source_caps(recording->setup.source));
	struct tw_trace_need need = {
		.what = *what.text ? what.text : NULL,
		.remedy =
			use == TW_USES_CODE && recording->unit == TW_UNIT_NS
				? "record with --source step, whose summary counts instructions too, or add --trigger FUNC"
				: "record without --summary, or add --trigger FUNC, which takes snapshots beside it",
		.is_expected = use == TW_USES_SNAPSHOTS,
	};
	return use == TW_USES_NO_TRACE || tw_choose_summary(&reading->query, need, err);
}

bool tw_reading_open(struct tw_reading *reading, const struct tw_reading_options *options,
		     const struct tw_arguments *arguments, const char *path, struct tw_error *err)
{
	tw_heap_use_huge_pages();
	reading->settings = reading->options = options;
	reading->arguments = arguments;

	struct tw_decode_options decoding = { options->engine, options->jobs, stderr };
	if (!apply_options(reading, err) ||
	    !tw_recording_open(path ? path : TW_DEFAULT_RECORDING, &reading->search,
			       &reading->recording, err) ||
	    !tw_timeline_open(reading->recording, &decoding, &reading->query.timeline, err) ||
	    !choose_summary(reading, err))
		return false;
	reading->query.unit = tw_timeline_unit(reading->query.timeline);
	if (options->format == TW_FORMAT_TEXT && !options->full_names) {
		reading->query.display.names = tw_timeline_short_names(reading->query.timeline);
		reading->query.display.width = terminal_width();
	}
	return tw_duration_in(options->from, reading->query.unit, &reading->query.filter.from,
			      err) &&
	       tw_duration_in(options->until, reading->query.unit, &reading->query.filter.until,
			      err) &&
	       tw_duration_in(options->min_duration, reading->query.unit,
			      &reading->query.min_duration, err) &&
	       tw_timeline_resolve(reading->query.timeline, &reading->query.filter, err) &&
	       // A summary's counts of instructions do show inlined code.
	       (arguments->verb->with_summary == TW_USES_CODE ||
		tw_check_summary_has_function(&reading->query, err));
}

void tw_reading_close(struct tw_reading *reading)
{
	tw_timeline_close(&reading->query.timeline);
	tw_recording_close(&reading->recording);
	tw_debuginfod_close(&reading->search.debuginfod);
}

static bool print_summary(const struct tw_reading *reading, struct tw_error *err)
{
	struct tw_coverage coverage;
	if (!tw_coverage_measure(reading->query.timeline, &reading->query.filter, &coverage, err))
		return false;
	tw_cleanup(tw_buffer_free) struct tw_buffer text = { 0 };
	if (reading->label)
		tw_buffer_format(&text, "%s: %s. ", reading->label, reading->recording->path);
	tw_buffer_format(&text, "Source: %s. Clock: %s.",
			 tw_source_name(reading->recording->setup.source),
			 tw_clock_description(reading->query.timeline));
	if (coverage.snapshots || coverage.of_summary) {
		tw_buffer_format(&text, " Covers ");
		tw_coverage_describe(&coverage, reading->query.unit, &text);
		tw_buffer_format(&text, ".");
	}
	if (text.failed)
		return tw_fail_memory(err);
	if (reading->summary != stdout) {
		tw_note(reading->summary, "%s", text.data);
		return true;
	}
	if (!reading->follows_summary)
		putchar('\n');
	tw_display_line(&reading->query.display, TW_STYLE_DIM, "%s", text.data);
	return true;
}

static bool report_gaps(const struct tw_reading *reading, struct tw_error *err)
{
	return tw_warn_of_gaps(&reading->query, reading->allow_undecodable, err);
}

static bool report_losses(const struct tw_reading *reading, unsigned *losses, struct tw_error *err)
{
	if (!tw_query_losses(&reading->query, losses, err))
		return false;
	*losses = (*losses & ~reading->ignored_losses) | reading->added_losses;
	return tw_warn_of_losses(&reading->query, *losses, err);
}

int tw_reading_finish(struct tw_reading *reading, bool ok, struct tw_error *err)
{
	if (!ok && (err->code != TW_STOPPED || !reading->query.timeline)) {
		// What is missing may be why the call was not found. If nothing decoded, say that
		// instead.
		unsigned losses;
		if (err->code == TW_NOT_FOUND && reading->query.timeline &&
		    (!tw_totals_gaps(tw_timeline_seen(reading->query.timeline)) ||
		     report_gaps(reading, err)) &&
		    (reading->recording->omissions.len ||
		     tw_losses_of_name(reading->query.timeline, 0, reading->options->function) &
			     TW_LOSS_DROPPED))
			report_losses(reading, &losses, err);
		return reading->status ? reading->status : tw_exit_for(err);
	}
	*err = (struct tw_error){ 0 };
	if (ferror(stdout))
		return reading->status;
	unsigned losses;
	if (!report_gaps(reading, err) || !report_losses(reading, &losses, err) ||
	    (reading->summary && !print_summary(reading, err)))
		return tw_exit_for(err);
	bool lossy = losses || reading->recording->cut_off ||
		     (!(reading->ignored_losses & TW_LOSS_GAP) &&
		      tw_totals_gaps(tw_timeline_seen(reading->query.timeline)));
	return reading->options->strict && lossy ? TW_EXIT_CHECK : reading->status;
}

// Some verbs take FUNC as an operand and others as an option, so the two get mixed up.
static void suggest_operands(const struct tw_arguments *arguments, struct tw_error *err)
{
	const struct tw_verb *verb = arguments->verb;
	const char *word = arguments->operands[0];
	if (err->code != TW_NOT_FOUND || arguments->count != 1)
		return;
	if (verb->min_operands && strpbrk(word, "./") && !access(word, F_OK))
		tw_error_remedy(err, "%s was taken for the function; write: tickwise %s FUNC FILE",
				word, verb->name);
	if (verb->min_operands || strpbrk(word, "./") || !access(word, F_OK))
		return;
	tw_verb_each_option(group, option, verb)
		if (!strcmp(option->name, "function"))
			tw_error_remedy(err,
					"check the path; a function is chosen with --function");
}

int tw_read(void *settings, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct tw_reading_options *options = settings;
	char **operand = arguments->operands;
	if (arguments->verb->min_operands)
		options->function = *operand++;
	tw_cleanup(tw_reading_close) struct tw_reading reading = { 0 };
	bool ok = tw_reading_open(&reading, options, arguments, *operand, err) &&
		  arguments->verb->show(&reading, err);
	if (!ok)
		suggest_operands(arguments, err);
	return tw_reading_finish(&reading, ok, err);
}
