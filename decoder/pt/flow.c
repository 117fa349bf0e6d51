#include "decoder/pt/flow.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/progress.h"
#include "base/wording.h"
#include "decoder/pt/pool.h"
#include "decoder/pt/tracks.h"

#include <sched.h>

// The memory that a cursor decodes in. The next cursor reuses it.
struct decode_memory {
	struct decode_memory *next;
	TW_VEC(struct tw_worker) workers;
	TW_VEC(struct tw_branch_buffer) slots;
};

struct tw_flow {
	const struct tw_recording *recording;
	struct tw_decode_options options;
	struct tw_tracks tracks;
	struct tw_track_list list;
	struct tw_worker tsc_reader; // reads the times of chunks
	struct tw_blocks *blocks[2]; // without symbols and with them
	struct decode_memory *unused;
	unsigned open_cursors;
	bool noted_kernel_time;
};

// A chunk to decode. A range with nothing to decode has one task, with no chunk.
struct decode_task {
	const struct tw_track *track;
	const struct tw_chunk *chunk;
	bool last; // of its range
};

struct tw_flow_position {
	struct tw_flow *flow;
	struct tw_error *err;
	struct tw_job job;
	TW_VEC(struct decode_task) tasks;
	size_t next_task, next_batch;
	bool in_track; // the track has tasks left
	struct decode_memory *memory;
	struct tw_pool *pool;
	struct tw_branch_buffer *joined; // the slot of the last task
	struct tw_join join;
	struct tw_progress progress;
};

static unsigned usable_cpus(void)
{
	// The cursor is read on one thread, which more workers than this cannot keep any busier.
	enum { MAX_USEFUL = 16 };
	cpu_set_t cpus;
	int count = sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_USEFUL : CPU_COUNT(&cpus);
	return TW_MIN(count, MAX_USEFUL);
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
				: TW_CLI_OR_LIBRARY(
					  "the rate of the TSC is not recorded (import takes --tsc-hz)",
					  "the rate of the TSC is not recorded"));
		return;
	}
	if (setup->pt.mtc && !(setup->pt.tsc_ratio_n && setup->pt.tsc_ratio_d))
		tw_note(notes,
			"the ratio of TSC to crystal is not recorded%s, so MTC packets go unused and times have wide bounds",
			TW_CLI_OR_LIBRARY(" (import takes --tsc-ratio)", ""));
	if (setup->pt.cyc && !setup->pt.nonturbo_ratio)
		tw_note(notes,
			"the non-turbo ratio is not recorded%s, so the bus is taken to run at 100 MHz and times have wider bounds",
			TW_CLI_OR_LIBRARY(" (import takes --nonturbo-ratio)", ""));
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
	const struct tw_tracks *found = &flow->tracks;
	flow->list = (struct tw_track_list){
		found->tracks.items, found->tracks.len, found->clock.origin,
		found->has_time || !found->tracks.len ? recording->unit : TW_UNIT_INSTRUCTIONS
	};
	note_calibration(flow);
	if (flow->tracks.unclaimed_bytes)
		tw_note(options->notes,
			"%s of trace are left out, since nothing tells which thread ran then "
			"(record with perf's --per-thread, or with timestamps and --switch-events)",
			tw_show_size(flow->tracks.unclaimed_bytes).text);
	*out = tw_take(flow);
	return true;
}

static void free_memory(struct decode_memory *memory)
{
	tw_vec_each(worker, &memory->workers)
		tw_worker_free(worker);
	tw_vec_each(buffer, &memory->slots)
		tw_branch_buffer_free(buffer);
	tw_vec_free(&memory->workers);
	tw_vec_free(&memory->slots);
	free(memory);
}

void tw_flow_close(struct tw_flow **flow)
{
	if (!*flow)
		return;
	for (struct decode_memory *memory = (*flow)->unused, *next; memory; memory = next) {
		next = memory->next;
		free_memory(memory);
	}
	for (size_t i = 0; i < TW_COUNT((*flow)->blocks); i++)
		tw_blocks_destroy(&(*flow)->blocks[i]);
	tw_worker_free(&(*flow)->tsc_reader);
	tw_tracks_free(&(*flow)->tracks);
	free(*flow);
	*flow = NULL;
}

