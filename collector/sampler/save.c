#include "collector/sampler/save.h"

#include "base/cleanup.h"
#include "recording/writer/samples.h"

#define BATCH_ENTRIES 128 // from each list

struct log_position {
	size_t sample, event;
};

// Events are logged when they end.
static uint64_t logged_at(const struct tw_kernel_event *event)
{
	return TW_MAX(event->time, event->end);
}

// The position after all that is older than a time.
static struct log_position advance(const struct tw_thread_log *log, struct log_position at,
				   uint64_t time)
{
	while (at.sample < log->samples.len && log->samples.items[at.sample].time < time)
		at.sample++;
	while (at.event < log->events.len && logged_at(&log->events.items[at.event]) < time)
		at.event++;
	return at;
}

// UINT64_MAX if all the rest fits.
static uint64_t end_of_batch(const struct tw_thread_log *log, struct log_position at)
{
	uint64_t end = UINT64_MAX;
	if (log->samples.len - at.sample > BATCH_ENTRIES)
		end = log->samples.items[at.sample + BATCH_ENTRIES].time + 1;
	if (log->events.len - at.event > BATCH_ENTRIES)
		end = TW_MIN(end, logged_at(&log->events.items[at.event + BATCH_ENTRIES]) + 1);
	return end;
}

static bool save_batch(struct tw_task *task, const struct tw_log_saving *saving,
		       const struct tw_kernel_batch *batch, struct log_position at,
		       struct log_position end, struct tw_capture *capture)
{
	const struct tw_thread_log *log = task->log;
	tw_cleanup(tw_buffer_free) struct tw_buffer samples = { 0 };
	for (; at.sample < end.sample; at.sample++)
		tw_encode_sample(&samples, task->process->pid, task->tid, saving->sampling,
				 &log->samples.items[at.sample]);
	tw_cleanup(tw_buffer_free) struct tw_buffer events = { 0 };
	tw_buffer_add(&events, batch, sizeof(*batch));
	for (; at.event < end.event; at.event++)
		tw_buffer_add(&events, &log->events.items[at.event], sizeof(*log->events.items));
	if (batch->until == saving->until && saving->with_open_syscall && log->syscall.kind)
		tw_buffer_add(&events, &log->syscall, sizeof(log->syscall));
	if (samples.failed || events.failed)
		return false;
	if (samples.len)
		tw_capture_samples(capture, task, batch->from, batch->until, &samples);
	tw_capture_blob(capture, task, batch->from, batch->until, TW_BLOB_KERNEL_EVENTS, &events);
	return true;
}

bool tw_thread_log_save(struct tw_task *task, const struct tw_log_saving *saving,
			struct tw_capture *capture)
{
	struct tw_thread_log *log = task->log;
	struct tw_kernel_batch batch = { .from = TW_MAX(log->since, saving->from),
					 .kernel_tid = log->kernel_tid,
					 .header_bytes = sizeof(batch),
					 .event_bytes = sizeof(struct tw_kernel_event) };
	struct log_position at = advance(log, (struct log_position){ 0 }, batch.from);
	tw_cleanup(tw_buffer_free) struct tw_buffer memory = { 0 };
	uint64_t now = TW_MAX(saving->until, log->last_time);
	if (at.sample < log->samples.len)
		tw_faulted_memory_list(saving->maps, task, log->samples.items + at.sample,
				       log->samples.len - at.sample, now, &memory);
	if (memory.failed)
		return false;
	if (memory.len)
		tw_capture_blob(capture, task, batch.from, now, TW_BLOB_FAULTED_MEMORY, &memory);
	for (uint64_t end = 0; end != UINT64_MAX; batch.from = batch.until) {
		end = end_of_batch(log, at);
		struct log_position next = advance(log, at, end);
		batch.until = TW_MIN(end, saving->until);
		if (!save_batch(task, saving, &batch, at, next, capture))
			return false;
		at = next;
	}
	// A record that came while the ring was being drained may be older than `until`.
	log->since = TW_MIN(saving->until, log->last_time);
	log->samples.len = log->events.len = 0;
	return true;
}
