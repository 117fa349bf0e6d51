#include "decoder/pt/cpus.h"

#include "base/cleanup.h"
#include "decoder/pt/packets/parse.h"
#include "decoder/pt/sideband.h"
#include "decoder/pt/stack_switch.h"

// The part of one segment in which one thread ran.
struct cpu_slice {
	struct tw_chunk chunk;
	const struct tw_thread *thread;
	uint64_t bytes;
	uint64_t start, end; // perf times
	bool lost_after;     // a data loss follows it
};

// A range of perf time that a CPU's trace covers without a loss.
struct cpu_coverage {
	int32_t cpu;
	uint64_t start, end;
};

// The slices and coverage of the current snapshot.
struct cpu_split {
	const struct tw_recording *recording;
	const struct tw_clock *clock;
	struct tw_worker *worker;
	TW_VEC(struct cpu_slice) slices;
	TW_VEC(struct cpu_coverage) coverages;
	uint64_t counted; // the offset in the current stream up to which slices hold its bytes
	// If the kernel is followed: whose trace is on at this point of the stream, since what
	// time, and whether it goes on across the PSB that comes next.
	const struct tw_thread *running;
	uint64_t since;
	bool continues;
	// In this segment: the last switch out that was looked at, and the next thread's first
	// packet.
	const struct tw_switch *examined;
	size_t handover;
};

static uint64_t perf_time(const struct cpu_split *split, tw_time time)
{
	return split->clock->origin + TW_MAX(time, 0) / TW_TIME_SCALE;
}

// The TSC of the last anchor before a packet. `*anchor` keeps the place between calls.
static uint64_t tsc_before(const struct tw_scan *scan, size_t *anchor, size_t packet)
{
	while (*anchor + 1 < scan->anchors.len && scan->anchors.items[*anchor + 1].packet <= packet)
		++*anchor;
	return scan->anchors.len ? scan->anchors.items[*anchor].tsc : 0;
}

static void split_at(struct cpu_slice *earlier, struct cpu_slice *later,
		     const struct tw_pt_segment *segment, uint32_t offset)
{
	earlier->chunk.keep_until = later->chunk.keep_from = segment->offset + offset;
	later->bytes = segment->len - offset;
	earlier->bytes -= later->bytes;
}

// Whether the slice's thread was on another CPU between the slice's end and a time.
static bool ran_elsewhere(const struct cpu_slice *slice, uint64_t time)
{
	const struct tw_thread *thread = slice->thread;
	if (!thread)
		return false;
	size_t i = tw_switches_until(thread->switches.items, thread->switches.len, slice->end);
	for (; i < thread->switches.len && thread->switches.items[i].time <= time; i++)
		if (thread->switches.items[i].cpu != slice->chunk.index->stream->cpu)
			return true;
	return false;
}

// A slice from the segment's start. It also takes the bytes before it that no slice has, so that
// the threads' bytes add up to the stream's.
static struct cpu_slice begin_slice(struct cpu_split *split, const struct tw_chunk *chunk,
				    const struct tw_pt_segment *segment)
{
	uint64_t end = TW_MAX(segment->offset + segment->len, split->counted);
	struct cpu_slice slice = { .chunk = *chunk, .bytes = end - split->counted };
	slice.chunk.begin = segment->offset;
	slice.chunk.end = segment->offset + 1;
	slice.chunk.lost_before = false;
	split->counted = end;
	return slice;
}

// The thread that was on a CPU from one perf time to another, if the records show one.
static const struct tw_thread *sole_thread(const struct tw_recording *recording, int32_t cpu,
					   uint64_t start, uint64_t end)
{
	if (cpu >= 0 && (size_t)cpu < recording->cpus.len) {
		const struct tw_switch *switches = recording->cpus.items[cpu].switches.items;
		size_t count = recording->cpus.items[cpu].switches.len;
		size_t before = tw_switches_until(switches, count, start);
		if (before != tw_switches_until(switches, count, end) ||
		    (count && (!before || switches[before - 1].out)))
			return NULL;
	}
	return tw_thread_on_cpu(recording, cpu, start);
}

