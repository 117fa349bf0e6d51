#include "decoder/pt/cpus.h"

#include "base/cleanup.h"

// The part of one segment in which one thread ran.
struct slice {
	struct tw_chunk chunk;
	const struct tw_thread *thread;
	uint64_t bytes;
	uint64_t start, end; // perf times
	bool breaks_off;     // the bytes after it were lost
};

// A stretch of perf time for which a CPU's trace is there.
struct cover {
	int32_t cpu;
	uint64_t start, end;
};

// The work on one snapshot.
struct split {
	const struct tw_recording *recording;
	const struct tw_clock *clock;
	struct tw_worker *worker;
	TW_VEC(struct slice) slices;
	TW_VEC(struct cover) covers;
};

// How many switches came by a time.
static size_t switches_by(const struct tw_switch *switches, size_t count, uint64_t time)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (switches[middle].time <= time)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

const struct tw_thread *tw_thread_on_cpu(const struct tw_recording *recording, int32_t cpu,
					 uint64_t time)
{
	if (cpu < 0 || (size_t)cpu >= recording->cpus.len ||
	    !recording->cpus.items[cpu].switches.len)
		return recording->threads.len == 1 ? recording->threads.items : NULL;
	const struct tw_cpu *log = &recording->cpus.items[cpu];
	// With no clock, only a CPU that ran one thread tells whose trace it holds.
	if (time == TW_UNKNOWN_PERF_TIME &&
	    log->switches.items[0].tid != tw_vec_last(&log->switches)->tid)
		return NULL;
	size_t before = switches_by(log->switches.items, log->switches.len, time);
	// With no thread on the CPU by the log, it is the one that the log names next.
	bool vacant = !before || log->switches.items[before - 1].out;
	size_t index = vacant && before < log->switches.len ? before : before - 1;
	return tw_recording_thread(recording, log->switches.items[index].tid);
}

static uint64_t perf_time(const struct split *split, tw_time time)
{
	return split->clock->origin + TW_MAX(time, 0) / TW_TIME_SCALE;
}

static uint64_t tsc_before(const struct tw_scan *scan, size_t *mark, size_t packet)
{
	while (*mark + 1 < scan->marks.len && scan->marks.items[*mark + 1].packet <= packet)
		++*mark;
	return scan->marks.len ? scan->marks.items[*mark].tsc : 0;
}

static struct slice whole_segment(const struct tw_chunk *chunk, const struct tw_pt_segment *segment)
{
	struct slice slice = { .chunk = *chunk, .bytes = segment->len };
	slice.chunk.begin = segment->offset;
	slice.chunk.end = segment->offset + 1;
	slice.chunk.lost_before = false;
	return slice;
}

static void split_slice(struct slice *earlier, struct slice *later,
			const struct tw_pt_segment *segment, uint32_t offset)
{
	earlier->chunk.keep_until = later->chunk.keep_from = segment->offset + offset;
	later->bytes = segment->len - offset;
	earlier->bytes -= later->bytes;
}

// Whether the slice's thread was on another CPU between the slice's end and a time.
static bool ran_elsewhere(const struct slice *slice, uint64_t time)
{
	const struct tw_thread *thread = slice->thread;
	if (!thread)
		return false;
	size_t i = switches_by(thread->switches.items, thread->switches.len, slice->end);
	for (; i < thread->switches.len && thread->switches.items[i].time <= time; i++)
		if (thread->switches.items[i].cpu != slice->chunk.source->stream->cpu)
			return true;
	return false;
}

// Adds a slice for each run of one thread in the segment that was scanned.
static bool slice_segment(struct split *split, const struct tw_chunk *chunk,
			  const struct tw_pt_segment *segment)
{
	const struct tw_scan *scan = &split->worker->scan;
	const struct tw_packet_time *times = split->worker->times.items;
	size_t first_slice = split->slices.len, mark = 0;
	for (size_t i = 0; i < scan->packets.len; i++) {
		const struct tw_packet *packet = &scan->packets.items[i];
		struct slice *open =
			split->slices.len > first_slice ? tw_vec_last(&split->slices) : NULL;
		// Trace that is lost or damaged before any resume is charged to whoever ran then.
		bool starts = open ? packet->kind == TW_PACKET_RESUME
				   : packet->kind != TW_PACKET_END && packet->kind != TW_PACKET_PSB;
		if (segment->offset + packet->end <= chunk->keep_from)
			continue;
		if (starts) {
			struct slice slice = whole_segment(chunk, segment);
			slice.start = tw_sideband_time(split->recording, split->clock, &times[i]);
			slice.thread = tw_thread_on_cpu(split->recording,
							chunk->source->stream->cpu, slice.start);
			slice.chunk.tsc = tsc_before(scan, &mark, i);
			if (!open || open->thread != slice.thread ||
			    ran_elsewhere(open, slice.start)) {
				if (open)
					split_slice(open, &slice, segment, packet[-1].end);
				if (!tw_vec_push(&split->slices, slice))
					return false;
				open = tw_vec_last(&split->slices);
			}
		}
		if (open && packet->kind != TW_PACKET_END)
			open->end = TW_MAX(open->start, perf_time(split, times[i].time));
	}
	return true;
}