const struct tw_track_list *tw_flow_tracks(const struct tw_flow *flow)
{
	return &flow->list;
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
static void select_chunks(struct tw_flow *flow, const struct tw_time_range *range,
			  const tw_chunks *chunks, size_t *first, size_t *end)
{
	*first = 0;
	*end = chunks->len;
	if (flow->list.unit != TW_UNIT_NS || !chunks->len)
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

static bool add_tasks(struct tw_flow_position *at, const struct tw_time_range *range)
{
	const tw_chunks *chunks = &at->flow->tracks.traces.items[range->track->index].chunks;
	size_t first, end;
	select_chunks(at->flow, range, chunks, &first, &end);
	if (first == end)
		return tw_vec_push(&at->tasks, (struct decode_task){ range->track, NULL, true });
	for (size_t i = first; i < end; i++)
		if (!tw_vec_push(&at->tasks, (struct decode_task){ range->track, &chunks->items[i],
								   i + 1 == end }))
			return false;
	return !at->flow->tsc_reader.reader.failed;
}

static void run_task(void *context, size_t index, unsigned worker, size_t slot)
{
	const struct tw_flow_position *at = context;
	const struct decode_task *task = &at->tasks.items[index];
	if (task->chunk)
		tw_worker_decode(&at->memory->workers.items[worker], &at->job, task->track,
				 task->chunk, &at->memory->slots.items[slot]);
}

// Enough that nobody waits for one slow task. One job reuses one slot, which stays cached.
static size_t slots_for(unsigned jobs, enum tw_detail detail)
{
	size_t per_job = detail == TW_DETAIL_TOTALS ? 32 : 3; // totals take next to no memory
	return jobs == 1 ? 1 : per_job * jobs + 2;
}

static bool start_decoding(struct tw_flow_position *at)
{
	struct tw_flow *flow = at->flow;
	bool outermost = flow->open_cursors == 1;
	if (!(at->memory = flow->unused ? flow->unused : calloc(1, sizeof(*at->memory))))
		return false;
	flow->unused = at->memory->next;
	at->progress = tw_progress_begin(outermost ? flow->options.notes : NULL, "decoding",
					 at->tasks.len);
	// A thread is worth starting for two chunks.
	unsigned jobs = TW_MAX(TW_MIN(flow->options.jobs, at->tasks.len / 2), 1);
	size_t slots = slots_for(jobs, at->job.detail);
	return tw_vec_fill(&at->memory->workers, jobs) && tw_vec_fill(&at->memory->slots, slots) &&
	       (at->pool = tw_pool_start(run_task, at, at->tasks.len, jobs, slots));
}

static struct tw_flow_position *create_position(struct tw_flow *flow, enum tw_detail detail,
						struct tw_error *err)
{
	struct tw_flow_position *at = malloc(sizeof(*at));
	if (!at)
		return NULL;
	*at = (struct tw_flow_position){
		.flow = flow,
		.err = err,
		.job = { flow->recording, &flow->tracks.clock,
			 flow->blocks[detail == TW_DETAIL_CALLS], detail },
	};
	flow->open_cursors++;
	return at;
}

struct tw_flow_cursor tw_flow_cursor_open(struct tw_flow *flow, const struct tw_time_range *ranges,
					  size_t count, enum tw_detail detail, struct tw_error *err)
{
	struct tw_flow_position *at = create_position(flow, detail, err);
	bool listed = at;
	for (size_t i = 0; listed && i < count; i++)
		listed = add_tasks(at, &ranges[i]);
	bool started = (listed && start_decoding(at)) || tw_fail_memory(err);
	return (struct tw_flow_cursor){ .failed = !started, .position = at };
}

static bool copy_rest_of_track(struct tw_flow_position *at, const struct tw_flow_position *from)
{
	at->join = from->join;
	at->join.batches = (tw_branch_batches){ 0 };
	at->join.inserted = (tw_branches){ 0 };
	at->in_track = from->in_track;
	bool more = from->in_track;
	for (size_t i = from->next_task; more; i++) {
		if (!tw_vec_push(&at->tasks, from->tasks.items[i]))
			return false;
		more = !from->tasks.items[i].last;
	}
	return true;
}

struct tw_flow_cursor tw_flow_cursor_fork(const struct tw_flow_cursor *cursor)
{
	const struct tw_flow_position *from = cursor->position;
	struct tw_flow_cursor fork = *cursor;
	struct tw_flow_position *at = fork.position =
		create_position(from->flow, from->job.detail, from->err);
	if (!at || !copy_rest_of_track(at, from) || !start_decoding(at))
		fork.failed = !tw_fail_memory(from->err);
	return fork;
}

bool tw_flow_next_track(struct tw_flow_cursor *cursor)
{
	while (tw_flow_next(cursor))
		continue;
	struct tw_flow_position *at = cursor->position;
	if (!at || cursor->failed || at->next_task == at->tasks.len) {
		tw_flow_cursor_close(cursor);
		return false;
	}
	cursor->track = at->tasks.items[at->next_task].track;
	tw_join_free(&at->join);
	at->join = (struct tw_join){ .track = cursor->track,
				     .counts_instructions = at->flow->list.unit != TW_UNIT_NS };
	at->next_batch = 0;
	return at->in_track = true;
}

static bool join_next_chunk(struct tw_flow_cursor *cursor, struct tw_flow_position *at)
{
	at->joined = &at->memory->slots.items[tw_pool_next(at->pool)];
	tw_progress_update(&at->progress, at->next_task);
	const struct decode_task *task = &at->tasks.items[at->next_task++];
	if (task->chunk) {
		at->join.lost |= task->chunk->lost_before;
		if (!tw_join_chunk(&at->join, at->joined,
				   task->track->position + task->chunk->position))
			return tw_fail_memory(at->err);
	}
	if (task->last) {
		tw_join_finish(&at->join);
		if (!at->flow->noted_kernel_time)
			at->flow->noted_kernel_time = tw_note_kernel_time(
				at->flow->options.notes, &at->flow->recording->setup, task->track,
				at->join.kernel_bytes);
		at->in_track = false;
	}
	cursor->totals = at->join.totals;
	at->next_batch = 0;
	if (at->job.detail == TW_DETAIL_TOTALS)
		at->join.batches.len = 0;
	return true;
}

const struct tw_branch_batch *tw_flow_next(struct tw_flow_cursor *cursor)
{
	struct tw_flow_position *at = cursor->position;
	while (at && !cursor->failed) {
		if (at->next_batch < at->join.batches.len)
			return &at->join.batches.items[at->next_batch++];
		if (!at->in_track)
			break;
		cursor->failed = !join_next_chunk(cursor, at);
	}
	return NULL;
}

bool tw_flow_next_chunk(struct tw_flow_cursor *cursor, struct tw_flow_chunk *chunk)
{
	struct tw_flow_position *at = cursor->position;
	if (!at || cursor->failed || !at->in_track)
		return false;
	if ((cursor->failed = !join_next_chunk(cursor, at)))
		return false;
	struct tw_flow_chunk spare = *chunk;
	*chunk =
		(struct tw_flow_chunk){ at->join.batches, at->joined->branches, at->join.inserted };
	at->join.batches = spare.batches;
	at->join.batches.len = 0;
	at->joined->branches = spare.decoded;
	at->join.inserted = spare.inserted;
	return true;
}

void tw_flow_chunk_free(struct tw_flow_chunk *chunk)
{
	tw_vec_free(&chunk->batches);
	tw_vec_free(&chunk->decoded);
	tw_vec_free(&chunk->inserted);
}

void tw_flow_cursor_close(struct tw_flow_cursor *cursor)
{
	struct tw_flow_position *at = tw_take(cursor->position);
	if (!at)
		return;
	if (at->pool)
		tw_pool_stop(at->pool);
	tw_progress_end(&at->progress);
	if (at->memory) {
		at->memory->next = at->flow->unused;
		at->flow->unused = at->memory;
	}
	at->flow->open_cursors--;
	tw_join_free(&at->join);
	tw_vec_free(&at->tasks);
	free(at);
}
