/* worker.c: runs an engine over each segment, and resynchronizes after each gap. */
#include "decoder/pt/worker.h"

#include "decoder/pt/packets/deferral.h"
#include "decoder/pt/packets/parse.h"
#include "decoder/pt/sideband.h"
#include "decoder/pt/time/estimate.h"

// Direct branches allowed in a segment: far more than any compiler's code takes.
enum { DIRECT_BUDGET = 4096, DIRECT_BUDGET_PER_ITEM = 8 };

// One segment being decoded.
struct segment_task {
	struct tw_worker *worker;
	const struct tw_job *job;
	const struct tw_track *track;
	const struct tw_chunk *chunk;
	struct tw_pt_segment segment;
	struct tw_packet_queue queue;
	enum tw_gap gap;        // the current gap, or else the last one
	struct tw_tip_run tips; // the last that was examined
};

void tw_worker_free(struct tw_worker *worker)
{
	tw_vec_free(&worker->reader.bytes);
	tw_scan_free(&worker->scan);
	tw_times_free(&worker->times);
	tw_vec_free(&worker->counts);
	tw_fast_destroy(&worker->fast);
	tw_vec_free(&worker->encoder.bytes);
	tw_vec_free(&worker->encoder.offsets);
}

void tw_worker_forget_blocks(struct tw_worker *worker)
{
	tw_fast_destroy(&worker->fast);
}

