/* finalize_kernel_events.c: gives each thread what the blobs of sampling.h say about it. */
#include "recording/reader/steps.h"

#include "base/sort.h"

#include <ctype.h>

// Reads a struct that a later release may have made longer.
static bool read_sized(struct tw_cursor *in, size_t stored_bytes, void *out, size_t bytes)
{
	struct tw_cursor stored = tw_cursor_slice(in, stored_bytes);
	return tw_cursor_read(&stored, out, bytes);
}

// Until `unsampled` is finalized, it lists the batches.
static bool read_batch(const struct tw_blob *blob, struct tw_thread *thread)
{
	struct tw_cursor in = tw_cursor_over(blob->data, blob->len), peek = in;
	struct tw_kernel_batch batch;
	if (!tw_cursor_read(&peek, &batch, sizeof(batch)) ||
	    !read_sized(&in, batch.header_bytes, &batch, sizeof(batch)))
		return true;
	thread->kernel_tid = batch.kernel_tid ? batch.kernel_tid : thread->kernel_tid;
	for (struct tw_kernel_event event;
	     read_sized(&in, batch.event_bytes, &event, sizeof(event));) {
		event.end =
			TW_MAX(event.time, event.end == TW_STILL_OPEN ? batch.until : event.end);
		if (!tw_vec_push(&thread->kernel_events, event))
			return false;
	}
	return tw_vec_push(&thread->unsampled, (struct tw_period){ batch.from, batch.until });
}

static bool read_areas(const struct tw_blob *blob, struct tw_thread *thread)
{
	for (struct tw_cursor in = tw_cursor_over(blob->data, blob->len); tw_cursor_left(&in);) {
		struct tw_faulted_area area = { .time = blob->time, .start = tw_cursor_le(&in, 8) };
		area.end = tw_cursor_le(&in, 8);
		area.name = tw_cursor_string(&in);
		if (in.overrun)
			break;
		if (!tw_vec_push(&thread->areas, area))
			return false;
	}
	return true;
}

static int compare_events(const void *left, const void *right)
{
	const struct tw_kernel_event *a = left, *b = right;
	int order =
		a->time != b->time ? TW_COMPARE(a->time, b->time) : TW_COMPARE(a->kind, b->kind);
	return order ? order : TW_COMPARE(b->end, a->end);
}

// A system call that was under way at a snapshot is in the next one too, and is longer there.
static void sort_events(struct tw_thread *thread)
{
	tw_vec_sort(&thread->kernel_events, compare_events);
	size_t kept = 0;
	tw_vec_each(event, &thread->kernel_events) {
		const struct tw_kernel_event *last =
			kept ? &thread->kernel_events.items[kept - 1] : NULL;
		if (!last || event->kind != TW_KERNEL_SYSCALL || last->kind != event->kind ||
		    last->time != event->time)
			thread->kernel_events.items[kept++] = *event;
	}
	thread->kernel_events.len = kept;
}

static bool find_unsampled(struct tw_thread *thread)
{
	__auto_type periods = &thread->unsampled;
	tw_vec_sort_by_address(periods);
	uint64_t covered = 0;
	tw_vec_each(period, periods) {
		struct tw_period batch = *period;
		*period = (struct tw_period){ covered, batch.start };
		covered = TW_MAX(covered, batch.end);
	}
	if (!tw_vec_push(periods, (struct tw_period){ covered, UINT64_MAX }))
		return false;
	tw_vec_each(event, &thread->kernel_events)
		if (event->kind == TW_KERNEL_LOST &&
		    !tw_vec_push(periods, (struct tw_period){ event->time, event->end }))
			return false;
	tw_vec_sort_by_address(periods);
	size_t kept = 0;
	tw_vec_each(period, periods) {
		if (kept && period->start <= periods->items[kept - 1].end)
			periods->items[kept - 1].end =
				TW_MAX(periods->items[kept - 1].end, period->end);
		else if (period->start < period->end)
			periods->items[kept++] = *period;
	}
	periods->len = kept;
	return true;
}

// A name becomes a field of CSV and JSON, where it must need no quoting.
static void clean_name(char *name)
{
	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == name || !strchr("_-:.=", *at)))
			*at = '_';
}

bool tw_finalize_kernel_events(struct tw_parser *parser, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	if (!recording->setup.sampling.count)
		return true;
	for (uint32_t event = 0; event < recording->setup.sampling.count; event++)
		clean_name(recording->setup.sampling.events[event].name);
	tw_vec_each(blob, &recording->blobs) {
		const uint64_t *index = tw_map_find(&parser->thread_of_tid, (uint32_t)blob->tid);
		struct tw_thread *thread = index ? &recording->threads.items[*index] : NULL;
		if (thread && ((blob->kind == TW_BLOB_KERNEL_EVENTS && !read_batch(blob, thread)) ||
			       (blob->kind == TW_BLOB_FAULTED_MEMORY && !read_areas(blob, thread))))
			return tw_fail_memory(err);
	}
	tw_vec_each(thread, &recording->threads) {
		// These two sort by their first member, which is a time.
		tw_vec_sort_by_address(&thread->samples);
		tw_vec_sort_by_address(&thread->areas);
		sort_events(thread);
		if (!find_unsampled(thread))
			return tw_fail_memory(err);
	}
	return true;
}
