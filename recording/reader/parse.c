#include "recording/reader/parse.h"

#include "base/cleanup.h"
#include "base/limits.h"

#include <inttypes.h>

#define NS_PER_DAY (86400 * 1000000000ull)

const void *tw_intake_copy(struct tw_intake *intake, const void *bytes, size_t len)
{
	void *copy = malloc(len + 1);
	if (copy && tw_vec_push(&intake->opened->copies, copy))
		return len ? memcpy(copy, bytes, len) : copy;
	free(copy);
	return NULL;
}

const char *tw_intake_name(struct tw_intake *intake, const char *text)
{
	size_t len = strlen(text);
	for (uint64_t key = tw_hash_bytes(text, len);; key++) {
		const uint64_t *index = tw_map_find(&intake->names, key);
		if (!index) {
			size_t next = intake->opened->copies.len;
			const char *copy = tw_intake_copy(intake, text, len + 1);
			return copy && tw_map_set(&intake->names, key, next) ? copy : NULL;
		}
		const char *known = intake->opened->copies.items[*index];
		if (!strcmp(known, text))
			return known;
	}
}

void tw_intake_saw_time(struct tw_intake *intake, uint64_t time)
{
	if (time && (!intake->first || time < intake->first))
		intake->first = time;
	intake->last = TW_MAX(intake->last, time);
}

bool tw_intake_has_room(const struct tw_intake *intake, size_t count, size_t limit,
			const char *what, struct tw_error *err)
{
	return count < limit ||
	       tw_fail(err, TW_LIMIT, "record for a shorter time, or fewer processes",
		       "%s is past the limit of %s %s", intake->recording->path,
		       tw_show_count(limit).text, what);
}

static bool read_kernel_record(struct tw_intake *intake, struct tw_record *record,
			       struct tw_error *err)
{
	struct tw_sample sample = tw_events_sample(&intake->events, record);
	if (record->body.overrun)
		return true;
	if (record->type == PERF_RECORD_AUX)
		return tw_intake_loss(intake, record, &sample, err);
	if (record->type != PERF_RECORD_SAMPLE)
		return tw_intake_sideband(intake, record, &sample, err);
	return tw_intake_addition(intake, record, &sample, err) &&
	       tw_intake_sampled_trace(intake, record, &sample, err);
}

static bool read_record(void *context, struct tw_record *record, struct tw_error *err)
{
	struct tw_intake *intake = context;
	switch (record->type) {
	case TW_PERF_ATTR:
		return tw_events_add(&intake->events, record, err);
	case TW_PERF_FEATURE:
		return tw_intake_feature(intake, record, err);
	case TW_PERF_AUXTRACE_INFO:
		tw_intake_trace_info(intake, record);
		return true;
	case TW_PERF_AUXTRACE:
		return tw_intake_trace(intake, record, err);
	case TW_PERF_FINISHED_ROUND:
		intake->next_queue = UINT64_MAX;
		return true;
	default:
		return record->type >= TW_PERF_ATTR || read_kernel_record(intake, record, err);
	}
}

static void describe_ending(const struct tw_scan *scan, char *text, size_t size)
{
	if (scan->ending == TW_ENDING_UNFINISHED)
		snprintf(text, size, "was cut off: its recorder was killed, or is still running");
	else if (scan->ending == TW_ENDING_CUT)
		snprintf(text, size, "is cut off after %s", tw_show_size(scan->file.len).text);
	else
		snprintf(text, size, "is damaged at byte %" PRIu64, scan->ending_at);
}

