/* worker.c: runs an engine over each segment, and finds a way back into the flow after a gap. */
#include "decoder/pt/worker.h"

#include "decoder/pt/cpus.h"

// Direct branches allowed in a segment: far more than any compiler's code takes.
enum { DIRECT_BUDGET = 4096, DIRECT_BUDGET_PER_ITEM = 8 };

// One segment being decoded.
struct task {
	struct tw_worker *worker;
	const struct tw_job *job;
	const struct tw_track *track;
	const struct tw_chunk *chunk;
	struct tw_pt_segment segment;
	bool too_long;
	struct tw_trail trail;
	enum tw_gap gap; // the one that the trail is in, or was in last
};

void tw_worker_free(struct tw_worker *worker)
{
	tw_vec_free(&worker->reader.bytes);
	tw_scan_free(&worker->scan);
	tw_vec_free(&worker->times);
	tw_vec_free(&worker->counts);
	tw_fast_destroy(&worker->fast);
	tw_reference_free(&worker->reference);
}

bool tw_worker_bound(struct tw_worker *worker, const struct tw_clock *clock,
		     const struct tw_pt_segment *segment, tw_time earliest)
{
	if (!tw_vec_reserve(&worker->times, worker->scan.packets.len + 1))
		return false;
	tw_clock_bound(clock, &worker->scan, earliest, segment->tsc, worker->times.items);
	return true;
}

uint64_t tw_sideband_time(const struct tw_recording *recording, const struct tw_clock *clock,
			  const struct tw_packet_time *time)
{
	// The kernel stamps a record on its way back to user code, which may be after the last
	// mark.
	const tw_time way_back = 2000 * TW_TIME_SCALE;
	if (!clock->conv.mult || !recording->setup.pt.tsc)
		return TW_UNKNOWN_PERF_TIME;
	tw_time at = time->time;
	if (!time->exact && recording->unit == TW_UNIT_NS)
		at += TW_MIN((time->max - at) / 2, way_back);
	return clock->origin + at / TW_TIME_SCALE;
}

static const struct tw_view *view_at(void *context, const struct tw_packet_time *time)
{
	const struct task *task = context;
	const struct tw_recording *recording = task->job->recording;
	uint64_t at = tw_sideband_time(recording, task->job->clock, time), until;
	int32_t cpu = task->chunk->source->stream->tid < 0 ? task->chunk->source->stream->cpu : -1;
	const struct tw_thread *thread = cpu < 0 ? NULL : tw_thread_on_cpu(recording, cpu, at);
	return tw_space_view((thread ? thread : task->track->thread)->space, at, &until);
}

static enum tw_gap why_no_code(const struct tw_view *view, uint64_t ip)
{
	struct tw_location location = tw_view_locate(view, ip);
	if (!location.mapping)
		return TW_GAP_UNMAPPED;
	if (location.image)
		return TW_GAP_BAD_TRACE;
	return location.mapping->object->anonymous ? TW_GAP_JIT : TW_GAP_MISSING_IMAGE;
}

// A deferred TIP stands behind bits that came after it, so flow cannot be taken up there. A CPU
// defers until the TNT is full or another kind of packet flushes it.
static bool may_be_deferred(const struct task *task, const struct tw_packet *tip)
{
	enum { FULL_TNT = 6 };
	const struct tw_packet *before = tip - 1, *after = tip + 1;
	if (!tw_source_caps(task->job->recording->setup.source)->defers_tips)
		return false;
	for (unsigned n = 0; n < FULL_TNT && before->kind == TW_PACKET_TIP; n++)
		before--;
	for (unsigned n = 0; n < FULL_TNT && after->kind == TW_PACKET_TIP; n++)
		after++;
	return before->kind == TW_PACKET_TNT &&
	       (before[1].item - before->item >= FULL_TNT || after->kind != TW_PACKET_TNT);
}

static bool has_code(const struct tw_view *view, uint64_t ip)
{
	size_t len;
	return tw_code_at(view, ip, &len);
}