// Adds a segment that has only timing packets, if one thread spent all of it in the kernel.
static bool slice_kernel_time(struct cpu_split *split, const struct tw_chunk *chunk,
			      const struct tw_pt_segment *segment)
{
	const struct tw_scan *scan = &split->worker->scan;
	struct tw_kernel_time stay = tw_segment_ends(scan).lead;
	uint64_t start = perf_time(split, stay.from), end = perf_time(split, stay.until);
	const struct tw_thread *thread =
		sole_thread(split->recording, chunk->index->stream->cpu, start, end);
	// Thread 0 is the idle task.
	if (!tw_kernel_time_is_long(&stay) || !thread || !thread->tid ||
	    segment->offset < chunk->keep_from)
		return true;
	struct cpu_slice slice = begin_slice(split, chunk, segment);
	slice.chunk.tsc = scan->anchors.items[0].tsc;
	slice.thread = thread;
	slice.start = start;
	slice.end = end;
	return tw_vec_push(&split->slices, slice);
}

// Whether tracing was on before the resume too, so that it does not tell of a context switch.
static bool continues_flow(const struct cpu_split *split, size_t resume)
{
	const struct tw_scan *scan = &split->worker->scan;
	return resume ? scan->packets.items[resume - 1].flags & TW_PACKET_FOLLOWED
		      : scan->from_psb && split->continues;
}

// The first packet of the thread that follows a switch out, searching from `from`. The stacks are
// switched between the two records; if no packet shows where, the midpoint is taken.
static size_t find_handover(const struct cpu_split *split, const struct tw_switch *out, size_t from)
{
	const struct tw_scan *scan = &split->worker->scan;
	uint64_t until;
	const struct tw_view *kernel = tw_space_view(split->recording->kernel, out->time, &until);
	size_t midpoint = from;
	for (size_t i = from; i < scan->packets.len; i++) {
		uint64_t time = perf_time(split, split->worker->times.stored.items[i].time);
		if (time >= out[1].time)
			return midpoint;
		if (tw_packet_switches_stack(kernel, &scan->packets.items[i]))
			return i + 1;
		midpoint += time < out->time + (out[1].time - out->time) / 2;
	}
	return SIZE_MAX; // it is left to the next segment
}

// Tracing stays on through a context switch if it is CPU-wide, or between two threads that have
// inherited one event.
static bool switches_in_flow(struct cpu_split *split, int32_t cpu, size_t packet)
{
	uint64_t time = perf_time(split, split->worker->times.stored.items[packet].time);
	if (cpu < 0 || (size_t)cpu >= split->recording->cpus.len)
		return false;
	const struct tw_switch *switches = split->recording->cpus.items[cpu].switches.items;
	size_t count = split->recording->cpus.items[cpu].switches.len;
	size_t next = tw_switches_until(switches, count, time);
	if (!next)
		return false;
	const struct tw_switch *in = &switches[next - 1];
	if (in->out) {
		// A longer wait is for a thread that is not traced, and tracing goes off meanwhile.
		enum { LONGEST_SWITCH = 50000 };
		if (next == count || in[1].out || in[1].time - in->time > LONGEST_SWITCH)
			return false;
		if (split->examined != in)
			split->handover = find_handover(split, in, packet - 1);
		split->examined = in;
		if (packet < split->handover)
			return false;
		in++;
	}
	const struct tw_thread *thread = tw_recording_thread(split->recording, in->tid);
	if (in->time <= split->since || thread == split->running)
		return false;
	split->running = thread;
	split->since = in->time;
	return true;
}

