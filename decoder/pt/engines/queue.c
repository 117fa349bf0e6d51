#include "decoder/pt/engines/queue.h"

#include "decoder/pt/engines/blocks.h"
#include "decoder/pt/packets/deferral.h"
#include "image/instruction.h"

// Real trace gives a few branches a byte. Past this, it is treated as damaged.
#define MAX_CHUNK_BRANCHES (8u << 20)

static bool reserve(struct tw_branch_buffer *buffer)
{
	buffer->failed |= !tw_vec_reserve(&buffer->branches, buffer->branches.len + 1024);
	return !buffer->failed;
}

bool tw_queue_is_full(const struct tw_packet_queue *queue)
{
	return queue->buffer->branches.len >= MAX_CHUNK_BRANCHES;
}

bool tw_queue_reserve(struct tw_packet_queue *queue)
{
	return !tw_queue_is_full(queue) && reserve(queue->buffer);
}

static bool is_wanted(const struct tw_packet_queue *queue, const struct tw_branch *branch)
{
	if (queue->detail == TW_DETAIL_BRANCHES || branch->kind >= TW_BRANCH_SYSCALL)
		return true;
	if (queue->detail == TW_DETAIL_TOTALS)
		return false;
	return branch->kind <= TW_BRANCH_RETURN || branch->flags & TW_BRANCH_INDIRECT ||
	       !tw_stays_in_symbol(queue->view, branch->from, branch->to);
}

void tw_queue_emit(struct tw_packet_queue *queue, enum tw_branch_kind kind, uint64_t from,
		   uint64_t to, unsigned len, unsigned flags)
{
	queue->branches += kind <= TW_BRANCH_SYSCALL;
	queue->calls += kind == TW_BRANCH_CALL;
	queue->returns += kind == TW_BRANCH_RETURN;

	uint32_t item = queue->scan->items.items[queue->item ? queue->item - 1 : 0];
	struct tw_branch branch = { from,
				    to,
				    .time = TW_ITEM_PACKET(item),
				    .instructions = queue->instructions,
				    .kind = kind,
				    .flags = flags,
				    .len = len };
	struct tw_branch_buffer *buffer = queue->buffer;
	if (is_wanted(queue, &branch) && reserve(buffer))
		buffer->branches.items[buffer->branches.len++] = branch;
}

void tw_queue_emit_gap(struct tw_packet_queue *queue, enum tw_gap cause)
{
	tw_queue_emit(queue, TW_BRANCH_GAP, queue->running ? queue->ip : 0, 0, 0, 0);
	if (!queue->buffer->failed)
		tw_vec_last(&queue->buffer->branches)->gap = cause;
	queue->running = false;
}

bool tw_queue_find_tip(struct tw_packet_queue *queue)
{
	const struct tw_packet *packets = queue->scan->packets.items,
			       *bits = tw_queue_packet(queue);
	if (tw_queue_value(queue) == TW_ITEM_TIP)
		return true;
	if (!tw_scan_undefer(queue->scan, queue->item))
		return false;
	// A timing packet that overtook the TIPs is no lower bound of their branches.
	const struct tw_packet *tip = tw_queue_packet(queue);
	if (!(tip[-1].flags & TW_PACKET_FLUSHED))
		return true;
	tw_times_store_all(queue->times);
	struct tw_packet_time *times = queue->times->stored.items;
	const struct tw_packet_time *floor = &times[bits - packets];
	uint32_t first = tip - packets, end = tw_scan_tip_run(queue->scan, first).end;
	for (struct tw_packet_time *time = times + first; time < times + end; time++)
		*time = (struct tw_packet_time){ floor->time, floor->min, time->max, false };
	return true;
}

bool tw_queue_tip_was_lost(const struct tw_packet_queue *queue)
{
	const struct tw_scan *scan = queue->scan;
	uint32_t after = scan->items.items[tw_scan_tnt_end(scan, queue->item)];
	return scan->packets.items[TW_ITEM_PACKET(after)].kind == TW_PACKET_OVERFLOW;
}

// Starts a new run of branches if the mappings have changed.
static void use_view(struct tw_packet_queue *queue, const struct tw_view *view)
{
	struct tw_branch_buffer *buffer = queue->buffer;
	struct tw_branch_run *run = tw_vec_last(&buffer->runs);
	queue->view = view;
	if (run->first == buffer->branches.len) {
		run->view = view;
	} else if (run->view != view) {
		struct tw_branch_run next = { .first = buffer->branches.len,
					      .view = view,
					      .cycles_per_ns = run->cycles_per_ns };
		buffer->failed |= !tw_vec_push(&buffer->runs, next);
	}
}