// Whether to take up the flow again at the next item.
static bool is_way_back(struct task *task, bool after_cut)
{
	struct tw_trail *trail = &task->trail;
	const struct tw_packet *packet = tw_trail_packet(trail);
	if (task->gap == TW_GAP_BAD_TRACE)
		return false;
	if (packet->kind == TW_PACKET_TIP)
		return tw_trail_value(trail) == TW_ITEM_TIP && !may_be_deferred(task, packet) &&
		       has_code(trail->view, packet->ip);
	if (packet->kind != TW_PACKET_RESUME)
		return false;
	trail->view = view_at(task, &trail->times[packet - trail->scan->packets.items]);
	trail->bits = packet->bits;
	return after_cut || task->gap == TW_GAP_NONE || task->gap == TW_GAP_OVERFLOW ||
	       has_code(trail->view, packet->ip);
}

static void open_gap(struct task *task, enum tw_gap cause)
{
	task->gap = cause;
	tw_trail_add_gap(&task->trail, cause);
}

// Takes items while the flow is unknown or outside user code. Returns whether it runs again.
static bool seek(struct task *task)
{
	struct tw_trail *trail = &task->trail;
	for (bool after_cut = false;;) {
		unsigned kind = tw_trail_packet(trail)->kind;
		if (is_way_back(task, after_cut)) {
			tw_trail_resume(trail);
			return true;
		}
		if (after_cut && task->gap != TW_GAP_NONE)
			open_gap(task, task->gap);
		after_cut = kind == TW_PACKET_CUT;
		if (kind == TW_PACKET_PSB || kind == TW_PACKET_END)
			return false;
		if (after_cut)
			tw_trail_cut(trail);
		else
			tw_trail_take(trail);
		enum tw_gap cause = kind == TW_PACKET_BAD ? TW_GAP_BAD_TRACE : TW_GAP_OVERFLOW;
		if ((kind == TW_PACKET_OVERFLOW || kind == TW_PACKET_BAD) && task->gap != cause &&
		    task->gap != TW_GAP_BAD_TRACE)
			open_gap(task, cause);
		if (kind == TW_PACKET_BAD)
			return false;
	}
}

// The engine has come to a packet that ends its run.
static void stop_at_packet(struct task *task)
{
	struct tw_trail *trail = &task->trail;
	unsigned kind = tw_trail_packet(trail)->kind;
	task->gap = TW_GAP_NONE;
	if (!trail->running)
		return;
	if (kind == TW_PACKET_OVERFLOW || kind == TW_PACKET_BAD) {
		// Before the packet is taken, since the flow is lost from the one before it.
		open_gap(task, kind == TW_PACKET_BAD ? TW_GAP_BAD_TRACE : TW_GAP_OVERFLOW);
		return;
	}
	if (kind == TW_PACKET_PSB)
		tw_trail_take(trail);
	tw_trail_add(trail, TW_BRANCH_END, trail->ip, 0, 0, 0);
	trail->running = false;
}

// False if the fast engine wants the segment left to libipt.
static bool follow(struct task *task, bool fast)
{
	struct tw_trail *trail = &task->trail;
	struct tw_worker *worker = task->worker;
	while (trail->item < trail->scan->items.len && !trail->buffer->failed && seek(task)) {
		enum tw_halt halt = TW_HALT_PACKET;
		if (tw_trail_proceed(trail))
			halt = fast ? tw_fast_run(worker->fast, task->job->blocks, trail)
				    : tw_reference_run(&worker->reference, trail);
		if (halt == TW_HALT_MISMATCH && fast)
			return false;
		if (halt == TW_HALT_PACKET)
			stop_at_packet(task);
		else if (halt == TW_HALT_NO_CODE)
			open_gap(task, why_no_code(trail->view, trail->ip));
		else if (halt == TW_HALT_FILTERED)
			open_gap(task, TW_GAP_FILTERED);
		else if (halt == TW_HALT_NO_CALLER && task->gap != TW_GAP_NONE)
			open_gap(task, task->gap); // the call was in that gap
		else
			open_gap(task, TW_GAP_BAD_TRACE);
	}
	while (trail->item < trail->scan->items.len)
		tw_trail_take(trail);
	return true;
}

