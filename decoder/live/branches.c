/* branches.c: decodes PT bytes as they arrive, a whole PSB segment at a time.
 *
 * Which calls live through a gap is judged by the bytes that have arrived after it. */
#include "decoder/live/track.h"

#include "base/cleanup.h"
#include "decoder/callstack/gap_survey.h"
#include "decoder/pt/join.h"
#include "decoder/pt/worker.h"
#include "recording/format/packets.h"

enum {
	// A segment is decoded once the PSB+ after it is there, which tells where it ends.
	PSB_HEADER_BYTES = 512,
	// A thread that has had a gap keeps this much waiting, to judge the next one by.
	LOOKAHEAD_BYTES = 32 << 10,
	// This much without a PSB is damaged.
	MOST_BYTES = 4 << 20,
};

struct branch_decoder {
	struct tw_live_decoder base;
	struct tw_clock clock;
	struct tw_job job; // its recording is null until the first trace
	uint64_t changes;  // of the recording, when the blocks were made
	struct tw_worker worker;
	struct tw_branch_buffer buffer, ahead;
	struct tw_range_counter counter; // its ranges are null unless code is counted
};

struct branch_track {
	struct tw_live_track base;
	struct tw_track track;  // its thread is null until the first trace
	struct tw_buffer bytes; // not yet decoded
	uint64_t tsc;           // from about when the last of them were copied
	uint64_t changes;       // of the recording, when the tracker last ran
	struct tw_join join;
	struct tw_branch last; // of those that have been followed
	struct tw_call_tracker tracker;
	struct tw_code_cache cache;
	struct tw_gap_matcher matcher;
	struct tw_gap_verdict verdict; // of a gap that has outlasted its survey
	bool has_gaps;
};

static void begin(struct branch_decoder *decoder, struct branch_track *track)
{
	const struct tw_recording *recording = decoder->base.live->recording;
	bool timed = recording->unit == TW_UNIT_NS;
	if (!decoder->job.recording) {
		decoder->clock = tw_clock_for(&recording->setup, timed ? recording->began : 0);
		bool counts = tw_summary_counts_code(tw_source_caps(recording->setup.source));
		decoder->counter.ranges = counts ? &decoder->base.accumulator->sums.ranges : NULL;
		decoder->job = (struct tw_job){ recording, &decoder->clock, NULL,
						counts ? TW_DETAIL_BRANCHES : TW_DETAIL_CALLS };
	}
	track->track.thread = &track->base.thread;
	track->join = (struct tw_join){ .track = &track->track, .counts_instructions = !timed };
	track->matcher.reachability.functions = decoder->base.functions;
	tw_live_track_begin(&track->base, &track->track);
	struct tw_track_list tracks = { .origin = decoder->clock.origin, .unit = recording->unit };
	tw_code_cache_init(&track->cache, decoder->base.functions, &track->base.builder);
	tw_tracker_init(&track->tracker, &tracks, &track->matcher, &track->cache, false,
			&track->base.builder);
	if (!track->base.builder.failed)
		tw_tracker_begin(&track->tracker, &track->base.thread, false);
}

// Drops what is known by tw_view, if the mappings have changed.
static bool refresh(struct branch_decoder *decoder, struct branch_track *track)
{
	uint64_t changes = decoder->base.live->changes;
	if (decoder->changes != changes) {
		tw_worker_forget_blocks(&decoder->worker);
		tw_blocks_destroy(&decoder->job.blocks);
		if (decoder->counter.ranges)
			tw_range_counter_forget_views(&decoder->counter);
	}
	if (track->changes != changes) {
		tw_code_cache_clear(&track->cache);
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
		if (decoder->counter.ranges)
			tw_builder_check(
				&track->base.builder,
				tw_range_counter_add(&decoder->counter, &track->last, batch));
		track->last = batch->items[batch->len - 1];
	}
	track->join.batches.len = 0;
	struct tw_totals *totals = &track->join.totals;
	tw_totals_add(&decoder->base.accumulator->sums.totals, totals);
	*totals = (struct tw_totals){ .first = totals->first, .last = totals->last };
}

