/* branches.c: decodes PT bytes as they arrive, a whole PSB segment at a time. */
#include "decoder/live/track.h"

#include "base/cleanup.h"
#include "decoder/callstack/tracker.h"
#include "decoder/pt/join.h"
#include "decoder/pt/worker.h"
#include "recording/format/packets.h"

enum {
	// A segment is decoded once the PSB+ after it is there, which tells where it ends.
	PSB_HEADER_BYTES = 512,
	// A thread's bytes wait until there are this many, or until a flush.
	LEAST_BYTES = 2 * PSB_HEADER_BYTES,
	// This much without a PSB is damaged.
	MOST_BYTES = 4 << 20,
};

struct branch_decoder {
	struct tw_live_decoder base;
	struct tw_clock clock;
	struct tw_job job; // its recording is null until the first trace
	uint64_t changes;  // of the recording, when the blocks were made
	struct tw_worker worker;
	struct tw_branch_buffer buffer;
};

struct branch_track {
	struct tw_live_track base;
	struct tw_track track;  // its thread is null until the first trace
	struct tw_buffer bytes; // not yet decoded
	uint64_t tsc;           // from about when the last of them were copied
	uint64_t changes;       // of the recording, when the tracker last ran
	struct tw_join join;
	struct tw_call_tracker tracker;
	struct tw_gap_matcher matcher;
};

static void begin(struct branch_decoder *decoder, struct branch_track *track)
{
	const struct tw_recording *recording = decoder->base.live->recording;
	bool timed = recording->unit == TW_UNIT_NS;
	if (!decoder->job.recording) {
		decoder->clock = tw_clock_for(&recording->setup, timed ? recording->began : 0);
		decoder->job = (struct tw_job){ recording, &decoder->clock, NULL, TW_DETAIL_CALLS };
	}
	track->track.thread = &track->base.thread;
	track->join = (struct tw_join){ .track = &track->track, .counts_instructions = !timed };
	track->matcher.reachability.functions = decoder->base.functions;
	tw_live_track_begin(&track->base, &track->track);
	struct tw_track_list tracks = { .origin = decoder->clock.origin, .unit = recording->unit };
	tw_tracker_init(&track->tracker, &tracks, &track->matcher, false, &track->base.builder);
	if (!track->base.builder.failed)
		tw_tracker_begin(&track->tracker, &track->base.thread, false);
}

// Drops what is known by tw_view, if the mappings have changed.
static bool refresh(struct branch_decoder *decoder, struct branch_track *track)
{
	uint64_t changes = decoder->base.live->changes;
	if (decoder->changes != changes)
		tw_blocks_destroy(&decoder->job.blocks);
	if (track->changes != changes) {
		tw_code_cache_clear(&track->tracker.stack.cache);
		track->tracker.stack.view = track->join.batch.view =
			tw_space_view(track->base.thread.space, UINT64_MAX, NULL);
	}
	decoder->changes = track->changes = changes;
	if (!decoder->job.blocks)
		decoder->job.blocks = tw_blocks_create(decoder->job.detail == TW_DETAIL_CALLS);
	return tw_builder_check(&track->base.builder, decoder->job.blocks);
}

// Follows the batches that the join has made.
static void follow(struct branch_decoder *decoder, struct branch_track *track)
{
	tw_vec_each(batch, &track->join.batches) {
		tw_tracker_load(&track->tracker, batch);
		tw_tracker_run(&track->tracker);
	}
	track->join.batches.len = 0;
	struct tw_totals *totals = &track->join.totals;
	tw_totals_add(&decoder->base.accumulator->sums.totals, totals);
	*totals = (struct tw_totals){ .first = totals->first, .last = totals->last };
}

static void free_index(struct tw_stream_index *index)
{
	tw_vec_free(&index->starts);
	tw_vec_free(&index->chunks);
}