static const struct tw_view *view_at(void *context, const struct tw_packet_time *time)
{
	const struct segment_task *task = context;
	const struct tw_recording *recording = task->job->recording;
	uint64_t at = tw_sideband_time(recording, task->job->clock, time), until;
	int32_t cpu = task->chunk->index->stream->tid < 0 ? task->chunk->index->stream->cpu : -1;
	// Near a context switch, the records of switches do not tell whose kernel code runs.
	const struct tw_packet *packet =
		&task->worker->scan.packets.items[time - task->worker->times.stored.items];
	if (recording->setup.pt.follows_kernel &&
	    task->segment.offset + packet->end > task->chunk->keep_from)
		cpu = -1;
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

static bool may_be_deferred(struct segment_task *task, const struct tw_packet *tip)
{
	uint32_t index = tip - task->queue.scan->packets.items;
	if (!tw_source_caps(task->job->recording->setup.source)->defers_tips)
		return false;
	if (index >= task->tips.end)
		task->tips = tw_scan_tip_run(task->queue.scan, index);
	return task->tips.may_be_deferred;
}

// After a mismatch, whether the segment's later IPs can be believed. If it holds an invalid packet,
// the damage may start anywhere before that, and what was parsed there was never a packet.
static bool survives_mismatch(const struct tw_packet_queue *queue)
{
	return tw_vec_last(&queue->scan->packets)->kind != TW_PACKET_BAD &&
	       queue->direct_budget >= 0 && !tw_queue_is_full(queue);
}

// Whether decoding can restart at the next item.
static bool can_resync(struct segment_task *task, bool after_cut)
{
	struct tw_packet_queue *queue = &task->queue;
	const struct tw_packet *packet = tw_queue_packet(queue);
	if (task->gap == TW_GAP_BAD_TRACE && !survives_mismatch(queue))
		return false;
	if (packet->kind == TW_PACKET_TIP)
		return tw_queue_value(queue) == TW_ITEM_TIP && !may_be_deferred(task, packet) &&
		       tw_has_code(queue->view, packet->ip);
	if (packet->kind != TW_PACKET_RESUME)
		return false;
	queue->view =
		view_at(task, &queue->times->stored.items[packet - queue->scan->packets.items]);
	queue->bits = packet->bits;
	return after_cut || task->gap == TW_GAP_NONE || task->gap == TW_GAP_OVERFLOW ||
	       tw_has_code(queue->view, packet->ip);
}

static void open_gap(struct segment_task *task, enum tw_gap cause)
{
	task->gap = cause;
	tw_queue_emit_gap(&task->queue, cause);
}

// Skips items while the IP is unknown or outside user code. Returns whether user code runs again.
static bool resync(struct segment_task *task)
{
	struct tw_packet_queue *queue = &task->queue;
	for (bool after_cut = false;;) {
		unsigned kind = tw_queue_packet(queue)->kind;
		if (can_resync(task, after_cut)) {
			tw_queue_resume(queue);
			return true;
		}
		if (after_cut && task->gap != TW_GAP_NONE)
			open_gap(task, task->gap);
		after_cut = kind == TW_PACKET_CUT;
		if (kind == TW_PACKET_PSB || kind == TW_PACKET_END)
			return false;
		if (after_cut)
			tw_queue_cut(queue);
		else if (kind == TW_PACKET_PATCH)
			tw_queue_patch(queue);
		else
			tw_queue_pop(queue);
		enum tw_gap cause = kind == TW_PACKET_BAD ? TW_GAP_BAD_TRACE : TW_GAP_OVERFLOW;
		if ((kind == TW_PACKET_OVERFLOW || kind == TW_PACKET_BAD) && task->gap != cause &&
		    (task->gap != TW_GAP_BAD_TRACE || survives_mismatch(queue)))
			open_gap(task, cause);
		if (kind == TW_PACKET_BAD)
			return false;
	}
}

// Handles the packet at which an engine returned TW_HALT_PACKET.
static void stop_at_packet(struct segment_task *task)
{
	struct tw_packet_queue *queue = &task->queue;
	unsigned kind = tw_queue_packet(queue)->kind;
	task->gap = TW_GAP_NONE;
	if (!queue->running)
		return;
	if (kind == TW_PACKET_OVERFLOW || kind == TW_PACKET_BAD) {
		// Before the packet is popped: the gap starts at the time of the one before it.
		open_gap(task, kind == TW_PACKET_BAD ? TW_GAP_BAD_TRACE : TW_GAP_OVERFLOW);
		return;
	}
	if (kind == TW_PACKET_PSB)
		tw_queue_pop(queue);
	tw_queue_emit(queue, task->chunk->switched_out ? TW_BRANCH_INTERRUPT : TW_BRANCH_END,
		      queue->ip, 0, 0, 0);
	queue->running = false;
}

// Decodes the whole queue. False if the fast engine must leave the segment to libipt.
static bool follow(struct segment_task *task, bool fast)
{
	struct tw_packet_queue *queue = &task->queue;
	struct tw_worker *worker = task->worker;
	while (queue->item < queue->scan->items.len && !queue->buffer->failed && resync(task)) {
		enum tw_halt halt = TW_HALT_PACKET;
		if (tw_queue_proceed(queue))
			halt = fast ? tw_fast_run(worker->fast, task->job->blocks, queue)
				    : tw_libipt_run(&worker->encoder,
						    &task->job->recording->setup.pt,
						    task->segment.bytes, queue);
		if (halt == TW_HALT_MISMATCH && fast)
			return false;
		if (halt == TW_HALT_PACKET)
			stop_at_packet(task);
		else if (halt == TW_HALT_NO_CODE)
			open_gap(task, why_no_code(queue->view, queue->ip));
		else if (halt == TW_HALT_TIP_LOST)
			open_gap(task, TW_GAP_OVERFLOW);
		else if (halt == TW_HALT_FILTERED)
			open_gap(task, TW_GAP_FILTERED);
		else if (halt == TW_HALT_NO_CALLER && task->gap != TW_GAP_NONE)
			open_gap(task, task->gap); // the call was in that gap
		else
			open_gap(task, TW_GAP_BAD_TRACE);
	}
	while (queue->item < queue->scan->items.len)
		tw_queue_pop(queue);
	return true;
}

static bool bound_times(const struct segment_task *task)
{
	return tw_clock_bound(task->job->clock, &task->worker->scan, task->track->start,
			      task->segment.tsc, &task->worker->times);
}

// Each resume looks up the code anew. This marks the changes that come between two of them.
static bool mark_patches(struct segment_task *task)
{
	enum { MAX_MARKS = 512 }; // each takes a pass; a real patch fills some 60 bytes of trace
	const struct tw_recording *recording = task->job->recording;
	struct tw_worker *worker = task->worker;
	struct tw_scan *scan = &worker->scan;
	uint64_t until = 0;
	size_t marks = 0;
	tw_times_store_all(&worker->times);
	for (uint32_t i = 0; i < scan->packets.len && until != UINT64_MAX && marks < MAX_MARKS;
	     i++) {
		// `times` does not have the marks yet.
		uint64_t at = tw_sideband_time(recording, task->job->clock,
					       &worker->times.stored.items[i - marks]);
		bool resumes = scan->packets.items[i].kind == TW_PACKET_RESUME;
		if (at < until || !(resumes || tw_scan_can_break(scan, i)))
			continue;
		tw_space_view(recording->kernel, at, &until);
		if (!resumes && !tw_scan_add_patch(scan, i++))
			return false;
		marks += !resumes;
	}
	return !marks || bound_times(task);
}

static bool scan_segment(struct segment_task *task)
{
	struct tw_worker *worker = task->worker;
	const struct tw_pt_segment *segment = &task->segment;
	const struct tw_chunk *chunk = task->chunk;
	if (!tw_scan_segment(segment, &task->job->recording->setup.pt, &worker->scan))
		return false;
	if (segment->too_long)
		tw_vec_last(&worker->scan.packets)->kind = TW_PACKET_BAD;
	if (chunk->keep_until < segment->offset + segment->len)
		tw_scan_truncate(&worker->scan, chunk->keep_until - segment->offset);
	if (chunk->keep_from > segment->offset)
		tw_scan_cut(&worker->scan, chunk->keep_from - segment->offset);
	return bound_times(task) && (!worker->scan.has_kernel || mark_patches(task)) &&
	       tw_vec_reserve(&worker->counts, worker->scan.items.len);
}

static bool begin_segment(struct segment_task *task, struct tw_branch_buffer *buffer)
{
	struct tw_worker *worker = task->worker;
	if (!scan_segment(task))
		return false;
	task->gap = TW_GAP_NONE;
	task->tips.end = 0;
	task->queue = (struct tw_packet_queue){
		.scan = &worker->scan,
		.times = &worker->times,
		.compresses_returns = !task->job->recording->setup.pt.noretcomp,
		.counts = worker->counts.items,
		.detail = task->job->detail,
		.buffer = buffer,
		.view_at = view_at,
		.context = task,
		.bits = 64,
		.view = view_at(task, worker->times.stored.items),
		.direct_budget = DIRECT_BUDGET + DIRECT_BUDGET_PER_ITEM * worker->scan.items.len,
		.first_branch = buffer->branches.len,
		.first_run = buffer->runs.len,
	};
	worker->encoder.offsets.len = 0;
	struct tw_branch_run run = {
		.first = buffer->branches.len,
		.view = task->queue.view,
		.cycles_per_ns = tw_clock_cycles_per_ns(task->job->clock, &worker->scan),
		.opens_segment = true,
		.from_psb = worker->scan.from_psb,
	};
	return tw_vec_push(&buffer->runs, run);
}

static void add_kernel_time(const struct segment_task *task, struct tw_segment_ends *chunk)
{
	// Under an address filter, user code runs with tracing off too.
	if (task->job->recording->setup.pt.filtered)
		return;
	struct tw_segment_ends ends = tw_segment_ends(task->queue.scan);
	tw_kernel_time_append(chunk->has_flow ? &chunk->tail : &chunk->lead, &ends.lead);
	// On a CPU's stream, another thread may have written the rest of the segment.
	if (ends.has_flow)
		chunk->tail = task->chunk->index->stream->tid < 0 ? (struct tw_kernel_time){ 0 }
								  : ends.tail;
	chunk->has_flow |= ends.has_flow;
	chunk->bytes += ends.bytes;
}

static void finish_segment(struct segment_task *task)
{
	const struct tw_packet_queue *queue = &task->queue;
	struct tw_branch_buffer *buffer = queue->buffer;
	struct tw_totals *totals = &buffer->totals;
	struct tw_packet_times *times = queue->times;
	totals->instructions += queue->instructions - queue->cut_instructions;
	totals->branches += queue->branches;
	totals->calls += queue->calls;
	totals->returns += queue->returns;
	add_kernel_time(task, &buffer->ends);
	tw_estimate_packets(times, queue->counts);
	if (buffer->branches.len > queue->first_branch)
		tw_estimate_branches(times, queue->counts, queue->cut_instructions,
				     buffer->branches.items + queue->first_branch,
				     buffer->branches.len - queue->first_branch, totals);
	// The time of the last real packet, which gives a final gap its length.
	size_t count = queue->scan->packets.len;
	if (count > 1)
		totals->last = TW_MAX(totals->last, times->stored.items[count - 2].time);
}

static bool decode_segment(struct segment_task *task, struct tw_branch_buffer *buffer)
{
	if (!begin_segment(task, buffer))
		return false;
	if (!follow(task, task->job->blocks)) {
		// The fast engine may have reordered items, so the segment is parsed again.
		buffer->branches.len = task->queue.first_branch;
		buffer->runs.len = task->queue.first_run;
		buffer->totals.handed_over += task->segment.len;
		if (!begin_segment(task, buffer))
			return false;
		follow(task, false);
	}
	if (!buffer->failed)
		finish_segment(task);
	return !buffer->failed;
}

void tw_worker_decode(struct tw_worker *worker, const struct tw_job *job,
		      const struct tw_track *track, const struct tw_chunk *chunk,
		      struct tw_branch_buffer *buffer)
{
	buffer->branches.len = buffer->runs.len = 0;
	buffer->totals = (struct tw_totals){ 0 };
	buffer->ends = (struct tw_segment_ends){ 0 };
	buffer->failed = job->blocks && !worker->fast && !(worker->fast = tw_fast_create());

	struct segment_task task = { .worker = worker, .job = job, .track = track, .chunk = chunk };
	tw_segments_begin(&worker->reader, chunk);
	while (!buffer->failed && tw_segments_next(&worker->reader, &task.segment))
		if (task.segment.offset + task.segment.len > chunk->keep_from)
			buffer->failed = !decode_segment(&task, buffer);
	buffer->failed |= worker->reader.failed;
}
