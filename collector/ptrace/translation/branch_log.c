#include "collector/ptrace/translation/branch_log.h"

#include "base/page.h"
#include "collector/translator/encode.h"

static size_t records_bytes(const struct tw_stepping_settings *settings)
{
	return tw_page_up(settings->batch * sizeof(tw_log_record));
}

size_t tw_log_segment_bytes(const struct tw_stepping_settings *settings)
{
	_Static_assert(sizeof(struct tw_thread_control) <= TW_PAGE_BYTES,
		       "the control block takes one page");
	return records_bytes(settings) + TW_PAGE_BYTES;
}

// A record gives between a sixth of a byte and some three bytes of packets.
size_t tw_log_segments_wanted(const struct tw_stepping_settings *settings)
{
	return TW_MIN(2 + (4 * settings->ring_bytes + settings->batch - 1) / settings->batch,
		      TW_MAX_LOG_SEGMENTS);
}

static size_t control_offset(const struct tw_branch_log *log, size_t segment)
{
	return (segment + 1) * tw_log_segment_bytes(&log->queue->settings) - TW_PAGE_BYTES;
}

static tw_log_record *record_at(const struct tw_branch_log *log, size_t segment, int64_t cursor)
{
	return (tw_log_record *)(log->memory + control_offset(log, segment) + cursor);
}

static int64_t first_cursor(const struct tw_branch_log *log)
{
	return -(int64_t)(log->queue->settings.batch * sizeof(tw_log_record));
}

struct tw_thread_control *tw_log_control(const struct tw_branch_log *log)
{
	return (struct tw_thread_control *)(log->memory + control_offset(log, log->current));
}

// The program can overwrite the cursor, as it can any of its memory.
static int64_t checked_cursor(const struct tw_branch_log *log)
{
	int64_t cursor = __atomic_load_n(&tw_log_control(log)->cursor, __ATOMIC_ACQUIRE);
	return cursor < log->collected || cursor > 0 ? log->collected
						     : cursor & -(int64_t)sizeof(tw_log_record);
}

tw_log_record *tw_log_cursor(const struct tw_branch_log *log)
{
	return record_at(log, log->current, checked_cursor(log));
}

static bool is_queued(const struct tw_branch_log *log, const struct tw_log_segment *segment)
{
	return segment->queued && segment->flushes == log->queue->flushes;
}

// Drops the oldest segment if the newer ones fill the ring buffer without it.
static bool drop_oldest(struct tw_branch_log *log)
{
	const struct tw_stepping_settings *settings = &log->queue->settings;
	struct tw_log_segment *oldest = NULL;
	uint64_t bytes = 0;
	for (size_t i = 0; i < log->segment_count; i++) {
		struct tw_log_segment *segment = &log->segments[i];
		if (!is_queued(log, segment))
			continue;
		bytes += segment->least_bytes;
		if (!oldest || segment->first_item < oldest->first_item)
			oldest = segment;
	}
	if (!settings->ring_bytes || !oldest || bytes - oldest->least_bytes < settings->ring_bytes)
		return false;
	tw_step_queue_drop(log->queue, log->tid, oldest->first_item, oldest->end_item);
	oldest->queued = false;
	return true;
}

// Takes the first that is free, so that a log touches no more memory than it needs.
static void next_segment(struct tw_branch_log *log)
{
	while (!log->keeps_all && drop_oldest(log))
		continue;
	size_t next = 0;
	while (next < log->segment_count && is_queued(log, &log->segments[next]))
		next++;
	if (next == log->segment_count) {
		tw_step_queue_flush(log->queue);
		next = 0;
	}
	log->current = next;
	log->collected = first_cursor(log);
}

uint64_t tw_log_open(struct tw_branch_log *log, uint64_t ip)
{
	if (!log->collected)
		next_segment(log);
	log->ip = ip;
	tw_log_control(log)->cursor = log->collected;
	tw_log_control(log)->jumped = 0;
	return log->address + control_offset(log, log->current);
}

void tw_log_collect(struct tw_branch_log *log)
{
	int64_t cursor = checked_cursor(log);
	struct tw_queued_step item = { .records = record_at(log, log->current, log->collected),
				       .count = (cursor - log->collected) / sizeof(tw_log_record),
				       .cache = log->cache };
	if (!item.count)
		return;
	struct tw_log_totals totals = { 0 };
	if (log->queue->settings.ring_bytes)
		totals = tw_log_add_up(item.records, item.count);
	item.step = (struct tw_step){ .kind = TW_STEP_PACKETS,
				      .ip = log->ip,
				      .tid = log->tid,
				      .instructions = totals.instructions };
	tw_step_queue_push(log->queue, &item);
	struct tw_log_segment *segment = &log->segments[log->current];
	if (!is_queued(log, segment))
		*segment = (struct tw_log_segment){ .queued = true,
						    .flushes = log->queue->flushes,
						    .first_item =
							    TW_MAX(log->queue->items.len, 1) - 1 };
	segment->end_item = log->queue->items.len;
	segment->least_bytes += totals.least_bytes;
	log->collected = cursor;
	log->ip = tw_cache_target(log->cache, item.records[item.count - 1]);
}

bool tw_log_ends_in_return(const struct tw_branch_log *log)
{
	int64_t last = log->collected - (int64_t)sizeof(tw_log_record);
	return last >= first_cursor(log) && tw_log_control(log)->jumped != last &&
	       (*record_at(log, log->current, last) >> TW_RECORD_INDIRECT_SHIFT & 1);
}
