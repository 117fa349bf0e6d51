#include "collector/snapshots/pending.h"

#include "base/cleanup.h"
#include "collector/session/fit.h"

// Several threads that wait for one lock end their calls one after another, and the first snapshot
// takes the history of the thread that held it. So a snapshot that is dropped leaves its threads to
// the next, if it holds more of the time of that one's call.
static void pass_threads_on(struct tw_pending_snapshot *dropped, struct tw_pending_snapshot *next)
{
	uint64_t time = dropped->info.time;
	if (next->info.reason == TW_REASON_SLOW && !next->dropped && next->began < time &&
	    (next->info.time < time || time - next->began > next->info.time - time))
		tw_capture_replace(&dropped->capture, next->info.tid, &next->capture);
}

bool tw_pending_keep_slowest(tw_pending_list *list, uint64_t count, uint64_t *shortest)
{
	for (;;) {
		struct tw_pending_snapshot *fastest = NULL;
		uint64_t slow = 0;
		tw_vec_each(taken, list) {
			if (taken->info.reason != TW_REASON_SLOW)
				continue;
			slow++;
			if (!fastest ||
			    tw_judged_duration(&taken->info) <= tw_judged_duration(&fastest->info))
				fastest = taken;
		}
		if (!fastest || slow < count)
			return false;
		*shortest = tw_judged_duration(&fastest->info);
		if (slow == count)
			return true;
		if (fastest < tw_vec_last(list))
			pass_threads_on(fastest, fastest + 1);
		tw_capture_free(&fastest->capture);
		memmove(fastest, fastest + 1, (tw_vec_last(list) - fastest) * sizeof(*fastest));
		list->len--;
	}
}

// What a snapshot gets, and what it could use beyond that.
struct grant {
	struct tw_pending_snapshot *snapshot;
	uint64_t bytes, wanted;
};

static int slowest_first(const void *left, const void *right)
{
	const struct tw_snapshot *a = &((const struct grant *)left)->snapshot->info;
	const struct tw_snapshot *b = &((const struct grant *)right)->snapshot->info;
	int order = TW_COMPARE(tw_judged_duration(b), tw_judged_duration(a));
	return order ? order : TW_COMPARE(a->time, b->time);
}

static int least_wanted_first(const void *left, const void *right)
{
	return TW_COMPARE(((const struct grant *)left)->wanted,
			  ((const struct grant *)right)->wanted);
}

static uint64_t measure_call(const struct tw_pending_snapshot *taken,
			     const struct tw_time_conv *conv)
{
	const struct tw_capture_part *part = tw_capture_find_tid(&taken->capture, taken->info.tid);
	uint64_t bytes =
		part && taken->began ? tw_capture_part_bytes_since(part, conv, taken->began) : 0;
	return TW_MAX(bytes, TW_SMALLEST_SHARE);
}

typedef TW_VEC(struct grant) grant_list;

// Gives the room that is left. From the first call that does not fit, all are dropped, except that
// the slowest is cut instead.
static uint64_t grant_calls(grant_list *grants, uint64_t room)
{
	bool dropping = false;
	tw_vec_sort(grants, slowest_first);
	tw_vec_each(grant, grants) {
		struct tw_pending_snapshot *taken = grant->snapshot;
		uint64_t needed = TW_MIN(taken->call_bytes, taken->capture.bytes);
		dropping |= needed + TW_SNAPSHOT_BYTES > room && grant > grants->items;
		if (dropping) {
			tw_capture_free(&taken->capture);
			taken->dropped = true;
			continue;
		}
		room -= TW_MIN(room, TW_SNAPSHOT_BYTES);
		grant->bytes = TW_MIN(needed, room);
		grant->wanted = taken->capture.bytes - grant->bytes;
		room -= grant->bytes;
	}
	return room;
}

bool tw_pending_fit(tw_pending_list *list, const struct tw_time_conv *conv, uint64_t room,
		    uint64_t slack, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) grant_list grants = { 0 };
	uint64_t bytes = 0;
	tw_vec_each(taken, list) {
		bytes += taken->capture.bytes + TW_SNAPSHOT_BYTES;
		if (!taken->call_bytes)
			taken->call_bytes = measure_call(taken, conv);
		if (!taken->dropped && !tw_vec_push(&grants, (struct grant){ .snapshot = taken }))
			return tw_fail_memory(err);
	}
	if (bytes <= room + slack)
		return true;
	room = grant_calls(&grants, room);
	tw_vec_sort(&grants, least_wanted_first);
	for (size_t i = 0; i < grants.len; i++) {
		struct grant *grant = &grants.items[i];
		uint64_t more = TW_MIN(grant->wanted, room / (grants.len - i));
		room -= more;
		tw_capture_fit(&grant->snapshot->capture, conv, grant->bytes + more,
			       grant->snapshot->info.tid, TW_KEEP_NEWEST);
	}
	return true;
}

void tw_pending_clear(tw_pending_list *list)
{
	tw_vec_each(taken, list)
		tw_capture_free(&taken->capture);
	list->len = 0;
}
