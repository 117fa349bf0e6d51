#include "decoder/pt/tracks.h"

#include "decoder/pt/cpus.h"
#include "decoder/pt/packets/parse.h"

// Parses only the start of the segment: if TSCs are enabled, the PSB+ has one.
static uint64_t tsc_of_header(struct tw_worker *worker, const struct tw_pt_setup *setup,
			      struct tw_pt_segment segment)
{
	enum { ENOUGH = 256 };
	segment.len = segment.readable = TW_MIN(segment.len, ENOUGH);
	worker->reader.failed |= !tw_scan_segment(&segment, setup, &worker->scan);
	tw_vec_each(anchor, &worker->scan.anchors)
		if (anchor->kind != TW_ANCHOR_BREAK)
			return anchor->tsc;
	return 0;
}

uint64_t tw_first_tsc(struct tw_worker *worker, const struct tw_pt_setup *setup,
		      const struct tw_chunk *first, const struct tw_chunk *end)
{
	for (const struct tw_chunk *chunk = first; chunk < end && setup->tsc; chunk++) {
		struct tw_pt_segment segment;
		if (chunk->tsc)
			return chunk->tsc;
		tw_segments_begin(&worker->reader, chunk);
		while (tw_segments_next(&worker->reader, &segment)) {
			bool kept = segment.offset + segment.len > chunk->keep_from;
			uint64_t tsc = kept ? tsc_of_header(worker, setup, segment) : 0;
			if (tsc)
				return tsc;
		}
	}
	return 0;
}

static int by_snapshot_and_tid(const void *left, const void *right)
{
	const struct tw_thread_trace *a = left, *b = right;
	if (a->snapshot != b->snapshot)
		return TW_COMPARE(a->snapshot, b->snapshot);
	return TW_COMPARE(a->thread->tid, b->thread->tid);
}

static bool find_traces(const struct tw_recording *recording, struct tw_worker *worker,
			struct tw_tracks *tracks)
{
	if (!tw_vec_fill(&tracks->streams, recording->streams.len))
		return false;
	// Splitting per-CPU streams needs a clock already. It starts at their earliest TSC.
	uint64_t origin = UINT64_MAX;
	for (size_t i = 0; i < recording->streams.len; i++) {
		const struct tw_stream *stream = &recording->streams.items[i];
		if (!tw_stream_index_init(&tracks->streams.items[i], stream))
			return false;
		tw_chunks *chunks = &tracks->streams.items[i].chunks;
		uint64_t tsc = 0;
		if (chunks->len)
			tsc = tw_first_tsc(worker, &recording->setup.pt, chunks->items,
					   chunks->items + chunks->len);
		if (stream->tid >= 0) {
			struct tw_thread_trace trace = {
				stream->snapshot,
				tw_recording_thread(recording, stream->tid),
				*chunks,
				stream->bytes,
				tsc,
				stream->repeated
			};
			if (!tw_vec_push(&tracks->traces, trace))
				return false;
			*chunks = (tw_chunks){ 0 }; // the trace owns them now
		} else if (tsc) {
			origin = TW_MIN(origin, tw_perf_time(&recording->setup.conv, tsc));
		}
	}
	struct tw_clock clock = tw_clock_for(&recording->setup, origin);
	if (!tw_split_cpus(recording, &clock, worker, &tracks->streams, &tracks->traces,
			   &tracks->unclaimed_bytes))
		return false;
	tw_vec_sort(&tracks->traces, by_snapshot_and_tid);
	return !worker->reader.failed;
}

static void set_clock(const struct tw_recording *recording, struct tw_tracks *tracks)
{
	uint64_t origin = UINT64_MAX;
	tw_vec_each(trace, &tracks->traces) {
		if (trace->first_tsc && recording->setup.conv.mult) {
			origin = TW_MIN(origin,
					tw_perf_time(&recording->setup.conv, trace->first_tsc));
			tracks->has_time = true;
		}
	}
	tracks->clock = tw_clock_for(&recording->setup, tracks->has_time ? origin : 0);
}

bool tw_tracks_find(const struct tw_recording *recording, struct tw_worker *worker,
		    struct tw_tracks *out)
{
	if (!find_traces(recording, worker, out) || !tw_vec_fill(&out->tracks, out->traces.len))
		return false;
	set_clock(recording, out);
	uint64_t position = 0;
	for (size_t i = 0; i < out->traces.len; i++) {
		const struct tw_thread_trace *trace = &out->traces.items[i];
		// A track without a TSC starts at the time of its snapshot.
		tw_time start = 0;
		if (trace->first_tsc)
			start = tw_clock_time(&out->clock, trace->first_tsc);
		else if (out->has_time && trace->chunks.len)
			start = tw_clock_time(
				&out->clock,
				trace->chunks.items[0].index->stream->pieces.items[0].tsc);
		out->tracks.items[i] = (struct tw_track){ .index = i,
							  .snapshot = trace->snapshot,
							  .thread = trace->thread,
							  .start = start,
							  .position = position,
							  .bytes = trace->bytes,
							  .repeated = trace->repeated };
		position += trace->bytes;
	}
	return true;
}

void tw_tracks_free(struct tw_tracks *tracks)
{
	tw_vec_each(index, &tracks->streams)
		tw_stream_index_free(index);
	tw_vec_each(trace, &tracks->traces)
		tw_vec_free(&trace->chunks);
	tw_vec_free(&tracks->streams);
	tw_vec_free(&tracks->traces);
	tw_vec_free(&tracks->tracks);
}