// Adds a slice for each run of one thread in the segment that was scanned.
static bool slice_segment(struct cpu_split *split, const struct tw_chunk *chunk,
			  const struct tw_pt_segment *segment)
{
	const struct tw_scan *scan = &split->worker->scan;
	tw_times_store_all(&split->worker->times);
	const struct tw_packet_time *times = split->worker->times.stored.items;
	size_t first_slice = split->slices.len, anchor = 0;
	if (scan->packets.items[0].kind == TW_PACKET_END)
		return slice_kernel_time(split, chunk, segment);
	split->examined = NULL;
	for (size_t i = 0; i < scan->packets.len; i++) {
		const struct tw_packet *packet = &scan->packets.items[i];
		struct cpu_slice *open =
			split->slices.len > first_slice ? tw_vec_last(&split->slices) : NULL;
		// Trace that is lost or damaged before any resume is charged to whoever ran then.
		bool starts = open ? packet->kind == TW_PACKET_RESUME
				   : packet->kind != TW_PACKET_END && packet->kind != TW_PACKET_PSB;
		if (segment->offset + packet->end <= chunk->keep_from)
			continue;
		int32_t cpu = chunk->index->stream->cpu;
		bool in_flow = split->recording->setup.pt.follows_kernel && starts &&
			       continues_flow(split, i);
		bool switches = split->recording->setup.pt.follows_kernel && open &&
				tw_scan_can_break(scan, i) && switches_in_flow(split, cpu, i);
		if (switches || (starts && !(in_flow && open))) {
			struct cpu_slice slice = begin_slice(split, chunk, segment);
			slice.chunk.tsc = tsc_before(scan, &anchor, i);
			slice.start = tw_sideband_time(split->recording, split->clock, &times[i]);
			if (switches) {
				open->chunk.switched_out = true;
			} else if (!in_flow) {
				split->running =
					tw_thread_on_cpu(split->recording, cpu, slice.start);
				split->since = slice.start;
			}
			slice.thread = split->running;
			if (!open || open->thread != slice.thread ||
			    ran_elsewhere(open, slice.start)) {
				if (open)
					split_at(open, &slice, segment, packet[-1].end);
				if (!tw_vec_push(&split->slices, slice))
					return false;
				open = tw_vec_last(&split->slices);
			}
		}
		if (open && packet->kind != TW_PACKET_END)
			open->end = TW_MAX(open->start, perf_time(split, times[i].time));
	}
	split->continues = split->slices.len > first_slice &&
			   tw_vec_last(&scan->packets)->kind == TW_PACKET_PSB;
	return true;
}

static bool add_coverage(struct cpu_split *split, int32_t cpu, bool continues)
{
	const struct tw_scan *scan = &split->worker->scan;
	if (!scan->anchors.len)
		return true;
	struct cpu_coverage coverage = {
		cpu, perf_time(split, scan->anchors.items[0].time),
		perf_time(split, split->worker->times.stored.items[scan->packets.len - 1].max)
	};
	if (!continues)
		return tw_vec_push(&split->coverages, coverage);
	tw_vec_last(&split->coverages)->end = coverage.end;
	return true;
}

static bool slice_stream(struct cpu_split *split, const struct tw_stream_index *index)
{
	struct tw_worker *worker = split->worker;
	size_t first_slice = split->slices.len, first_coverage = split->coverages.len;
	split->counted = index->stream->repeated;
	split->continues = false;
	tw_vec_each(chunk, &index->chunks) {
		if (chunk->lost_before) {
			if (split->slices.len > first_slice)
				tw_vec_last(&split->slices)->lost_after = true;
			first_coverage = split->coverages.len;
			split->continues = false;
		}
		struct tw_pt_segment segment;
		tw_segments_begin(&worker->reader, chunk);
		while (tw_segments_next(&worker->reader, &segment))
			if (!tw_scan_segment(&segment, &split->recording->setup.pt,
					     &worker->scan) ||
			    !tw_clock_bound(split->clock, &worker->scan, 0, segment.tsc,
					    &worker->times) ||
			    !slice_segment(split, chunk, &segment) ||
			    !add_coverage(split, index->stream->cpu,
					  split->coverages.len > first_coverage))
				return false;
	}
	if (split->slices.len > first_slice)
		tw_vec_last(&split->slices)->bytes += index->stream->bytes - split->counted;
	return true;
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct cpu_slice *a = left, *b = right;
	if (a->thread != b->thread)
		return TW_COMPARE((uintptr_t)a->thread, (uintptr_t)b->thread);
	// Times are estimates, but within one CPU the order of the bytes is certain.
	if (a->start != b->start)
		return TW_COMPARE(a->start, b->start);
	if (a->chunk.index != b->chunk.index)
		return TW_COMPARE(a->chunk.index, b->chunk.index);
	if (a->chunk.begin != b->chunk.begin)
		return TW_COMPARE(a->chunk.begin, b->chunk.begin);
	return TW_COMPARE(a->chunk.keep_from, b->chunk.keep_from);
}

