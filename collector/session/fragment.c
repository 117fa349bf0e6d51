#include "collector/session/fragment.h"

#include "base/cleanup.h"
#include "recording/format/packets.h"
#include "recording/format/probe.h"
#include "recording/writer/samples.h"

enum { EVENT = sizeof(struct tw_probe_event) };

// A place where decoding can start: an offset in the fragment's buffer, and its perf time.
struct cut_point {
	size_t at;
	uint64_t time;
};

static bool is_sideband(const struct tw_fragment_record *record)
{
	return record->kind != TW_RECORD_TRACE && record->kind != TW_RECORD_EVENTS;
}

static uint64_t cost_of(const struct tw_fragment_record *record)
{
	// The headers of the perf records. The writer splits long trace into several.
	static const uint64_t headers[] = {
		[TW_RECORD_TRACE] = 256, [TW_RECORD_EVENTS] = 112, [TW_RECORD_SWITCH] = 48,
		[TW_RECORD_HOLD] = 96,   [TW_RECORD_SAMPLES] = 0,  [TW_RECORD_BLOB] = 96
	};
	return headers[record->kind] + record->len +
	       (record->kind == TW_RECORD_TRACE || record->kind == TW_RECORD_BLOB ? record->len / 64
										  : 0);
}

void tw_fragment_add(struct tw_fragment *fragment, const struct tw_fragment_record *record,
		     const void *bytes)
{
	tw_buffer_add(&fragment->records, record, sizeof(*record));
	tw_buffer_add(&fragment->records, bytes, record->len);
	fragment->cost += cost_of(record);
}

void tw_fragment_free(struct tw_fragment *fragment)
{
	tw_buffer_free(&fragment->records);
	tw_spooled_free(&fragment->spooled);
	fragment->cost = 0;
}

bool tw_fragment_spill(struct tw_fragment *fragment, struct tw_spool *spool)
{
	if (!fragment->records.len)
		return true;
	if (!tw_spool_write(spool, &fragment->records, &fragment->spooled))
		return false;
	tw_buffer_free(&fragment->records);
	return true;
}

bool tw_fragment_load(struct tw_fragment *fragment)
{
	bool loaded =
		!fragment->spooled.len || tw_spool_read(&fragment->spooled, &fragment->records);
	tw_spooled_free(&fragment->spooled);
	return loaded;
}

// Reads a record, and gives its bytes; or null at the end.
static const uint8_t *next_record(struct tw_cursor *cursor, struct tw_fragment_record *out)
{
	return tw_cursor_read(cursor, out, sizeof(*out)) ? tw_cursor_take(cursor, out->len) : NULL;
}

static struct tw_cursor records_of(const struct tw_fragment *fragment)
{
	return tw_cursor_over(fragment->records.data, fragment->records.len);
}

// The first offset in a record's bytes, from `from` on, at which decoding can start; or their
// length.
static size_t first_start(const struct tw_fragment_record *record, const uint8_t *bytes,
			  size_t from, uint64_t *tsc)
{
	if (record->kind == TW_RECORD_TRACE)
		return from +
		       tw_find_timed_psb(bytes + from, record->len - from, record->time, tsc);
	size_t at = (from + EVENT - 1) / EVENT * EVENT;
	if (at < record->len)
		memcpy(tsc, bytes + at + offsetof(struct tw_probe_event, tsc), sizeof(*tsc));
	return at;
}

// The first from an offset on, or else the fragment's end.
static struct cut_point next_cut_point(const struct tw_fragment *fragment,
				       const struct tw_time_conv *conv, size_t from)
{
	struct tw_cursor cursor = records_of(fragment);
	struct tw_fragment_record record;
	for (const uint8_t *bytes; (bytes = next_record(&cursor, &record));) {
		if (!record.len || is_sideband(&record) || cursor.pos <= from)
			continue;
		size_t start = cursor.pos - record.len;
		uint64_t tsc = record.time;
		size_t at = first_start(&record, bytes, from - TW_MIN(from, start), &tsc);
		if (at < record.len)
			return (struct cut_point){ start + at, tw_perf_time(conv, tsc) };
	}
	return (struct cut_point){ fragment->records.len, UINT64_MAX };
}

// Gives the cost of one side of a cut, and copies that side to `out` unless it is null.
static uint64_t slice(const struct tw_fragment *fragment, struct cut_point cut, enum tw_keep keep,
		      struct tw_fragment *out)
{
	uint64_t cost = 0;
	bool newest = keep == TW_KEEP_NEWEST, has_trace = false;
	struct tw_cursor cursor = records_of(fragment);
	struct tw_fragment_record record;
	for (const uint8_t *bytes; (bytes = next_record(&cursor, &record));) {
		size_t start = cursor.pos - record.len;
		size_t older = TW_MIN(cut.at - TW_MIN(cut.at, start), record.len);
		if (is_sideband(&record)) {
			if (newest ? TW_MAX(record.time, record.until) < cut.time
				   : record.time >= cut.time)
				continue;
		} else if (newest ? cursor.pos <= cut.at : start >= cut.at) {
			continue;
		} else if (newest) {
			record.lost_before |= !has_trace;
			record.lasting_sp = has_trace ? record.lasting_sp : 0;
			record.len -= older;
			bytes += older;
			has_trace = true;
		} else {
			record.until = 0;
			record.len = older;
			has_trace = true;
		}
		cost += cost_of(&record);
		if (out)
			tw_fragment_add(out, &record, bytes);
	}
	return has_trace ? cost : 0;
}

