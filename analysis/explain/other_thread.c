#include "analysis/explain/other_thread.h"

#include "base/cleanup.h"
#include "base/sort.h"

#include <fnmatch.h>
#include <string.h>

// A context switch takes less than this. A thread can also be woken just before it is switched out.
#define SWITCH_NS 20000
#define CLOCKS_AGREE_NS 500
// An unlock that wakes a thread makes a system call, and one that does not is far quicker.
#define SHORTEST_WAKE (250 * TW_TIME_SCALE)

// How many threads that queued for one lock are followed back to its holder.
#define LONGEST_QUEUE 64

// The functions that wait, and those that end such a wait, in libc, C++ and Rust.
struct wait_family {
	const char *waits, *wakes;
};

static const struct wait_family families[] = {
	{ "*@(cond|cnd_)*wait*", "*@(@(cond|cnd)_@(signal|broadcast)|notify_)*" },
	{ "*sem_*wait*", "*sem_post*" },
	{ "*barrier*wait*", "*barrier*wait*" },
	{ "*@(mutex*lock|mtx_*lock|rwlock|lll_lock)*", "*@(unlock|lock*wake|mutex*wake)*" },
};

static bool is_named(struct tw_timeline *timeline, uint32_t function, const char *pattern)
{
	return !fnmatch(pattern, tw_function_name(tw_timeline_functions(timeline), function),
			FNM_EXTMATCH | FNM_CASEFOLD);
}

static const struct wait_family *family_of(struct tw_timeline *timeline,
					   const struct tw_wait_site *wait)
{
	for (size_t frame = 0; frame < wait->frame_count; frame++)
		for (size_t i = 0; i < TW_COUNT(families); i++)
			if (is_named(timeline, wait->frames[frame], families[i].waits))
				return &families[i];
	return NULL;
}

static void name_thread(struct tw_other_thread *out, const struct tw_thread *thread)
{
	out->thread = thread;
	out->tid = thread->tid;
	snprintf(out->name, sizeof(out->name), "%s", thread->name);
}

// The thread's last event of a kind in a period; with a `number`, only one that has it.
static const struct tw_kernel_event *last_event(const struct tw_thread *thread, uint32_t kind,
						const int32_t *number, struct tw_period period)
{
	for (size_t i = tw_vec_count_up_to(&thread->kernel_events, period.end);
	     i-- && thread->kernel_events.items[i].time >= period.start;) {
		const struct tw_kernel_event *event = &thread->kernel_events.items[i];
		if (event->kind == kind && (!number || event->number == *number))
			return event;
	}
	return NULL;
}

// Gives the perf time of the wake-up, or 0.
static uint64_t find_traced_waker(const struct tw_recording *recording,
				  const struct tw_wait_site *wait, struct tw_other_thread *out)
{
	const struct tw_thread *woken = wait->track->thread;
	struct tw_period period = { wait->period.start - TW_MIN(wait->period.start, SWITCH_NS),
				    wait->period.end };
	uint64_t latest = 0;
	tw_vec_each(thread, &recording->threads) {
		const struct tw_kernel_event *waking =
			last_event(thread, TW_KERNEL_WAKING, &woken->kernel_tid, period);
		if (!waking || thread == woken || waking->time <= latest)
			continue;
		latest = waking->time;
		name_thread(out, thread);
	}
	if (latest)
		out->delay = tw_time_since(latest, wait->period.end);
	return latest;
}

static void find_preempter(const struct tw_recording *recording, const struct tw_wait_site *wait,
			   struct tw_other_thread *out)
{
	uint64_t start = wait->period.start, soonest = start + SWITCH_NS;
	// The tracepoint comes just before the switch, and so after the one before that.
	const struct tw_thread *victim = wait->track->thread;
	size_t earlier = tw_vec_count_up_to(&victim->switches, start - 1);
	uint64_t running_since = earlier ? victim->switches.items[earlier - 1].time : 0;
	const struct tw_kernel_event *event =
		last_event(victim, TW_KERNEL_PREEMPTED, NULL,
			   (struct tw_period){ running_since, start + CLOCKS_AGREE_NS });
	if (event) {
		out->tid = event->number;
		memcpy(out->name, event->comm, sizeof(event->comm));
	}
	tw_vec_each(thread, &recording->threads) {
		size_t before = tw_vec_count_up_to(&thread->switches, start);
		const struct tw_switch *next =
			before < thread->switches.len ? &thread->switches.items[before] : NULL;
		bool follows = next && !next->out && next->time < soonest;
		// A thread that has made no system call has not told its kernel tid.
		bool is_named = event && event->number == (thread->kernel_tid ? thread->kernel_tid
									      : thread->tid);
		if (thread == wait->track->thread || !(event ? is_named : follows))
			continue;
		soonest = follows ? next->time : soonest;
		name_thread(out, thread);
		out->inferred = !event;
	}
}

