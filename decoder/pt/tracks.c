#include "decoder/pt/tracks.h"

#include "base/cleanup.h"
#include "decoder/pt/cpus.h"

// A TSC comes with the PSB, if it comes at all.
static uint64_t tsc_of_header(struct tw_worker *worker, const struct tw_pt_setup *setup,
			      struct tw_pt_segment segment)
{
	enum { ENOUGH = 256 };
	segment.len = segment.readable = TW_MIN(segment.len, ENOUGH);
	worker->reader.failed |= !tw_scan_segment(&segment, setup, &worker->scan);
	tw_vec_each(mark, &worker->scan.marks)
		if (mark->kind != TW_MARK_BREAK)
			return mark->tsc;
	return 0;
}

uint64_t tw_first_tsc(struct tw_worker *worker, const struct tw_pt_setup *setup,
		      const struct tw_chunk *first, const struct tw_chunk *end)
{
	for (const struct tw_chunk *chunk = first; chunk < end && setup->tsc; chunk++) {
		struct tw_pt_segment segment;
		bool too_long;
		if (chunk->tsc)
			return chunk->tsc;
		tw_segments_begin(&worker->reader, chunk);
		while (tw_segments_next(&worker->reader, &segment, &too_long)) {
			uint64_t tsc = 0;
			if (segment.offset + segment.len > chunk->keep_from)
				tsc = tsc_of_header(worker, setup, segment);
			if (tsc)
				return tsc;
		}
	}
	return 0;
}

static bool add_thread_history(const struct tw_recording *recording, struct tw_worker *worker,
			       const struct tw_source_bytes *source, tw_thread_traces *traces)
{
	const struct tw_stream *stream = source->stream;
	if (!tw_vec_fill(traces, traces->len + 1))
		return false;
	struct tw_thread_trace *history = tw_vec_last(traces);
	history->snapshot = stream->snapshot;
	history->thread = tw_recording_thread(recording, stream->tid);
	history->bytes = stream->bytes;
	if (!tw_chunks_of(source, &history->chunks))
		return false;
	if (history->chunks.len)
		history->first_tsc =
			tw_first_tsc(worker, &recording->setup.pt, history->chunks.items,
				     history->chunks.items + history->chunks.len);
	return true;
}

// The perf time of the earliest first TSC among the streams of CPUs, which splitting them needs.
static bool find_cpu_origin(const struct tw_recording *recording, struct tw_worker *worker,
			    const struct tw_tracks *tracks, uint64_t *origin)
{
	*origin = UINT64_MAX;
	tw_vec_each(source, &tracks->sources) {
		tw_cleanup(tw_vec_free) tw_chunks chunks = { 0 };
		if (source->stream->tid >= 0)
			continue;
		if (!tw_chunks_of(source, &chunks))
			return false;
		uint64_t tsc = chunks.len ? tw_first_tsc(worker, &recording->setup.pt, chunks.items,
							 chunks.items + chunks.len)
					  : 0;
		if (tsc)
			*origin = TW_MIN(*origin, tw_perf_time(&recording->setup.conv, tsc));
	}
	return true;
}

static int by_snapshot_and_tid(const void *left, const void *right)
{
	const struct tw_thread_trace *a = left, *b = right;
	if (a->snapshot != b->snapshot)
		return TW_COMPARE(a->snapshot, b->snapshot);
	return TW_COMPARE(a->thread->tid, b->thread->tid);
}

static bool find_histories(const struct tw_recording *recording, struct tw_worker *worker,
			   struct tw_tracks *tracks)
{
	if (!tw_vec_fill(&tracks->sources, recording->streams.len))
		return false;
	for (size_t i = 0; i < recording->streams.len; i++) {
		const struct tw_stream *stream = &recording->streams.items[i];
		struct tw_source_bytes *source = &tracks->sources.items[i];
		if (!tw_source_bytes_init(source, stream) ||
		    (stream->tid >= 0 &&
		     !add_thread_history(recording, worker, source, &tracks->traces)))
			return false;
	}
	uint64_t origin;
	if (!find_cpu_origin(recording, worker, tracks, &origin))
		return false;
	struct tw_clock clock = tw_clock_for(&recording->setup, origin);
	if (!tw_split_cpus(recording, &clock, worker, tracks))
		return false;
	tw_vec_sort(&tracks->traces, by_snapshot_and_tid);
	return !worker->reader.failed;
}

static void set_clock(const struct tw_recording *recording, struct tw_tracks *tracks)
{
	uint64_t origin = UINT64_MAX;
	tw_vec_each(history, &tracks->traces) {
		if (history->first_tsc && recording->setup.conv.mult) {
			origin = TW_MIN(origin,
					tw_perf_time(&recording->setup.conv, history->first_tsc));
			tracks->has_time = true;
		}
	}
	tracks->clock = tw_clock_for(&recording->setup, tracks->has_time ? origin : 0);
}

bool tw_tracks_find(const struct tw_recording *recording, struct tw_worker *worker,
		    struct tw_tracks *out)
{
	if (!find_histories(recording, worker, out) || !tw_vec_fill(&out->tracks, out->traces.len))
		return false;
	set_clock(recording, out);
	uint64_t position = 0;
	for (size_t i = 0; i < out->traces.len; i++) {
		const struct tw_thread_trace *history = &out->traces.items[i];
		// With no TSC of its own, it is shown where its snapshot was taken.
		tw_time start = 0;
		if (history->first_tsc)
			start = tw_clock_time(&out->clock, history->first_tsc);
		else if (out->has_time && history->chunks.len)
			start = tw_clock_time(
				&out->clock,
				history->chunks.items[0].source->stream->pieces.items[0].tsc);
		out->tracks.items[i] = (struct tw_track){ .index = i,
							  .snapshot = history->snapshot,
							  .thread = history->thread,
							  .start = start,
							  .position = position,
							  .bytes = history->bytes };
		position += history->bytes;
	}
	return true;
}

void tw_tracks_free(struct tw_tracks *tracks)
{
	tw_vec_each(source, &tracks->sources)
		tw_vec_free(&source->starts);
	tw_vec_each(history, &tracks->traces)
		tw_vec_free(&history->chunks);
	tw_vec_free(&tracks->sources);
	tw_vec_free(&tracks->traces);
	tw_vec_free(&tracks->tracks);
}