void tw_fragment_cut(struct tw_fragment *fragment, const struct tw_time_conv *conv, uint64_t cost,
		     enum tw_keep keep)
{
	// Bisects between a cut that keeps too much and one that keeps nothing.
	ssize_t len = (ssize_t)fragment->records.len;
	ssize_t fits = keep == TW_KEEP_NEWEST ? len : 0;
	for (ssize_t fails = keep == TW_KEEP_NEWEST ? -1 : len + 1; labs(fits - fails) > 1;) {
		ssize_t middle = (fits + fails) / 2;
		if (slice(fragment, next_cut_point(fragment, conv, middle), keep, NULL) <= cost)
			fits = middle;
		else
			fails = middle;
	}
	struct cut_point cut = next_cut_point(fragment, conv, fits);
	uint64_t left = slice(fragment, cut, keep, NULL);
	struct tw_fragment kept = { 0 };
	if (left && left <= cost)
		slice(fragment, cut, keep, &kept);
	tw_fragment_free(fragment);
	*fragment = kept;
}

void tw_fragment_sum_events(const struct tw_fragment *fragment, struct tw_lost_events *sum)
{
	struct tw_cursor cursor = records_of(fragment);
	struct tw_fragment_record record;
	for (const uint8_t *bytes; (bytes = next_record(&cursor, &record));)
		if (record.kind == TW_RECORD_EVENTS)
			tw_lost_events_add(sum, bytes, record.len / EVENT);
}

bool tw_fragment_mark_loss(struct tw_fragment *fragment, struct tw_lost_events lost)
{
	struct tw_cursor cursor = records_of(fragment);
	struct tw_fragment_record record;
	while (next_record(&cursor, &record)) {
		if (record.kind != TW_RECORD_EVENTS || !record.len)
			continue;
		tw_lost_events_mark(lost, fragment->records.data + cursor.pos - record.len,
				    record.len / EVENT);
		return true;
	}
	return false;
}

uint64_t tw_fragment_cost_since(const struct tw_fragment *fragment, const struct tw_time_conv *conv,
				uint64_t time)
{
	size_t early = 0;
	for (size_t late = fragment->records.len; late - early > 1;) {
		size_t middle = early + (late - early) / 2;
		if (next_cut_point(fragment, conv, middle).time <= time)
			early = middle;
		else
			late = middle;
	}
	return slice(fragment, next_cut_point(fragment, conv, early), TW_KEEP_NEWEST, NULL);
}

static struct tw_probe_batch batch_of(const struct tw_fragment_record *record)
{
	return (struct tw_probe_batch){ record->until, record->lost_before, record->lasting_sp };
}

static bool write_events(struct tw_writer *writer, struct tw_stamp stamp,
			 const struct tw_fragment_record *record, const uint8_t *events)
{
	struct tw_probe_batch batch = batch_of(record);
	struct tw_probe_header header = { TW_PROBE_VERSION, TW_PROBE_EVENTS, sizeof(batch) };
	tw_cleanup(tw_buffer_free) struct tw_buffer blob = { 0 };
	tw_buffer_add(&blob, &header, sizeof(header));
	tw_buffer_add(&blob, &batch, sizeof(batch));
	tw_buffer_add(&blob, events, record->len);
	if (!blob.failed)
		tw_writer_blob(writer, stamp, TW_BLOB_PROBE_EVENTS, blob.data, blob.len);
	return !blob.failed;
}

bool tw_fragment_write(const struct tw_fragment *fragment, const struct tw_time_conv *conv,
		       struct tw_writer *writer, struct tw_stamp thread, bool *follows,
		       struct tw_error *err)
{
	struct tw_cursor cursor = records_of(fragment);
	struct tw_fragment_record record;
	for (const uint8_t *bytes; (bytes = next_record(&cursor, &record));) {
		struct tw_stamp stamp = { thread.pid, thread.tid, record.time };
		switch (record.kind) {
		case TW_RECORD_TRACE:
			stamp.time = tw_perf_time(conv, record.time);
			if (!tw_writer_trace(writer, stamp, record.time, bytes, record.len,
					     record.lost_before && *follows, err))
				return false;
			*follows = true;
			break;
		case TW_RECORD_EVENTS:
			if (!write_events(writer, stamp, &record, bytes))
				return tw_fail_memory(err);
			break;
		case TW_RECORD_SAMPLES:
			tw_writer_samples(writer, bytes, record.len);
			break;
		case TW_RECORD_BLOB:
			stamp.time = record.until;
			tw_writer_blob(writer, stamp, record.blob, bytes, record.len);
			break;
		case TW_RECORD_SWITCH:
			tw_writer_switch(writer, stamp, record.out, record.preempted);
			break;
		case TW_RECORD_HOLD:
			tw_writer_hold(writer,
				       &(struct tw_hold){ thread.tid, record.time, record.until });
		}
	}
	return true;
}

bool tw_fragment_pass_on(const struct tw_fragment *fragment, struct tw_stamp thread,
			 struct tw_listener *listener, struct tw_error *err)
{
	struct tw_cursor cursor = records_of(fragment);
	struct tw_fragment_record record;
	for (const uint8_t *bytes; (bytes = next_record(&cursor, &record));) {
		struct tw_live_record live = { .stamp = thread, .bytes = bytes, .len = record.len };
		if (record.kind == TW_RECORD_TRACE) {
			live.kind = TW_LIVE_TRACE;
			live.trace.tsc = record.time;
			live.trace.lost_before = record.lost_before;
		} else if (record.kind == TW_RECORD_EVENTS) {
			live.kind = TW_LIVE_EVENTS;
			live.batch = batch_of(&record);
		} else if (record.kind == TW_RECORD_SWITCH) {
			live.kind = TW_LIVE_SWITCH;
			live.stamp.time = record.time;
			live.change.out = record.out;
			live.change.preempted = record.preempted;
		} else {
			continue;
		}
		if (!listener->receive(listener, &live, err))
			return false;
	}
	return true;
}
