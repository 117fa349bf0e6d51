/* options.h: what the user asked `run` or `attach` to record. Zero means "not given". */
#pragma once

#include "base/units.h"
#include "base/vec.h"
#include "collector/session/monitor.h"
#include "collector/session/sampling.h"
#include "image/symbols/match.h"
#include "recording/format/timing.h"

enum tw_source_choice { TW_CHOOSE_AUTO, TW_CHOOSE_PT, TW_CHOOSE_PROBE, TW_CHOOSE_STEP };
enum tw_stepping { TW_STEPPING_TRANSLATE, TW_STEPPING_TRAP };

#define TW_DEFAULT_BUFFER (4ull << 20)
#define TW_DEFAULT_MAX_SIZE (2ull << 30)
#define TW_MAX_CAPTURES 12

typedef TW_VEC(const char *) tw_globs;

struct tw_record_options {
	char **command; // for `run`; ends with a null
	int32_t pid;    // for `attach`
	const char *output;
	enum tw_source_choice source;
	const char *trigger, *trigger_entry, *region; // each may be a glob or a list
	tw_globs captures;
	struct tw_duration slower_than, every, duration;
	uint64_t slowest, skip, max_snapshots, max_size;
	uint64_t buffer; // if 0, TW_DEFAULT_BUFFER, which may shrink to fit
	bool full, summary, kernel;
	struct tw_listener *listener; // makes the summary; whoever sets `summary` supplies it
	struct tw_monitor *monitor;   // may be null; needs `summary`
	bool output_needs_snapshot;   // the file appears with its first snapshot, or not at all
	enum tw_timing timing;
	tw_globs only, except;
	struct tw_sampling_options sampling;
	enum tw_stepping stepping;
	double max_overhead;      // as a fraction of the program's own CPU time
	bool overhead_is_default; // so a source without probes need not honour it
};

// Refuses, with TW_USAGE, options that contradict each other whatever the source.
bool tw_record_options_check(const struct tw_record_options *options, struct tw_error *err);

// Whether the source gives up all its trace as it comes.
static inline bool tw_streams(const struct tw_record_options *options)
{
	return options->full || options->summary;
}

static inline uint64_t tw_max_size(const struct tw_record_options *options)
{
	return options->max_size ? options->max_size : TW_DEFAULT_MAX_SIZE;
}

// An option that was given and that only probes can honour, or null.
static inline const char *tw_probe_only_option(const struct tw_record_options *options)
{
	return options->only.len                                            ? "--only"
	       : options->except.len                                        ? "--except"
	       : options->max_overhead > 0 && !options->overhead_is_default ? "--max-overhead"
									    : NULL;
}

static inline bool tw_times_every_call(const struct tw_record_options *options)
{
	return options->slower_than.value || options->slowest;
}

// Then each function is a trigger of its own, whose calls count inside those of the others too.
static inline bool tw_has_several_triggers(const struct tw_record_options *options)
{
	return options->trigger && tw_func_is_pattern(options->trigger);
}

// The function whose calls are followed from entry to return; may be null.
static inline const char *tw_followed_function(const struct tw_record_options *options)
{
	return options->trigger ? options->trigger : options->region;
}

// The name given to --trigger, --region or --trigger-entry; may be null.
static inline const char *tw_trigger_name(const struct tw_record_options *options)
{
	return tw_followed_function(options) ? tw_followed_function(options)
					     : options->trigger_entry;
}
