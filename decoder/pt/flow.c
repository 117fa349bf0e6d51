/* flow.c: a walk: chooses the chunks, has them decoded in parallel, and joins them in order. */
#include "decoder/pt/flow.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/progress.h"
#include "decoder/pt/join.h"
#include "decoder/pt/pool.h"
#include "decoder/pt/tracks.h"

#include <sched.h>

// The memory of a walk, which the next one reuses.
struct worker_pool {
	struct worker_pool *next;
	TW_VEC(struct tw_worker) workers;
	TW_VEC(struct tw_branch_buffer) slots;
};

struct tw_flow {
	const struct tw_recording *recording;
	struct tw_decode_options options;
	struct tw_tracks tracks;
	enum tw_unit unit;
	struct tw_worker tsc_reader; // reads the times of chunks
	struct tw_blocks *blocks[2]; // without symbols and with them
	struct worker_pool *idle;
	unsigned walks; // under way
};

// A chunk to decode, or with none, a track that has nothing to decode.
struct piece {
	const struct tw_track *track;
	const struct tw_chunk *chunk;
	bool first, last; // of its stretch
};

struct walk {
	struct tw_flow *flow;
	struct tw_job job;
	const struct tw_flow_sink *sink;
	TW_VEC(struct piece) pieces;
	struct worker_pool *pool;
	struct tw_join join;
	struct tw_progress progress;
};

static unsigned usable_cpus(void)
{
	// The sink runs on one thread, which more workers than this cannot keep any busier.
	enum { MOST_USEFUL = 16 };
	cpu_set_t cpus;
	int count = sched_getaffinity(0, sizeof(cpus), &cpus) ? MOST_USEFUL : CPU_COUNT(&cpus);
	return TW_MIN(count, MOST_USEFUL);
}

static void note_calibration(const struct tw_flow *flow)
{
	const struct tw_setup *setup = &flow->recording->setup;
	FILE *notes = flow->options.notes;
	if (!tw_source_caps(setup->source)->has_time || !flow->tracks.tracks.len)
		return;
	if (!flow->tracks.has_time) {
		tw_note(notes, "%s, so durations are counted in instructions",
			setup->conv.mult
				? "the trace holds no timestamps"
				: "the rate of the TSC is not recorded (import takes --tsc-hz)");
		return;
	}
	if (setup->pt.mtc && !(setup->pt.tsc_ratio_n && setup->pt.tsc_ratio_d))
		tw_note(notes,
			"the ratio of TSC to crystal is not recorded (import takes --tsc-ratio), "
			"so MTC packets go unused and times have wide bounds");
	if (setup->pt.cyc && !setup->pt.nonturbo_ratio)
		tw_note(notes,
			"the non-turbo ratio is not recorded (import takes --nonturbo-ratio), "
			"so the bus is taken to run at 100 MHz and times have wider bounds");
}

bool tw_flow_open(const struct tw_recording *recording, const struct tw_decode_options *options,
		  struct tw_flow **out, struct tw_error *err)
{
	tw_cleanup(tw_flow_close) struct tw_flow *flow = calloc(1, sizeof(*flow));
	if (!flow)
		return tw_fail_memory(err);
	flow->recording = recording;
	flow->options = *options;
	flow->options.jobs = options->jobs ? TW_MIN(options->jobs, TW_MAX_JOBS) : usable_cpus();
	if (!tw_tracks_find(recording, &flow->tsc_reader, &flow->tracks))
		return tw_fail_memory(err);
	for (size_t i = 0; i < TW_COUNT(flow->blocks) && options->engine == TW_ENGINE_FAST; i++)
		if (!(flow->blocks[i] = tw_blocks_create(i)))
			return tw_fail_memory(err);
	flow->unit = flow->tracks.has_time || !flow->tracks.tracks.len ? recording->unit
								       : TW_UNIT_INSTRUCTIONS;
	note_calibration(flow);
	if (flow->tracks.unclaimed_bytes)
		tw_note(options->notes,
			"%s of trace are left out, since nothing tells which thread ran then "
			"(record with perf's --per-thread, or with timestamps and --switch-events)",
			tw_show_size(flow->tracks.unclaimed_bytes).text);
	*out = tw_take(flow);
	return true;
}

static void free_pool(struct worker_pool *pool)
{
	tw_vec_each(worker, &pool->workers)
		tw_worker_free(worker);
	tw_vec_each(buffer, &pool->slots) {
		tw_vec_free(&buffer->branches);
		tw_vec_free(&buffer->runs);
	}
	tw_vec_free(&pool->workers);
	tw_vec_free(&pool->slots);
	free(pool);
}

void tw_flow_close(struct tw_flow **flow)
{
	if (!*flow)
		return;
	for (struct worker_pool *pool = (*flow)->idle, *next; pool; pool = next) {
		next = pool->next;
		free_pool(pool);
	}
	for (size_t i = 0; i < TW_COUNT((*flow)->blocks); i++)
		tw_blocks_destroy(&(*flow)->blocks[i]);
	tw_worker_free(&(*flow)->tsc_reader);
	tw_tracks_free(&(*flow)->tracks);
	free(*flow);
	*flow = NULL;
}

const struct tw_track *tw_flow_tracks(const struct tw_flow *flow, size_t *count)
{
	*count = flow->tracks.tracks.len;
	return flow->tracks.tracks.items;
}

uint64_t tw_flow_origin(const struct tw_flow *flow)
{
	return flow->tracks.clock.origin;
}