static int by_cpu_and_time(const void *left, const void *right)
{
	const struct cpu_coverage *a = left, *b = right;
	return a->cpu != b->cpu ? TW_COMPARE(a->cpu, b->cpu) : TW_COMPARE(a->start, b->start);
}

// Whether there is trace of the CPU from the time of a switch-in.
static bool is_covered(const struct cpu_split *split, const struct tw_switch *in)
{
	// Tracing starts within this many nanoseconds of the switch's record, on either side.
	enum { SLACK = 5000 };
	struct cpu_coverage key = { .cpu = in->cpu, .start = in->time + SLACK };
	size_t low = 0, high = split->coverages.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (by_cpu_and_time(&split->coverages.items[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && split->coverages.items[low - 1].cpu == in->cpu &&
	       split->coverages.items[low - 1].end >= in->time;
}

// Whether trace of the thread is missing between two of its slices.
static bool is_trace_missing(const struct cpu_split *split, const struct cpu_slice *earlier,
			     const struct cpu_slice *later)
{
	const struct tw_thread *thread = later->thread;
	size_t i = tw_switches_until(thread->switches.items, thread->switches.len, earlier->end);
	for (; i < thread->switches.len && thread->switches.items[i].time <= later->start; i++)
		if (!thread->switches.items[i].out &&
		    !is_covered(split, &thread->switches.items[i]))
			return true;
	return earlier->lost_after;
}

// Sorts the snapshot's slices into one trace for each thread.
static bool gather(struct cpu_split *split, uint32_t snapshot, tw_thread_traces *traces,
		   uint64_t *unclaimed_bytes)
{
	tw_vec_sort(&split->slices, by_thread_and_time);
	tw_vec_sort(&split->coverages, by_cpu_and_time);
	tw_vec_each(slice, &split->slices) {
		if (!slice->thread) {
			*unclaimed_bytes += slice->bytes;
			continue;
		}
		// The idle tasks of all CPUs have thread id 0, so they make no one timeline.
		if (split->recording->setup.pt.follows_kernel && !slice->thread->tid)
			continue;
		if (slice == split->slices.items || slice[-1].thread != slice->thread) {
			struct tw_thread_trace trace = { snapshot, slice->thread,
							 .first_tsc = slice->chunk.tsc };
			if (!tw_vec_push(traces, trace))
				return false;
		} else {
			slice->chunk.lost_before = is_trace_missing(split, slice - 1, slice);
		}
		struct tw_thread_trace *trace = tw_vec_last(traces);
		slice->chunk.position = trace->bytes;
		trace->bytes += slice->bytes;
		if (!tw_vec_push(&trace->chunks, slice->chunk))
			return false;
	}
	split->slices.len = split->coverages.len = 0;
	return true;
}

static void free_split(struct cpu_split *split)
{
	tw_vec_free(&split->slices);
	tw_vec_free(&split->coverages);
}

bool tw_split_cpus(const struct tw_recording *recording, const struct tw_clock *clock,
		   struct tw_worker *worker, const tw_stream_indexes *streams,
		   tw_thread_traces *traces, uint64_t *unclaimed_bytes)
{
	tw_cleanup(free_split) struct cpu_split split = { .recording = recording,
							  .clock = clock,
							  .worker = worker };
	tw_vec_each(index, streams) {
		uint32_t snapshot = index->stream->snapshot;
		bool is_last =
			index == tw_vec_last(streams) || index[1].stream->snapshot != snapshot;
		if ((index->stream->tid < 0 && !slice_stream(&split, index)) ||
		    (is_last && !gather(&split, snapshot, traces, unclaimed_bytes)))
			return false;
	}
	return true;
}