static bool scan_segment(struct task *task)
{
	struct tw_worker *worker = task->worker;
	const struct tw_pt_segment *segment = &task->segment;
	const struct tw_chunk *chunk = task->chunk;
	if (!tw_scan_segment(segment, &task->job->recording->setup.pt, &worker->scan))
		return false;
	if (task->too_long)
		tw_vec_last(&worker->scan.packets)->kind = TW_PACKET_BAD;
	if (chunk->keep_until < segment->offset + segment->len)
		tw_scan_truncate(&worker->scan, chunk->keep_until - segment->offset);
	if (chunk->keep_from > segment->offset)
		tw_scan_cut(&worker->scan, chunk->keep_from - segment->offset);
	return tw_vec_reserve(&worker->counts, worker->scan.items.len) &&
	       tw_worker_bound(worker, task->job->clock, segment, task->track->start);
}

static bool begin_trail(struct task *task, struct tw_branch_buffer *buffer)
{
	struct tw_worker *worker = task->worker;
	if (!scan_segment(task))
		return false;
	task->gap = TW_GAP_NONE;
	task->trail = (struct tw_trail){
		.scan = &worker->scan,
		.times = worker->times.items,
		.counts = worker->counts.items,
		.detail = task->job->detail,
		.buffer = buffer,
		.view_at = view_at,
		.context = task,
		.bits = 64,
		.view = view_at(task, worker->times.items),
		.direct_budget = DIRECT_BUDGET + DIRECT_BUDGET_PER_ITEM * worker->scan.items.len,
		.first_branch = buffer->branches.len,
		.first_run = buffer->runs.len,
	};
	worker->reference.setup = &task->job->recording->setup.pt;
	tw_reference_begin(&worker->reference, &task->segment);
	struct tw_branch_run run = {
		.first = buffer->branches.len,
		.view = task->trail.view,
		.cycles_per_ns = tw_clock_cycles_per_ns(task->job->clock, &worker->scan),
		.opens_segment = true,
		.from_psb = worker->scan.from_psb,
	};
	return tw_vec_push(&buffer->runs, run);
}

static void finish_trail(struct task *task)
{
	const struct tw_trail *trail = &task->trail;
	struct tw_branch_buffer *buffer = trail->buffer;
	struct tw_totals *totals = &buffer->totals;
	struct tw_packet_time *times = task->worker->times.items;
	totals->instructions += trail->instructions - trail->cut_instructions;
	totals->branches += trail->branches;
	totals->calls += trail->calls;
	totals->returns += trail->returns;
	tw_clock_estimate(trail->scan, trail->counts, times);
	if (buffer->branches.len > trail->first_branch)
		tw_clock_place(trail->scan, times, trail->cut_instructions,
			       buffer->branches.items + trail->first_branch,
			       buffer->branches.len - trail->first_branch, totals);
	// Up to the last packet of user code, which tells how long a last gap is.
	size_t count = trail->scan->packets.len;
	if (count > 1)
		totals->last = TW_MAX(totals->last, times[count - 2].time);
}

static bool decode_segment(struct task *task, struct tw_branch_buffer *buffer)
{
	if (!begin_trail(task, buffer))
		return false;
	if (!follow(task, task->job->blocks)) {
		buffer->branches.len = task->trail.first_branch;
		buffer->runs.len = task->trail.first_run;
		buffer->totals.handed_over += task->segment.len;
		if (!begin_trail(task, buffer))
			return false;
		follow(task, false);
	}
	if (!buffer->failed)
		finish_trail(task);
	return !buffer->failed;
}

void tw_worker_decode(struct tw_worker *worker, const struct tw_job *job,
		      const struct tw_track *track, const struct tw_chunk *chunk,
		      struct tw_branch_buffer *buffer)
{
	buffer->branches.len = buffer->runs.len = 0;
	buffer->totals = (struct tw_totals){ 0 };
	buffer->failed = job->blocks && !worker->fast && !(worker->fast = tw_fast_create());

	struct task task = { .worker = worker, .job = job, .track = track, .chunk = chunk };
	tw_segments_begin(&worker->reader, chunk);
	while (!buffer->failed && tw_segments_next(&worker->reader, &task.segment, &task.too_long))
		if (task.segment.offset + task.segment.len > chunk->keep_from)
			buffer->failed = !decode_segment(&task, buffer);
	buffer->failed |= worker->reader.failed;
}