// A part of another thread's track.
struct track_part {
	const struct tw_track *track;
	tw_time from, until;
	char tid[16];
};

// Empty if the track holds nothing of that period.
static struct track_part part_of(struct tw_timeline *timeline, const struct tw_track *track,
				 struct tw_period period)
{
	struct track_part part = { .track = track };
	__auto_type snapshots = &tw_timeline_recording(timeline)->snapshots;
	uint64_t taken =
		track->snapshot < snapshots->len ? snapshots->items[track->snapshot].time : 0;
	if (taken && taken < period.start)
		return part;
	part.from = TW_MAX(tw_timeline_place(timeline, track, period.start), track->start);
	part.until = tw_timeline_place(timeline, track, period.end);
	snprintf(part.tid, sizeof(part.tid), "%d", track->thread->tid);
	return part;
}

static struct tw_span_cursor open_part(struct tw_timeline *timeline, const struct track_part *part,
				       struct tw_error *err)
{
	tw_time origin = tw_timeline_snapshot_start(timeline, part->track->snapshot);
	struct tw_filter filter = { .snapshot = part->track->snapshot + 1,
				    .thread = part->tid,
				    .from = part->from - origin,
				    .until = part->until - origin };
	return tw_spans_open(timeline, &filter, TW_BY_ENTRY, err);
}

// Sets `start` to that of the part's last call that may have woken a thread, if it has one.
static bool find_wake_call(struct tw_timeline *timeline, const struct track_part *part,
			   const struct wait_family *family, tw_time *start, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) TW_VEC(int8_t) wakes = { 0 }; // by function: 1, -1 or not yet known
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans = open_part(timeline, part, err);
	while (tw_spans_next_track(&spans))
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			// The woken thread may run before the call has returned.
			if (span->end - span->start < SHORTEST_WAKE && span->end < part->until)
				continue;
			if (!tw_vec_fill(&wakes, (size_t)span->function + 1))
				return tw_fail_memory(err);
			int8_t *known = &wakes.items[span->function];
			// The kernel has locks of its own, with much the same names.
			if (tw_function_is_kernel(tw_timeline_functions(timeline), span->function))
				continue;
			if (!*known)
				*known = is_named(timeline, span->function, family->wakes) ? 1 : -1;
			if (*known > 0 && span->start > part->from)
				*start = span->start;
		}
	return !spans.failed;
}

// Narrows `out` to the time before the wake-up; its track stays null if none is found.
static bool infer_waker(struct tw_timeline *timeline, const struct tw_wait_site *wait,
			struct track_part *out, struct tw_error *err)
{
	const struct wait_family *family = family_of(timeline, wait);
	size_t count;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count);
	tw_time nearest = TW_TIME_MAX;
	for (const struct tw_track *track = tracks; family && track < tracks + count; track++) {
		if (track->thread == wait->track->thread)
			continue;
		struct track_part part = part_of(timeline, track, wait->period);
		tw_time start = -1;
		if (part.until > part.from && !find_wake_call(timeline, &part, family, &start, err))
			return false;
		// The track may end before the wait does.
		tw_time end = tw_time_since(tw_timeline_origin(timeline), wait->period.end);
		tw_time distance = TW_MAX(part.until, end) - start;
		if (start < 0 || distance >= nearest)
			continue;
		nearest = distance;
		*out = part;
		out->until = start;
	}
	return true;
}

// The thread's track that holds most of a period.
static struct track_part longest_part(struct tw_timeline *timeline, const struct tw_thread *thread,
				      struct tw_period period)
{
	struct track_part best = { 0 };
	size_t count;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count);
	for (const struct tw_track *track = tracks; track < tracks + count; track++) {
		struct track_part part =
			track->thread == thread ? part_of(timeline, track, period) : best;
		if (part.until - part.from > best.until - best.from)
			best = part;
	}
	return best;
}