static bool check_content(const struct tw_intake *intake, const struct tw_scan *scan, FILE *notes,
			  struct tw_error *err)
{
	const struct tw_recording *recording = intake->recording;
	const char *path = recording->path;
	char ending[80];
	describe_ending(scan, ending, sizeof(ending));
	if (recording->format_version || (intake->has_pt && intake->chunks.len)) {
		if (scan->ending)
			tw_note(notes, "%s %s; reading what it holds up to there", path, ending);
		return true;
	}
	if (scan->ending && !intake->has_other_trace)
		return tw_fail(err, scan->ending == TW_ENDING_DAMAGED ? TW_BAD_INPUT : TW_TRUNCATED,
			       "copy the file again, or record again",
			       "%s %s, and holds no Intel PT trace before that", path, ending);
	if (intake->has_pt)
		return tw_fail(
			err, TW_BAD_INPUT,
			"with `perf record -S`, send perf SIGUSR2 to take a snapshot, or use -Se",
			"%s was set up for Intel PT, but holds no trace", path);
	return tw_fail(err, TW_BAD_INPUT,
		       "record with `tickwise run` or with `perf record -e intel_pt//u`",
		       "%s is a perf.data file without Intel PT trace", path);
}

static void note_weak_sideband(const struct tw_intake *intake, FILE *notes)
{
	const char *path = intake->recording->path;
	if (intake->lost_records)
		tw_note(notes,
			"perf lost %s records of %s, so mappings or thread switches may be missing; "
			"record with a larger -m",
			tw_show_count(intake->lost_records).text, path);
	if (intake->info[TW_INFO_PER_CPU] && intake->recording->threads.len > 1 &&
	    intake->info[TW_INFO_SWITCH_SOURCE] < TW_PERF_SWITCH_RECORDS)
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

static bool settle_times(struct tw_intake *intake, struct tw_error *err)
{
	struct tw_recording *recording = intake->recording;
	struct tw_opened *opened = intake->opened;
	if (intake->last - intake->first > TW_MAX_DAYS * NS_PER_DAY)
		return tw_fail(
			err, TW_LIMIT, "if it did not run that long, it is damaged: record again",
			"%s spans more than the limit of %d days", recording->path, TW_MAX_DAYS);
	tw_vec_sort(&opened->clock, compare_pairs);
	if (opened->clock.len) {
		recording->began = opened->clock.items[0].time;
		recording->ended =
			recording->cut_off ? intake->last : tw_vec_last(&opened->clock)->time;
	} else if (!recording->format_version) {
		recording->began = intake->first;
		recording->ended = intake->last;
	}
	// The wall clock may be set during a run, so a snapshot's own reading is the best near it.
	tw_vec_each(snapshot, &recording->snapshots)
		if (snapshot->wall_ns &&
		    !tw_vec_push(&opened->clock,
				 (struct tw_clock_pair){ snapshot->time, snapshot->wall_ns }))
			return tw_fail_memory(err);
	tw_vec_sort(&opened->clock, compare_pairs);
	return true;
}

static void intake_free(struct tw_intake *intake)
{
	tw_events_free(&intake->events);
	tw_map_free(&intake->names);
	tw_map_free(&intake->build_id_of_name);
	tw_map_free(&intake->thread_of_tid);
	tw_vec_free(&intake->build_ids);
	tw_vec_free(&intake->changes);
	tw_vec_free(&intake->chunks);
	tw_vec_free(&intake->losses);
	tw_buffer_free(&intake->blob);
}

bool tw_intake_file(struct tw_opened *opened, FILE *notes, struct tw_error *err)
{
	tw_cleanup(intake_free) struct tw_intake intake = {
		.opened = opened,
		.recording = &opened->recording,
	};
	struct tw_scan scan = {
		.path = opened->recording.path,
		.file = tw_cursor_over(opened->file.data, opened->file.len),
		.visit = read_record,
		.context = &intake,
	};
	if (!tw_scan(&scan, err) || !check_content(&intake, &scan, notes, err))
		return false;
	opened->recording.cut_off |= scan.ending != TW_ENDING_WHOLE;
	note_weak_sideband(&intake, notes);
	tw_settle_setup(&intake);
	return tw_settle_streams(&intake, err) && settle_times(&intake, err) &&
	       tw_settle_threads(&intake, err);
}
