#include "recording/reader.h"

#include "base/cleanup.h"
#include "base/limits.h"

#include <inttypes.h>

#define NS_PER_DAY (86400 * 1000000000ull)

const void *tw_reader_copy(struct tw_reader *reader, const void *bytes, size_t len)
{
	void *copy = malloc(len + 1);
	if (copy && tw_vec_push(&reader->opened->copies, copy))
		return len ? memcpy(copy, bytes, len) : copy;
	free(copy);
	return NULL;
}

const char *tw_reader_name(struct tw_reader *reader, const char *text)
{
	size_t len = strlen(text);
	for (uint64_t key = tw_hash_bytes(text, len);; key++) {
		const uint64_t *index = tw_map_find(&reader->names, key);
		if (!index) {
			size_t next = reader->opened->copies.len;
			const char *copy = tw_reader_copy(reader, text, len + 1);
			return copy && tw_map_set(&reader->names, key, next) ? copy : NULL;
		}
		const char *known = reader->opened->copies.items[*index];
		if (!strcmp(known, text))
			return known;
	}
}

void tw_reader_saw_time(struct tw_reader *reader, uint64_t time)
{
	if (time && (!reader->first || time < reader->first))
		reader->first = time;
	reader->last = TW_MAX(reader->last, time);
}

bool tw_reader_has_room(const struct tw_reader *reader, size_t count, size_t limit,
			const char *what, struct tw_error *err)
{
	return count < limit ||
	       tw_fail(err, TW_LIMIT, "record for a shorter time, or fewer processes",
		       "%s is past the limit of %s %s", reader->recording->path,
		       tw_show_count(limit).text, what);
}

static bool read_kernel_record(struct tw_reader *reader, struct tw_record *record,
			       struct tw_error *err)
{
	struct tw_sample sample = tw_events_sample(&reader->events, record);
	if (record->body.overrun)
		return true;
	if (record->type == PERF_RECORD_AUX)
		return tw_read_loss(reader, record, &sample, err);
	if (record->type != PERF_RECORD_SAMPLE)
		return tw_read_sideband(reader, record, &sample, err);
	return tw_read_addition(reader, record, &sample, err) &&
	       tw_read_sampled_trace(reader, record, &sample, err);
}

static bool read_record(void *context, struct tw_record *record, struct tw_error *err)
{
	struct tw_reader *reader = context;
	switch (record->type) {
	case TW_PERF_ATTR:
		return tw_events_add(&reader->events, record, err);
	case TW_PERF_FEATURE:
		return tw_read_feature(reader, record, err);
	case TW_PERF_AUXTRACE_INFO:
		tw_read_trace_info(reader, record);
		return true;
	case TW_PERF_AUXTRACE:
		return tw_read_trace(reader, record, err);
	case TW_PERF_FINISHED_ROUND:
		reader->next_queue = UINT64_MAX;
		return true;
	default:
		return record->type >= TW_PERF_ATTR || read_kernel_record(reader, record, err);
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

static bool check_content(const struct tw_reader *reader, const struct tw_scan *scan, FILE *notes,
			  struct tw_error *err)
{
	const struct tw_recording *recording = reader->recording;
	const char *path = recording->path;
	char ending[80];
	describe_ending(scan, ending, sizeof(ending));
	if (recording->format_version || (reader->has_pt && reader->chunks.len)) {
		if (scan->ending)
			tw_note(notes, "%s %s; reading what it holds up to there", path, ending);
		return true;
	}
	if (scan->ending && !reader->has_other_trace)
		return tw_fail(err, scan->ending == TW_ENDING_DAMAGED ? TW_BAD_INPUT : TW_TRUNCATED,
			       "copy the file again, or record again",
			       "%s %s, and holds no Intel PT trace before that", path, ending);
	if (reader->has_pt)
		return tw_fail(
			err, TW_BAD_INPUT,
			"with `perf record -S`, send perf SIGUSR2 to take a snapshot, or use -Se",
			"%s was set up for Intel PT, but holds no trace", path);
	return tw_fail(err, TW_BAD_INPUT,
		       "record with `tickwise run` or with `perf record -e intel_pt//u`",
		       "%s is a perf.data file without Intel PT trace", path);
}

static int compare_pairs(const void *left, const void *right)
{
	const struct tw_clock_pair *a = left, *b = right;
	return a->time != b->time ? TW_COMPARE(a->time, b->time)
				  : TW_COMPARE(a->wall_ns, b->wall_ns);
}

static bool settle_times(struct tw_reader *reader, struct tw_error *err)
{
	struct tw_recording *recording = reader->recording;
	struct tw_opened *opened = reader->opened;
	if (reader->last - reader->first > TW_MAX_DAYS * NS_PER_DAY)
		return tw_fail(
			err, TW_LIMIT, "if it did not run that long, it is damaged: record again",
			"%s spans more than the limit of %d days", recording->path, TW_MAX_DAYS);
	tw_vec_sort(&opened->clock, compare_pairs);
	if (opened->clock.len) {
		recording->began = opened->clock.items[0].time;
		recording->ended =
			recording->cut_off ? reader->last : tw_vec_last(&opened->clock)->time;
	} else if (!recording->format_version) {
		recording->began = reader->first;
		recording->ended = reader->last;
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

static void reader_free(struct tw_reader *reader)
{
	tw_events_free(&reader->events);
	tw_map_free(&reader->names);
	tw_map_free(&reader->build_id_of_name);
	tw_map_free(&reader->thread_of_tid);
	tw_vec_free(&reader->build_ids);
	tw_vec_free(&reader->changes);
	tw_vec_free(&reader->chunks);
	tw_vec_free(&reader->losses);
	tw_buffer_free(&reader->blob);
}

bool tw_read(struct tw_opened *opened, FILE *notes, struct tw_error *err)
{
	tw_cleanup(reader_free) struct tw_reader reader = {
		.opened = opened,
		.recording = &opened->recording,
	};
	struct tw_scan scan = {
		.path = opened->recording.path,
		.file = tw_cursor_over(opened->file.data, opened->file.len),
		.visit = read_record,
		.context = &reader,
	};
	if (!tw_scan(&scan, err) || !check_content(&reader, &scan, notes, err))
		return false;
	opened->recording.cut_off |= scan.ending != TW_ENDING_WHOLE;
	if (reader.lost_records)
		tw_note(notes,
			"perf lost %s records of %s, so mappings or thread switches may be missing; "
			"record with a larger -m",
			tw_show_count(reader.lost_records).text, opened->recording.path);
	tw_settle_setup(&reader);
	return tw_settle_streams(&reader, err) && settle_times(&reader, err) &&
	       tw_settle_threads(&reader, err);
}
