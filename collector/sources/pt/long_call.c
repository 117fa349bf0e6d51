#include "collector/sources/pt/long_call.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "recording/format/packets.h"

enum {
	SLICES = 16, // the ring is searched for one PSB in each
	LONGEST_PSB_PLUS = 128,
};

struct sync_points {
	struct tw_pt_sync_point items[SLICES]; // oldest first
	size_t len;
};

unsigned tw_pt_long_call_period_ms(uint64_t ring_bytes)
{
	// At 1 GB/s, half the ring is written in this time.
	return TW_MIN(TW_MAX(ring_bytes >> 21, 1), 10);
}

void tw_pt_long_call_drop(struct tw_pt_long_call *call)
{
	tw_capture_free(&call->capture);
	*call = (struct tw_pt_long_call){ 0 };
}

// The first PSB within `len` bytes of an offset. Its TSC is 0 if there is none.
static struct tw_pt_sync_point find_sync_point(const struct tw_event *ring, size_t offset,
					       size_t len)
{
	uint64_t tsc = 0, now = tw_rdtsc();
	size_t searched = TW_MIN(len + LONGEST_PSB_PLUS, ring->aux_bytes - offset);
	size_t at = tw_find_timed_psb(ring->aux + offset, searched, now, &tsc);
	return (struct tw_pt_sync_point){ offset + at, at < len && tsc <= now ? tsc : 0 };
}

static bool is_intact(const struct tw_event *ring, struct tw_pt_sync_point point)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return point.tsc && find_sync_point(ring, point.offset, 1).tsc == point.tsc;
}

static int by_time(const void *left, const void *right)
{
	const struct tw_pt_sync_point *a = left, *b = right;
	return TW_COMPARE(a->tsc, b->tsc);
}

// Leaves out the newest: the CPU's writes are not ordered, so the bytes just before it may not be
// visible yet.
static struct sync_points find_sync_points(const struct tw_event *ring)
{
	struct sync_points points = { 0 };
	size_t slice = ring->aux_bytes / SLICES;
	for (size_t offset = 0; offset < ring->aux_bytes; offset += slice) {
		if (tw_pt_ring_is_unwritten(ring, offset))
			break;
		points.items[points.len] = find_sync_point(ring, offset, slice);
		points.len += points.items[points.len].tsc != 0;
	}
	tw_vec_sort(&points, by_time);
	points.len -= points.len > 0;
	return points;
}

static size_t distance(const struct tw_event *ring, size_t from, size_t to)
{
	return (to - from) & (ring->aux_bytes - 1);
}

// Adds trace that reaches up to `tsc`, with the context switches until then.
static void append(struct tw_pt_long_call *call, const struct tw_pt_history *history,
		   const struct tw_pt_bytes *bytes, uint64_t tsc)
{
	struct tw_task *task = history->task;
	uint64_t until = tw_perf_time(&history->support->conv, tsc);
	tw_vec_each(entry, &history->switches)
		if (entry->time >= call->switches_until && entry->time < until)
			tw_capture_switch(&call->capture, task, entry->time, entry->out,
					  entry->preempted);
	call->switches_until = until;
	for (size_t i = 0; i < TW_COUNT(bytes->parts); i++) {
		if (!bytes->parts[i].len)
			continue;
		call->capture.lost_trace[call->loss_cause] += call->lost_before && call->loss_cause;
		tw_capture_trace(&call->capture, task, tsc, bytes->parts[i].data,
				 bytes->parts[i].len, call->lost_before);
		call->lost_before = false;
	}
}

// The first copy begins at `first`, a TSC. The call may have begun in a ring that was replaced.
static void begin(struct tw_pt_long_call *call, const struct tw_pt_history *history, uint64_t first,
		  bool wrapped)
{
	if (!wrapped) {
		tw_vec_each(copy, &history->copies)
			tw_capture_trace(&call->capture, history->task, copy->tsc, copy->bytes.data,
					 copy->bytes.len, copy->lost_before);
	}
	call->lost_before = wrapped || history->lost_before;
	call->lost_until = wrapped && first > call->start ? first : 0;
	call->switches_until = wrapped ? tw_perf_time(&history->support->conv, first) : 0;
}

static void lose(struct tw_pt_long_call *call, enum tw_omission_cause cause)
{
	if (!call->lost_before)
		call->loss_cause = cause;
	call->lost_before = true;
}