static bool cover_segment(struct split *split, int32_t cpu, bool continues)
{
	const struct tw_scan *scan = &split->worker->scan;
	if (!scan->marks.len)
		return true;
	struct cover cover = { cpu, perf_time(split, scan->marks.items[0].time),
			       perf_time(split,
					 split->worker->times.items[scan->packets.len - 1].max) };
	if (!continues)
		return tw_vec_push(&split->covers, cover);
	tw_vec_last(&split->covers)->end = cover.end;
	return true;
}

static bool slice_stream(struct split *split, const struct tw_source_bytes *source)
{
	struct tw_worker *worker = split->worker;
	tw_cleanup(tw_vec_free) tw_chunks chunks = { 0 };
	if (!tw_chunks_of(source, &chunks))
		return false;
	size_t first_slice = split->slices.len, first_cover = split->covers.len;
	tw_vec_each(chunk, &chunks) {
		if (chunk->lost_before) {
			if (split->slices.len > first_slice)
				tw_vec_last(&split->slices)->breaks_off = true;
			first_cover = split->covers.len;
		}
		struct tw_pt_segment segment;
		bool too_long;
		tw_segments_begin(&worker->reader, chunk);
		while (tw_segments_next(&worker->reader, &segment, &too_long))
			if (!tw_scan_segment(&segment, &split->recording->setup.pt,
					     &worker->scan) ||
			    !tw_worker_bound(worker, split->clock, &segment, 0) ||
			    !slice_segment(split, chunk, &segment) ||
			    !cover_segment(split, source->stream->cpu,
					   split->covers.len > first_cover))
				return false;
	}
	return true;
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;
	if (a->thread != b->thread)
		return TW_COMPARE((uintptr_t)a->thread, (uintptr_t)b->thread);
	// Times are estimates, but within one CPU the order of the bytes is certain.
	if (a->start != b->start)
		return TW_COMPARE(a->start, b->start);
	if (a->chunk.source != b->chunk.source)
		return TW_COMPARE(a->chunk.source, b->chunk.source);
	if (a->chunk.begin != b->chunk.begin)
		return TW_COMPARE(a->chunk.begin, b->chunk.begin);
	return TW_COMPARE(a->chunk.keep_from, b->chunk.keep_from);
}

static int by_cpu_and_time(const void *left, const void *right)
{
	const struct cover *a = left, *b = right;
	return a->cpu != b->cpu ? TW_COMPARE(a->cpu, b->cpu) : TW_COMPARE(a->start, b->start);
}

static bool is_covered(const struct split *split, const struct tw_switch *in)
{
	// Tracing starts within this many nanoseconds of the switch's record, on either side.
	enum { SLACK = 5000 };
	struct cover key = { .cpu = in->cpu, .start = in->time + SLACK };
	size_t low = 0, high = split->covers.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (by_cpu_and_time(&split->covers.items[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && split->covers.items[low - 1].cpu == in->cpu &&
	       split->covers.items[low - 1].end >= in->time;
}

// Whether the thread ran between two of its slices, where there is no trace of it.
static bool is_history_missing(const struct split *split, const struct slice *earlier,
			       const struct slice *later)
{
	const struct tw_thread *thread = later->thread;
	size_t i = switches_by(thread->switches.items, thread->switches.len, earlier->end);
	for (; i < thread->switches.len && thread->switches.items[i].time <= later->start; i++)
		if (!thread->switches.items[i].out &&
		    !is_covered(split, &thread->switches.items[i]))
			return true;
	return earlier->breaks_off;
}

static bool gather(struct split *split, uint32_t snapshot, struct tw_tracks *tracks)
{
	tw_thread_traces *traces = &tracks->traces;
	tw_vec_sort(&split->slices, by_thread_and_time);
	tw_vec_sort(&split->covers, by_cpu_and_time);
	tw_vec_each(slice, &split->slices) {
		if (!slice->thread) {
			tracks->unclaimed_bytes += slice->bytes;
			continue;
		}
		if (slice == split->slices.items || slice[-1].thread != slice->thread) {
			struct tw_thread_trace history = { snapshot, slice->thread,
							   .first_tsc = slice->chunk.tsc };
			if (!tw_vec_push(traces, history))
				return false;
		} else {
			slice->chunk.lost_before = is_history_missing(split, slice - 1, slice);
		}
		struct tw_thread_trace *history = tw_vec_last(traces);
		slice->chunk.position = history->bytes;
		history->bytes += slice->bytes;
		if (!tw_vec_push(&history->chunks, slice->chunk))
			return false;
	}
	split->slices.len = split->covers.len = 0;
	return true;
}

static void free_split(struct split *split)
{
	tw_vec_free(&split->slices);
	tw_vec_free(&split->covers);
}

bool tw_split_cpus(const struct tw_recording *recording, const struct tw_clock *clock,
		   struct tw_worker *worker, struct tw_tracks *tracks)
{
	tw_cleanup(free_split) struct split split = { .recording = recording,
						      .clock = clock,
						      .worker = worker };
	tw_vec_each(source, &tracks->sources) {
		uint32_t snapshot = source->stream->snapshot;
		bool is_last = source == tw_vec_last(&tracks->sources) ||
			       source[1].stream->snapshot != snapshot;
		if ((source->stream->tid < 0 && !slice_stream(&split, source)) ||
		    (is_last && !gather(&split, snapshot, tracks)))
			return false;
	}
	return true;
}