enum tw_unit tw_flow_unit(const struct tw_flow *flow)
{
	return flow->unit;
}

// How many chunks start by a time. One that holds no PSB starts when the next one does.
static size_t chunks_by(struct tw_flow *flow, const tw_chunks *chunks, tw_time time)
{
	size_t low = 0, high = chunks->len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		uint64_t tsc = tw_first_tsc(&flow->tsc_reader, &flow->recording->setup.pt,
					    chunks->items + middle, chunks->items + high);
		if (tsc && tw_clock_time(&flow->tracks.clock, tsc) <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// Without a real clock, the time of a chunk is known only by decoding all before it.
static void choose_chunks(struct tw_flow *flow, const struct tw_time_range *range,
			  const tw_chunks *chunks, size_t *first, size_t *end)
{
	*first = 0;
	*end = chunks->len;
	if (flow->unit != TW_UNIT_NS || !chunks->len)
		return;
	if (range->from > range->track->start) {
		*first = TW_MAX(chunks_by(flow, chunks, range->from - 1), 1) - 1;
		uint64_t position = chunks->items[*first].position;
		while (*first && position - chunks->items[*first].position < range->margin)
			--*first;
	}
	if (range->until < TW_TIME_MAX) {
		size_t after = TW_MAX(chunks_by(flow, chunks, range->until), *first + 1);
		for (*end = after; *end < chunks->len; ++*end)
			if (chunks->items[*end].position - chunks->items[after].position >=
			    range->margin)
				break;
	}
}

static bool add_pieces(struct walk *walk, const struct tw_time_range *range)
{
	const tw_chunks *chunks = &walk->flow->tracks.traces.items[range->track->index].chunks;
	size_t first, end;
	choose_chunks(walk->flow, range, chunks, &first, &end);
	if (first == end)
		return tw_vec_push(&walk->pieces, (struct piece){ range->track, NULL, true, true });
	for (size_t i = first; i < end; i++)
		if (!tw_vec_push(&walk->pieces, (struct piece){ range->track, &chunks->items[i],
								i == first, i + 1 == end }))
			return false;
	return !walk->flow->tsc_reader.reader.failed;
}

static void decode_piece(void *context, size_t index, unsigned worker, size_t slot)
{
	struct walk *walk = context;
	const struct piece *piece = &walk->pieces.items[index];
	if (piece->chunk)
		tw_worker_decode(&walk->pool->workers.items[worker], &walk->job, piece->track,
				 piece->chunk, &walk->pool->slots.items[slot]);
}

static bool deliver_piece(void *context, size_t index, size_t slot, struct tw_error *err)
{
	struct walk *walk = context;
	const struct piece *piece = &walk->pieces.items[index];
	const struct tw_flow_sink *sink = walk->sink;
	tw_progress_update(&walk->progress, index);
	if (piece->first) {
		walk->join =
			(struct tw_join){ .track = piece->track,
					  .sink = sink,
					  .detail = walk->job.detail,
					  .counts_instructions = walk->flow->unit != TW_UNIT_NS };
		if (sink->begin && !sink->begin(sink->context, piece->track, err))
			return false;
	}
	if (piece->chunk) {
		walk->join.lost |= piece->chunk->lost_before;
		if (!tw_join_chunk(&walk->join, &walk->pool->slots.items[slot],
				   piece->track->position + piece->chunk->position, err))
			return false;
	}
	if (!piece->last)
		return true;
	return tw_join_finish(&walk->join, err) &&
	       (!sink->end || sink->end(sink->context, piece->track, &walk->join.totals, err));
}

static bool acquire_pool(struct walk *walk, unsigned jobs)
{
	struct tw_flow *flow = walk->flow;
	walk->pool = flow->idle ? flow->idle : calloc(1, sizeof(*walk->pool));
	if (!walk->pool)
		return false;
	flow->idle = walk->pool->next;
	return tw_vec_fill(&walk->pool->workers, jobs) &&
	       tw_vec_fill(&walk->pool->slots, tw_pool_slots(jobs));
}

static void end_walk(struct walk *walk)
{
	tw_progress_end(&walk->progress);
	if (walk->pool) {
		walk->pool->next = walk->flow->idle;
		walk->flow->idle = walk->pool;
	}
	tw_vec_free(&walk->pieces);
	walk->flow->walks--;
}

bool tw_flow_walk(struct tw_flow *flow, const struct tw_time_range *ranges, size_t count,
		  enum tw_detail detail, const struct tw_flow_sink *sink, struct tw_error *err)
{
	tw_cleanup(end_walk) struct walk walk = {
		.flow = flow,
		.job = { flow->recording, &flow->tracks.clock,
			 flow->blocks[detail == TW_DETAIL_CALLS], detail },
		.sink = sink,
	};
	bool outermost = flow->walks++ == 0;
	for (size_t i = 0; i < count; i++)
		if (!add_pieces(&walk, &ranges[i]))
			return tw_fail_memory(err);
	// A thread is worth starting for two chunks.
	unsigned jobs = TW_MAX(TW_MIN(flow->options.jobs, walk.pieces.len / 2), 1);
	if (!acquire_pool(&walk, jobs))
		return tw_fail_memory(err);
	walk.progress = tw_progress_begin(outermost ? flow->options.notes : NULL, "decoding",
					  walk.pieces.len);
	struct tw_pool_work work = { &walk, walk.pieces.len, jobs, decode_piece, deliver_piece };
	return tw_pool_run(&work, err);
}
