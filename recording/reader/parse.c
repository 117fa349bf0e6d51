#include "recording/reader/parse.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/wording.h"
#include "recording/reader/steps.h"

#include <inttypes.h>

#define NS_PER_DAY (86400 * 1000000000ull)

static bool read_kernel_record(struct tw_parser *parser, struct tw_raw_record *record,
			       struct tw_error *err)
{
	if (tw_is_sampled_event(parser, record))
		return tw_parse_sampled_event(parser, record, err);
	parser->sample = tw_attrs_read_sample(&parser->events, record);
	if (record->body.overrun)
		return true;
	if (record->type == PERF_RECORD_AUX)
		return tw_parse_aux(parser, record, err);
	if (record->type != PERF_RECORD_SAMPLE)
		return tw_parse_sideband(parser, record, err);
	return tw_parse_private(parser, record, err) && tw_parse_aux_sample(parser, err);
}

static bool read_record(void *context, struct tw_raw_record *record, struct tw_error *err)
{
	struct tw_parser *parser = context;
	switch (record->type) {
	case TW_PERF_ATTR:
		return tw_attrs_add(&parser->events, record, err);
	case TW_PERF_FEATURE:
		return tw_parse_feature(parser, record, err);
	case TW_PERF_AUXTRACE_INFO:
		tw_parse_auxtrace_info(parser, record);
		return true;
	case TW_PERF_AUXTRACE:
		return tw_parse_auxtrace(parser, record, err);
	case TW_PERF_FINISHED_ROUND:
		parser->next_queue = UINT64_MAX;
		return true;
	default:
		return record->type >= TW_PERF_ATTR || read_kernel_record(parser, record, err);
	}
}

static void describe_ending(const struct tw_record_scan *scan, char *text, size_t size)
{
	if (scan->ending == TW_ENDING_UNFINISHED)
		snprintf(text, size, "was cut off: its recorder was killed, or is still running");
	else if (scan->ending == TW_ENDING_TRUNCATED)
		snprintf(text, size, "is cut off after %s", tw_show_size(scan->file.len).text);
	else
		snprintf(text, size, "is damaged at byte %" PRIu64, scan->ending_at);
}

static bool check_content(const struct tw_parser *parser, const struct tw_record_scan *scan,
			  FILE *notes, struct tw_error *err)
{
	const struct tw_recording *recording = parser->recording;
	const char *path = recording->path;
	char ending[80];
	describe_ending(scan, ending, sizeof(ending));
	if (recording->format_version || (parser->has_pt && parser->chunks.len)) {
		if (scan->ending)
			tw_note(notes, "%s %s; reading what it holds up to there", path, ending);
		return true;
	}
	if (scan->ending && !parser->has_other_trace)
		return tw_fail(err, scan->ending == TW_ENDING_DAMAGED ? TW_BAD_INPUT : TW_TRUNCATED,
			       "copy the file again, or record again",
			       "%s %s, and holds no Intel PT trace before that", path, ending);
	if (parser->has_pt)
		return tw_fail(
			err, TW_BAD_INPUT,
			TW_CLI_OR_LIBRARY(
				"with `perf record -S`, send perf SIGUSR2 to take a snapshot, or use -Se",
				"in its snapshot mode, perf needs SIGUSR2 to take one"),
			"%s was set up for Intel PT, but holds no trace", path);
	return tw_fail(
		err, TW_BAD_INPUT,
		TW_CLI_OR_LIBRARY("record with `tickwise run` or with `perf record -e intel_pt//u`",
				  "give a recording by tickwise, or one of Intel PT by perf"),
		"%s is a perf.data file without Intel PT trace", path);
}

static void warn_of_missing_sideband(const struct tw_parser *parser, FILE *notes)
{
	const char *path = parser->recording->path;
	if (parser->lost_records)
		tw_note(notes,
			"perf lost %s records of %s, so mappings or thread switches may be missing; "
			"record with a larger -m",
			tw_show_count(parser->lost_records).text, path);
	if (parser->info[TW_INFO_PER_CPU] && parser->recording->threads.len > 1 &&
	    parser->info[TW_INFO_SWITCH_SOURCE] < TW_PERF_SWITCH_RECORDS)
		tw_note(notes,
			"%s has no records of context switches, so threads that shared a CPU cannot be "
			"told apart; record with --switch-events or --per-thread",
			path);
}

static int compare_pairs(const void *left, const void *right)
{
	const struct tw_clock_pair *a = left, *b = right;
	return a->time != b->time ? TW_COMPARE(a->time, b->time)
				  : TW_COMPARE(a->wall_ns, b->wall_ns);
}

static bool finalize_times(struct tw_parser *parser, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	if (parser->last - parser->first > TW_MAX_DAYS * NS_PER_DAY)
		return tw_fail(
			err, TW_LIMIT, "if it did not run that long, it is damaged: record again",
			"%s spans more than the limit of %d days", recording->path, TW_MAX_DAYS);
	tw_vec_sort(&recording->clock, compare_pairs);
	if (recording->clock.len) {
		recording->began = recording->clock.items[0].time;
		recording->ended =
			recording->cut_off ? parser->last : tw_vec_last(&recording->clock)->time;
	} else if (!recording->format_version) {
		recording->began = parser->first;
		recording->ended = parser->last;
	}
	// The wall clock may be stepped during a run, so each snapshot's own reading is added.
	tw_vec_each(snapshot, &recording->snapshots)
		if (snapshot->wall_ns &&
		    !tw_vec_push(&recording->clock,
				 (struct tw_clock_pair){ snapshot->time, snapshot->wall_ns }))
			return tw_fail_memory(err);
	tw_vec_sort(&recording->clock, compare_pairs);
	return true;
}

bool tw_parse_recording(struct tw_recording *recording, FILE *notes, struct tw_error *err)
{
	tw_cleanup(tw_parser_free) struct tw_parser parser = { .recording = recording };
	struct tw_record_scan scan = {
		.path = recording->path,
		.file = tw_cursor_over(recording->file.data, recording->file.len),
		.visit = read_record,
		.context = &parser,
	};
	if (!tw_scan_records(&scan, err) || !check_content(&parser, &scan, notes, err))
		return false;
	recording->cut_off |= scan.ending != TW_ENDING_CLEAN;
	if (!tw_finalize_summary(&parser, notes, err))
		return false;
	warn_of_missing_sideband(&parser, notes);
	return tw_finalize_setup(&parser, err) && tw_finalize_snapshots(&parser, err) &&
	       tw_finalize_streams(&parser, err) && finalize_times(&parser, err) &&
	       tw_finalize_kernel_events(&parser, err) && tw_parse_code(&parser, notes, err) &&
	       tw_finalize_threads(&parser, err) && tw_finalize_kernel(&parser, notes, err);
}