static bool find_activity(struct tw_timeline *timeline, const struct track_part *part,
			  uint32_t own_function, struct tw_other_thread *out, struct tw_error *err)
{
	struct tw_functions *functions = tw_timeline_functions(timeline);
	const char *program = tw_function_image_name(functions, own_function);
	bool has_own = false;
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans = open_part(timeline, part, err);
	while (tw_spans_next_track(&spans))
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			if (span->end - span->start <= (part->until - part->from) / 2 ||
			    span->function < TW_FUNCTION_FIRST)
				continue;
			// Only a thread that has no code of its own is described by the kernel's.
			if (out->frame_count && tw_function_is_kernel(functions, span->function) &&
			    !tw_function_is_kernel(functions, out->frames[0]))
				continue;
			if (out->frame_count == TW_THREAD_FRAMES)
				memmove(out->frames, out->frames + 1,
					--out->frame_count * sizeof(*out->frames));
			out->frames[out->frame_count++] = span->function;
			bool is_own =
				!strcmp(tw_function_image_name(functions, span->function), program);
			if (is_own || !has_own)
				out->function = span->function;
			has_own |= is_own;
		}
	out->off_cpu = tw_off_cpu_between(tw_timeline_events(timeline, part->track), part->from,
					  part->until);
	return !spans.failed;
}

// Also gives the part of that thread's track that was looked at, if there is one.
static bool find_one(struct tw_timeline *timeline, const struct tw_wait_site *wait,
		     struct tw_other_thread *out, struct track_part *found, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	struct tw_period period = wait->period;
	struct track_part part = { 0 };
	*out = (struct tw_other_thread){ 0 };
	if (wait->preempted) {
		find_preempter(recording, wait, out);
	} else if (recording->setup.sampling.tracepoints) {
		period.end = find_traced_waker(recording, wait, out);
	} else {
		if (!infer_waker(timeline, wait, &part, err))
			return false;
		if (part.track)
			name_thread(out, part.track->thread);
		out->inferred = part.track;
	}
	if (out->thread && !part.track)
		part = longest_part(timeline, out->thread, period);
	*found = part;
	out->track = part.track;
	out->time = wait->preempted ? part.from : part.until;
	return !part.track || find_activity(timeline, &part, wait->own_function, out, err);
}

// The wait of a waker that spent most of its part blocked in the same function as the thread that
// it woke. Null if it did not.
static const struct tw_interval *queued_wait(struct tw_timeline *timeline,
					     const struct tw_wait_site *wait,
					     const struct tw_other_thread *waker,
					     const struct track_part *part)
{
	if (wait->preempted || !waker->frame_count || !wait->frame_count ||
	    waker->frames[waker->frame_count - 1] != wait->frames[0])
		return NULL;
	const struct tw_track_events *events = tw_timeline_events(timeline, part->track);
	for (size_t i = tw_first_interval_after(events, part->from);
	     i < events->intervals.len && events->intervals.items[i].start < part->until; i++) {
		const struct tw_interval *each = &events->intervals.items[i];
		tw_time overlap = TW_MIN(each->end, part->until) - TW_MAX(each->start, part->from);
		if (each->function == TW_FUNCTION_OFF_CPU && !each->preempted &&
		    overlap > (part->until - part->from) / 2)
			return each;
	}
	return NULL;
}

bool tw_other_thread_find(struct tw_timeline *timeline, const struct tw_wait_site *wait,
			  struct tw_other_thread *out, struct tw_error *err)
{
	struct tw_wait_site site = *wait;
	struct track_part part;
	if (!find_one(timeline, &site, out, &part, err))
		return false;
	const struct tw_interval *queued;
	for (int i = 0; i < LONGEST_QUEUE && (queued = queued_wait(timeline, &site, out, &part));
	     i++) {
		struct tw_other_thread earlier;
		site.track = part.track;
		site.period.start = TW_MAX(site.period.start, queued->period.start);
		site.period.end = queued->period.end;
		if (!find_one(timeline, &site, &earlier, &part, err))
			return false;
		if (!earlier.tid)
			break;
		earlier.via_tid = out->via_tid ? out->via_tid : out->tid;
		earlier.delay = out->delay;
		*out = earlier;
	}
	return true;
}