// Decodes all bytes from a chunk on once more. `join` is the track's from before that chunk.
static void survey_gaps(struct branch_decoder *decoder, struct branch_track *track,
			struct tw_join join, const struct tw_chunk *first)
{
	struct tw_builder *builder = &track->base.builder;
	struct tw_gap_survey survey;
	tw_gap_survey_resume(&survey, &track->tracker, &track->verdict, builder->err);
	join.batches = (tw_branch_batches){ 0 };
	join.inserted = (tw_branches){ 0 };
	for (const struct tw_chunk *chunk = first;
	     chunk <= tw_vec_last(&first->index->chunks) && !survey.builder.failed; chunk++) {
		tw_worker_decode(&decoder->worker, &decoder->job, &track->track, chunk,
				 &decoder->ahead);
		if (tw_builder_check(&survey.builder, tw_join_chunk(&join, &decoder->ahead, 0)))
			tw_vec_each(batch, &join.batches)
				tw_gap_survey_add(&survey, batch);
	}
	tw_join_free(&join);
	builder->failed |= !tw_gap_survey_end(&survey);
}

// Decodes and drops the segments that begin in the first `len` bytes.
static void decode(struct branch_decoder *decoder, struct branch_track *track, size_t len)
{
	struct tw_builder *builder = &track->base.builder;
	struct tw_piece piece = { track->bytes.data, track->bytes.len, track->tsc, false };
	struct tw_stream stream = { .tid = track->base.thread.tid,
				    .cpu = -1,
				    .pieces = { &piece, 1, 1 } };
	tw_cleanup(tw_stream_index_free) struct tw_stream_index index = { 0 };
	if (!len || !refresh(decoder, track) ||
	    !tw_builder_check(builder, tw_stream_index_init(&index, &stream)))
		return;
	bool surveyed = false;
	tw_vec_each(chunk, &index.chunks) {
		struct tw_chunk wanted = *chunk;
		struct tw_join before = track->join;
		if (chunk->begin >= len || builder->failed)
			break;
		wanted.end = TW_MIN(chunk->end, len);
		tw_worker_decode(&decoder->worker, &decoder->job, &track->track, &wanted,
				 &decoder->buffer);
		if (!tw_builder_check(builder, tw_join_chunk(&track->join, &decoder->buffer, 0)))
			break;
		if (!surveyed && tw_totals_gaps(&track->join.totals)) {
			survey_gaps(decoder, track, before, chunk);
			surveyed = track->has_gaps = true;
		}
		follow(decoder, track);
	}
	memmove(track->bytes.data, track->bytes.data + len, track->bytes.len -= len);

	struct tw_kernel_entry *kernel = &track->tracker.kernel;
	tw_vec_drop_first(&track->base.thread.switches, kernel->next_switch);
	tw_vec_drop_first(&track->base.thread.holds, kernel->next_hold);
	kernel->next_switch = kernel->next_hold = 0;
}

static size_t whole_segments(const struct branch_track *track)
{
	const struct tw_buffer *bytes = &track->bytes;
	size_t waiting = track->has_gaps ? LOOKAHEAD_BYTES : PSB_HEADER_BYTES;
	if (bytes->len < 2 * waiting)
		return 0;
	const uint8_t *psb = tw_last_psb(bytes->data, bytes->len - waiting);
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
		decode(decoder, track, whole_segments(track));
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
	tw_code_cache_free(&track->cache);
	tw_gap_matcher_free(&track->matcher);
	tw_vec_free(&track->verdict.entered);
}

static void close_decoder(struct tw_live_decoder *base)
{
	struct branch_decoder *decoder = (struct branch_decoder *)base;
	tw_blocks_destroy(&decoder->job.blocks);
	tw_worker_free(&decoder->worker);
	tw_range_counter_free(&decoder->counter);
	tw_branch_buffer_free(&decoder->buffer);
	tw_branch_buffer_free(&decoder->ahead);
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