// False if the CPU has overwritten `from` by the end of the copy.
static bool copy_between(struct tw_pt_long_call *call, const struct tw_pt_history *history,
			 struct tw_pt_sync_point from, struct tw_pt_sync_point to)
{
	const struct tw_event *ring = &history->ring;
	if (!is_intact(ring, from))
		return false;
	struct tw_pt_bytes bytes =
		tw_pt_ring_bytes(ring, from.offset, distance(ring, from.offset, to.offset));
	tw_cleanup(tw_buffer_free) struct tw_buffer copy = { 0 };
	for (size_t i = 0; i < TW_COUNT(bytes.parts); i++)
		tw_buffer_add(&copy, bytes.parts[i].data, bytes.parts[i].len);
	history->losses->memory |= copy.failed;
	if (copy.failed || !is_intact(ring, from))
		return false;
	bool wrapped = from.offset || !tw_pt_ring_is_unwritten(ring, ring->aux_bytes - 1);
	if (!call->capture.bytes)
		begin(call, history, from.tsc, wrapped);
	append(call, history, &(struct tw_pt_bytes){ .parts = { { copy.data, copy.len } } },
	       to.tsc);
	call->next = to;
	return true;
}

static void copy_new(struct tw_pt_long_call *call, const struct tw_pt_history *history)
{
	const struct tw_event *ring = &history->ring;
	struct sync_points points = find_sync_points(ring);
	if (!points.len || tw_vec_last(&points)->tsc <= call->next.tsc)
		return;
	struct tw_pt_sync_point last = *tw_vec_last(&points);
	if (call->next.tsc) {
		if (copy_between(call, history, call->next, last))
			return;
		lose(call, TW_CAUSE_OVERRUN);
	} else {
		size_t entry = 0;
		while (entry + 1 < points.len && points.items[entry + 1].tsc <= call->start)
			entry++;
		if (distance(ring, points.items[entry].offset, last.offset) < ring->aux_bytes / 8)
			return;
	}
	// The copy takes the ring's place in the snapshot, so it includes what led up to the call.
	for (size_t first = 0; first + 1 < points.len; first++)
		if (points.items[first].tsc > call->next.tsc &&
		    copy_between(call, history, points.items[first], last))
			return;
}

// Whether the thread has been off the CPU since the last look at its ring.
static bool is_still_asleep(struct tw_pt_long_call *call, const struct tw_pt_history *history)
{
	uint64_t before = call->asleep_since;
	bool out = history->switches.len && tw_vec_last(&history->switches)->out;
	call->asleep_since = out ? tw_vec_last(&history->switches)->time : 0;
	return out && call->asleep_since == before;
}

void tw_pt_long_call_poll(struct tw_pt_long_call *call, struct tw_pt_history *history,
			  struct tw_session *session, uint64_t start)
{
	// With fibers, the oldest call may end while another that began in the copy goes on.
	if (start != call->start && (!start || start > call->next.tsc))
		tw_pt_long_call_drop(call);
	call->start = start;
	// A CPU writes less than a byte of trace for each tick.
	if (!start || tw_rdtsc() - start < history->ring.aux_bytes / 8 ||
	    is_still_asleep(call, history))
		return;
	if (call->capture.bytes && call->capture.bytes > tw_session_long_call_room(session)) {
		call->is_full = true;
		return;
	}
	copy_new(call, history);
	if (call->capture.unspilled > TW_MIN(history->ring.aux_bytes, TW_DEFAULT_BUFFER))
		tw_session_spill(session, &call->capture);
}

void tw_pt_long_call_flush(struct tw_pt_long_call *call, struct tw_pt_history *history)
{
	const struct tw_event *ring = &history->ring;
	if (!call->capture.bytes || !ring->page)
		return;
	tw_pt_ring_stop(ring);
	tw_pt_history_drain(history);
	struct tw_pt_bytes bytes;
	if (is_intact(ring, call->next)) {
		size_t from = call->next.offset;
		bytes = tw_pt_ring_bytes(ring, from, distance(ring, from, tw_pt_ring_head(ring)));
	} else {
		bytes = tw_pt_ring_history(ring);
		if (bytes.wrapped)
			lose(call, call->is_full ? TW_CAUSE_MAX_SIZE : TW_CAUSE_OVERRUN);
	}
	append(call, history, &bytes, tw_rdtsc());
	call->next = (struct tw_pt_sync_point){ 0 };
	// The thread may run on before it has a new ring. That is no limit's doing.
	lose(call, TW_CAUSE_UNKNOWN);
}

void tw_pt_long_call_save(struct tw_pt_long_call *call, struct tw_pt_history *history,
			  const struct tw_session *session, struct tw_capture *capture)
{
	struct tw_task *task = history->task;
	bool wanted = tw_session_ends_call(session, task);
	if (wanted)
		tw_capture_pin(&call->capture, task);
	tw_pt_long_call_flush(call, history);
	if (!wanted || !call->capture.bytes) {
		tw_pt_history_save(history, capture);
		return;
	}
	tw_capture_move(&call->capture, task, capture);
	if (call->lost_until) {
		task->kept_since = tw_session_time(session, call->lost_until);
		task->ring_bytes = history->ring.aux_bytes;
	}
	tw_pt_history_free(history);
	tw_pt_long_call_drop(call);
}
