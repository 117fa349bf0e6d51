// export.c: tickwise export, which writes a file for another viewer.
#include "base/cleanup.h"
#include "base/file.h"
#include "cli/reading.h"
#include "output/page/page.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define FORMAT_NAMES "perfetto|chrome|pprof|callgrind|folded|html"

enum { TIMELINE = 1 << 0, BINARY = 1 << 1, SHOWS_SUMMARY = 1 << 2 };

struct export_format {
	tw_export_format *write;
	const char *globs[4]; // of the file names that imply it
	const char *opens_with;
	unsigned flags;
};

// In the order of FORMAT_NAMES.
static const struct export_format formats[] = {
	{ tw_export_perfetto,
	  { "*.pftrace", "*.perfetto-trace", "*.perfetto" },
	  "ui.perfetto.dev",
	  TIMELINE | BINARY },
	{ tw_export_chrome, { "*.json" }, "ui.perfetto.dev or speedscope", TIMELINE },
	{ tw_export_pprof, { "*.pprof", "*.pb.gz", "*.prof" }, "go tool pprof", BINARY },
	{ tw_export_callgrind, { "*.callgrind", "callgrind.out*" }, "kcachegrind", 0 },
	{ tw_export_folded, { "*.folded", "*.collapsed" }, "speedscope or flamegraph.pl", 0 },
	{ tw_export_page, { "*.html", "*.htm" }, "a web browser", TIMELINE | SHOWS_SUMMARY },
};

struct export_settings {
	struct tw_reading_options reading;
	int to;
	const char *output;
	const struct export_format *format;
};

static const struct export_format *format_for(const char *path)
{
	for (const struct export_format *format = formats; format < formats + TW_COUNT(formats);
	     format++)
		for (const char *const *glob = format->globs; *glob; glob++)
			if (fnmatch(*glob, basename(path), FNM_CASEFOLD) == 0)
				return format;
	return NULL;
}

static bool choose_format(struct export_settings *settings, const struct tw_arguments *arguments,
			  struct tw_error *err)
{
	if (!settings->output)
		return tw_fail(err, TW_USAGE, "add -o OUT, such as -o timeline.html",
			       "export needs a file to write");
	const struct export_format *format = tw_option_given(arguments, "to")
						     ? &formats[settings->to]
						     : format_for(settings->output);
	if (!format)
		return tw_fail(err, TW_USAGE,
			       "add --to " FORMAT_NAMES
			       ", or end the name in .pftrace, .json, .pprof, "
			       ".callgrind, .folded or .html",
			       "the name %s does not tell which format to write", settings->output);
	if (!(format->flags & TIMELINE) &&
	    (tw_option_given(arguments, "max-depth") || tw_option_given(arguments, "min-duration")))
		return tw_fail(
			err, TW_USAGE, "leave them out, or export a timeline",
			"a profile adds up every call, so --max-depth and --min-duration do not apply");
	if (format->flags & BINARY && strcmp(settings->output, "-") == 0 && isatty(STDOUT_FILENO))
		return tw_fail(err, TW_USAGE, "name a file with -o, or use a pipe",
			       "this format is not text, and would garble the terminal");
	settings->format = format;
	settings->reading.needs_trace =
		format->flags & TIMELINE && !(format->flags & SHOWS_SUMMARY) ? "a timeline" : NULL;
	return true;
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;
	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static bool write_export(const struct export_settings *settings, struct tw_reading *reading,
			 struct tw_output *output, struct tw_error *err)
{
	reading->summary = stderr;
	if (is_same_file(settings->output, reading->recording->path))
		return tw_fail(err, TW_USAGE, "give -o another name",
			       "%s is the recording itself, and would be lost", settings->output);
	if (!tw_output_open(settings->output, output, err))
		return false;
	struct tw_export job = {
		.timeline = reading->query.timeline,
		.filter = &reading->query.filter,
		.pruning = { reading->query.max_depth, reading->query.min_duration },
		.names = reading->query.display.names,
		.stream = output->stream,
		.notes = stderr,
	};
	return tw_export_write(&job, settings->format->write, err);
}

static int run(void *context, const struct tw_arguments *arguments, struct tw_error *err)
{
	struct export_settings *settings = context;
	if (!choose_format(settings, arguments, err))
		return tw_exit_for(err);
	tw_cleanup(tw_reading_close) struct tw_reading reading = { 0 };
	tw_cleanup(tw_output_discard) struct tw_output output = { 0 };
	bool written = tw_reading_open(&reading, &settings->reading, arguments,
				       arguments->operands[0], err) &&
		       write_export(settings, &reading, &output, err);
	// Commit only after this, so that a trace of which nothing decodes replaces no file.
	int status = tw_reading_finish(&reading, written, err);
	if (!written || status == TW_EXIT_FAILURE)
		return status;
	bool named = output.path;
	if (!tw_output_commit(&output, err))
		return tw_exit_for(err);
	if (named)
		tw_note(stderr, "wrote %s; open it with %s", settings->output,
			settings->format->opens_with);
	return status;
}

static const struct tw_option writing_options[] = {
	{ "output", "OUT", TW_OPTION_TEXT, offsetof(struct export_settings, output),
	  "The file to write, or - for standard output", 'o' },
	{ "to", FORMAT_NAMES, TW_OPTION_CHOICE, offsetof(struct export_settings, to),
	  "The format, if the end of OUT's name does not tell it", 0 },
	TW_READ_FULL_NAMES,
	TW_READ_INLINE,
	TW_READ_MAX_DEPTH,
	TW_READ_MIN_DURATION,
	{ 0 },
};

const struct tw_verb tw_verb_export = {
	.name = "export",
	.operands = "-o OUT [FILE]",
	.summary = "Write a timeline page, or a file for another viewer",
	.description =
		"Timelines are html (.html), one page that opens in any browser with no network; "
		"perfetto (.pftrace); and chrome (.json). Profiles are pprof (.pprof), callgrind "
		"(.callgrind) and folded stacks (.folded).",
	.example = "tickwise export -o timeline.html\n"
		   "tickwise export --to perfetto --snapshot 2 -o slow.pftrace",
	.max_operands = 1,
	.groups = (const struct tw_option_group[]){ { "Writing", writing_options, 0 },
						    { "Choosing", tw_filter_options, 0 },
						    { "Decoding", tw_decoding_options, 0 },
						    { 0 } },
	.settings_size = sizeof(struct export_settings),
	.with_summary = TW_USES_CALLS,
	.run = run,
};