// Decodes and drops the segments that begin in the first `len` bytes.
static void decode(struct branch_decoder *decoder, struct branch_track *track, size_t len)
{
	struct tw_builder *builder = &track->base.builder;
	struct tw_piece piece = { track->bytes.data, track->bytes.len, track->tsc, false };
	struct tw_stream stream = { .tid = track->base.thread.tid,
				    .cpu = -1,
				    .pieces = { &piece, 1, 1 } };
	tw_cleanup(free_index) struct tw_stream_index index = { 0 };
	if (!len || !refresh(decoder, track) ||
	    !tw_builder_check(builder, tw_stream_index_init(&index, &stream)))
		return;
	tw_vec_each(chunk, &index.chunks) {
		if (chunk->begin >= len || builder->failed)
			break;
		chunk->end = TW_MIN(chunk->end, len);
		tw_worker_decode(&decoder->worker, &decoder->job, &track->track, chunk,
				 &decoder->buffer);
		if (tw_builder_check(builder, tw_join_chunk(&track->join, &decoder->buffer, 0)))
			follow(decoder, track);
	}
	memmove(track->bytes.data, track->bytes.data + len, track->bytes.len -= len);

	struct tw_kernel_entry *kernel = &track->tracker.kernel;
	tw_vec_drop_first(&track->base.thread.switches, kernel->next_switch);
	tw_vec_drop_first(&track->base.thread.holds, kernel->next_hold);
	kernel->next_switch = kernel->next_hold = 0;
}

static size_t whole_segments(const struct tw_buffer *bytes)
{
	if (bytes->len < LEAST_BYTES)
		return 0;
	const uint8_t *psb = tw_last_psb(bytes->data, bytes->len - PSB_HEADER_BYTES);
	size_t len = psb ? (size_t)(psb - bytes->data) : 0;
	return len || bytes->len < MOST_BYTES ? len : bytes->len;
}

static void add(struct tw_live_decoder *base, struct tw_live_track *base_track,
		const struct tw_live_record *record)
{
	struct branch_decoder *decoder = (struct branch_decoder *)base;
	struct branch_track *track = (struct branch_track *)base_track;
	if (record->kind == TW_LIVE_FLUSH || record->trace.lost_before)
		decode(decoder, track, track->bytes.len);
	if (record->kind != TW_LIVE_TRACE)
		return;
	if (!track->track.thread)
		begin(decoder, track);
	track->join.lost |= record->trace.lost_before;
	track->tsc = record->trace.tsc;
	tw_buffer_add(&track->bytes, record->bytes, record->len);
	if (!base_track->builder.failed &&
	    tw_builder_check(&base_track->builder, !track->bytes.failed))
		decode(decoder, track, whole_segments(&track->bytes));
}

static void end(struct tw_live_decoder *base, struct tw_live_track *base_track)
{
	struct branch_decoder *decoder = (struct branch_decoder *)base;
	struct branch_track *track = (struct branch_track *)base_track;
	if (!track->track.thread)
		return;
	decode(decoder, track, track->bytes.len);
	if (!track->join.begun || base_track->builder.failed || !refresh(decoder, track))
		return;
	tw_join_finish(&track->join);
	follow(decoder, track);
	tw_tracker_end(&track->tracker, track->join.totals.last);
}

static void free_track(struct tw_live_track *base)
{
	struct branch_track *track = (struct branch_track *)base;
	tw_buffer_free(&track->bytes);
	tw_join_free(&track->join);
	tw_tracker_free(&track->tracker);
	tw_gap_matcher_free(&track->matcher);
}

static void close_decoder(struct tw_live_decoder *base)
{
	struct branch_decoder *decoder = (struct branch_decoder *)base;
	tw_blocks_destroy(&decoder->job.blocks);
	tw_worker_free(&decoder->worker);
	tw_vec_free(&decoder->buffer.branches);
	tw_vec_free(&decoder->buffer.runs);
	free(decoder);
}

struct tw_live_decoder *tw_live_branches_open(void)
{
	struct branch_decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder)
		return NULL;
	decoder->base = (struct tw_live_decoder){ .track_size = sizeof(struct branch_track),
						  .add = add,
						  .end = end,
						  .free_track = free_track,
						  .close = close_decoder };
	return &decoder->base;
}