static const struct tw_view *view_of(const struct tw_packet_queue *queue,
				     const struct tw_packet *packet)
{
	return queue->view_at(queue->context,
			      &queue->times->stored.items[packet - queue->scan->packets.items]);
}

void tw_queue_resume(struct tw_packet_queue *queue)
{
	const struct tw_packet *packet = tw_queue_packet(queue);
	if (packet->kind == TW_PACKET_RESUME) {
		queue->bits = packet->bits;
		queue->view = view_of(queue, packet);
	}
	use_view(queue, queue->view);
	queue->ip = packet->ip;
	queue->running = true;
	tw_queue_pop(queue);
	tw_queue_emit(queue, TW_BRANCH_RESUME, 0, queue->ip, 0, 0);
}

void tw_queue_cut(struct tw_packet_queue *queue)
{
	queue->buffer->branches.len = queue->first_branch;
	queue->buffer->runs.len = queue->first_run + 1;
	// In the kernel, the flow may go straight on into another process.
	bool in_kernel = queue->running && tw_is_kernel_address(queue->ip);
	use_view(queue, in_kernel ? view_of(queue, tw_queue_packet(queue) + 1) : queue->view);
	queue->cut_instructions = queue->instructions;
	queue->branches = queue->calls = queue->returns = 0;
	tw_queue_pop(queue);
	if (queue->running)
		tw_queue_emit(queue, TW_BRANCH_RESUME, 0, queue->ip, 0, 0);
}

void tw_queue_patch(struct tw_packet_queue *queue)
{
	use_view(queue, view_of(queue, tw_queue_packet(queue) + 1));
	tw_queue_pop(queue);
}

static unsigned flags_of(const struct tw_packet *packet)
{
	return packet->flags & TW_PACKET_FOLLOWED ? TW_BRANCH_FOLLOWED : 0;
}

void tw_queue_event(struct tw_packet_queue *queue)
{
	static const enum tw_branch_kind kinds[] = {
		[TW_PACKET_INTERRUPT] = TW_BRANCH_INTERRUPT,
		[TW_PACKET_TX_BEGIN] = TW_BRANCH_TX_BEGIN,
		[TW_PACKET_TX_COMMIT] = TW_BRANCH_TX_COMMIT,
		[TW_PACKET_TX_ABORT] = TW_BRANCH_TX_ABORT,
	};
	const struct tw_packet *packet = tw_queue_packet(queue);
	enum tw_branch_kind kind = kinds[packet->kind];
	tw_queue_pop(queue);
	tw_queue_emit(queue, kind, queue->ip, 0, 0, flags_of(packet));
	queue->running = kind != TW_BRANCH_INTERRUPT;
}

static bool returns_from_kernel(const struct tw_packet_queue *queue)
{
	size_t len;
	const uint8_t *code =
		tw_is_kernel_address(queue->ip) ? tw_code_at(queue->view, queue->ip, &len) : NULL;
	struct tw_instruction instruction;
	return code && tw_instruction_decode(code, len, 0, 64, &instruction) && instruction.returns;
}

void tw_queue_leave(struct tw_packet_queue *queue, unsigned len)
{
	const struct tw_packet *packet = tw_queue_packet(queue);
	queue->running = packet->kind == TW_PACKET_TIP;
	unsigned flags = (queue->running ? TW_BRANCH_FOLLOWED : flags_of(packet)) |
			 (returns_from_kernel(queue) ? TW_BRANCH_FAR_RETURN : 0);
	tw_queue_pop(queue);
	tw_queue_emit(queue, TW_BRANCH_SYSCALL, queue->ip, 0, len, flags);
	if (queue->running) {
		queue->ip = packet->ip;
		tw_queue_emit(queue, TW_BRANCH_RESUME, 0, queue->ip, 0, 0);
	}
}

bool tw_queue_proceed(struct tw_packet_queue *queue)
{
	for (;;) {
		const struct tw_packet *packet = tw_queue_packet(queue);
		if (packet->kind == TW_PACKET_CUT)
			tw_queue_cut(queue);
		else if (packet->kind == TW_PACKET_PATCH)
			tw_queue_patch(queue);
		else if (packet->kind == TW_PACKET_RESUME && !queue->running)
			tw_queue_resume(queue);
		else if (packet->kind == TW_PACKET_PSB)
			return queue->running && packet->ip != queue->ip;
		else
			return queue->running && packet->kind < TW_PACKET_PSB;
	}
}
