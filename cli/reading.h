/* reading.h: what the commands that read a recording share: their options, opening the recording,
 * and the summary, notes and exit status at the end.
 *
 * A verb's settings begin with a struct tw_reading_options, so every group's offset is 0. A verb
 * lists only the options that it honours: a group from here, or its own made of TW_READ_*. */
#pragma once

#include "cli/verb.h"
#include "decoder/timeline/losses.h"
#include "output/commands/query.h"

struct tw_reading_options {
	uint64_t snapshot;
	const char *thread;
	struct tw_duration from, until;
	const char *call;
	const char *function;
	bool inlined, on_cpu;

	enum tw_format format;
	bool full_names;
	uint64_t max_depth;
	struct tw_duration min_duration;
	uint64_t limit; // 0: none was given

	enum tw_engine engine;
	uint64_t jobs;
	bool strict;
	tw_texts images;
	bool debuginfod;
	const char *vmlinux;

	FILE *image_notes;       // takes the notes about images in place of stderr; or null
	const char *needs_trace; // a choice of the verb's own that a summary cannot serve; or null
};

// Options that verbs with other settings take too. Each sets the field of its name in `structure`.
#define TW_FORMAT_OPTION(structure) \
	TW_OPTION_IN(structure, "format", "text|csv|json", CHOICE, format, \
		     "Text is for people, the others are for programs")
#define TW_FULL_NAMES_OPTION(structure) \
	TW_OPTION_IN(structure, "full-names", NULL, FLAG, full_names, \
		     "Show names whole, with all template arguments and parameters")
#define TW_IMAGES_OPTION(structure) \
	TW_OPTION_IN( \
		structure, "images", "PATH", TEXTS, images, \
		"Also seek images and debug files in this file, folder or perf archive; repeatable")
#define TW_VMLINUX_OPTION(structure) \
	TW_OPTION_IN(structure, "vmlinux", "FILE", TEXT, vmlinux, \
		     "The kernel's code, if it was traced but not kept with the recording")
#define TW_DEBUGINFOD_OPTION(structure) \
	TW_OPTION_IN(structure, "debuginfod", NULL, FLAG, debuginfod, \
		     "Fetch missing images and debug files from the servers in DEBUGINFOD_URLS")

#define TW_READING_OPTION(...) TW_OPTION_IN(struct tw_reading_options, __VA_ARGS__)

#define TW_READ_SNAPSHOT \
	TW_READING_OPTION("snapshot", "N", POSITIVE, snapshot, "Only this snapshot, counted from 1")
#define TW_READ_THREAD \
	TW_READING_OPTION("thread", "TID|GLOB", TEXT, thread, "Only these threads, by id or name")
#define TW_READ_FROM \
	TW_READING_OPTION("from", "DUR", DURATION, from, "Begin this long after a snapshot starts")
#define TW_READ_UNTIL \
	TW_READING_OPTION("until", "DUR", DURATION, until, "End this long after a snapshot starts")
#define TW_READ_CALL \
	TW_READING_OPTION("call", "ID|trigger|slowest", TEXT, call, \
			  "Only this call and its callees")
#define TW_READ_FUNCTION \
	TW_READING_OPTION("function", "FUNC", TEXT, function, \
			  "Only the calls of FUNC and their callees")
#define TW_READ_INLINE \
	TW_READING_OPTION("inline", NULL, FLAG, inlined, "Show inlined functions as calls too")
#define TW_READ_ON_CPU TW_READING_OPTION("on-cpu", NULL, FLAG, on_cpu, "Leave out time off the CPU")
#define TW_READ_FULL_NAMES TW_FULL_NAMES_OPTION(struct tw_reading_options)
#define TW_READ_FORMAT TW_FORMAT_OPTION(struct tw_reading_options), TW_READ_FULL_NAMES
#define TW_READ_MAX_DEPTH \
	TW_READING_OPTION("max-depth", "N", COUNT, max_depth, \
			  "Leave out calls more than N levels below the outermost ones shown")
#define TW_READ_MIN_DURATION \
	TW_READING_OPTION("min-duration", "DUR", DURATION, min_duration, \
			  "Leave out what took less than DUR")
#define TW_READ_LIMIT TW_READING_OPTION("limit", "N", POSITIVE, limit, "Show at most N rows")

extern const struct tw_option tw_track_options[];    // --snapshot, --thread
extern const struct tw_option tw_range_options[];    // those, --from, --until
extern const struct tw_option tw_filter_options[];   // those, --call, --function
extern const struct tw_option tw_decoding_options[]; // --engine, --jobs, --strict, --images

// clang-format off
#define TW_READING_GROUPS(choosing, showing) (const struct tw_option_group[]){ \
	{ "Choosing", choosing, 0 }, \
	{ "Showing", showing, 0 }, \
	{ "Decoding", tw_decoding_options, 0 }, \
	{ 0 } }
// clang-format on

struct tw_reading {
	const struct tw_reading_options *options;
	const void *settings; // the verb's, which begin with `options`
	const struct tw_arguments *arguments;
	struct tw_search search;
	struct tw_recording *recording;
	struct tw_query query; // its display is stdout

	// A verb may change these before it returns.
	FILE *summary;           // for source, clock and coverage; stdout for text, else null
	const char *label;       // starts the summary, for a verb that reads several recordings
	bool follows_summary;    // so no blank line goes before its own
	bool allow_undecodable;  // it succeeds even when none of the trace decodes
	unsigned ignored_losses; // of the selection's, those that do not bear on what it shows
	unsigned added_losses;   // those that do, whether or not the selection has them
	int status;              // its exit status, if it is not the usual one
};

// For a verb that has found the losses of its own figures, which then replace the selection's.
static inline void tw_reading_set_losses(struct tw_reading *reading, unsigned losses)
{
	reading->ignored_losses = ~0U;
	reading->added_losses = losses;
}

// The `run` of a verb whose operands are "[FILE]", or "FUNC [FILE]" with FUNC as the filter's
// function. Opens the recording, calls the verb's `show`, and prints the summary. If `show` fails
// with TW_STOPPED, that counts as success.
int tw_read(void *settings, const struct tw_arguments *arguments, struct tw_error *err);

// The steps of tw_read, for a verb with its own `run`. `reading` must start zeroed and must not
// move. A null path means TW_DEFAULT_RECORDING.
bool tw_reading_open(struct tw_reading *reading, const struct tw_reading_options *options,
		     const struct tw_arguments *arguments, const char *path, struct tw_error *err);
// `ok` is what `show` returned. Returns the exit status, and leaves `err` set only for a failure.
int tw_reading_finish(struct tw_reading *reading, bool ok, struct tw_error *err);
void tw_reading_close(struct tw_reading *reading);
