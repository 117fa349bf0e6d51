#include "decoder/pt/engines/queue.h"

// Real trace gives a few branches a byte. Past this, it is treated as damaged.
#define MOST_BRANCHES_IN_CHUNK (8u << 20)

bool tw_stays_in_symbol(const struct tw_view *view, uint64_t from, uint64_t to)
{
	struct tw_location here = tw_view_locate(view, from);
	if (!here.image || to < here.mapping->start || to >= here.mapping->end)
		return false;
	return tw_image_symbol_at(here.image, here.address) ==
	       tw_image_symbol_at(here.image, here.address + (to - from));
}

static bool reserve(struct tw_branch_buffer *buffer)
{
	buffer->failed |= !tw_vec_reserve(&buffer->branches, buffer->branches.len + 1024);
	return !buffer->failed;
}

bool tw_trail_grow(struct tw_trail *trail)
{
	return trail->buffer->branches.len < MOST_BRANCHES_IN_CHUNK && reserve(trail->buffer);
}

static bool is_wanted(const struct tw_trail *trail, const struct tw_branch *branch)
{
	if (trail->detail == TW_DETAIL_BRANCHES || branch->kind >= TW_BRANCH_SYSCALL)
		return true;
	if (trail->detail == TW_DETAIL_TOTALS)
		return false;
	return branch->kind <= TW_BRANCH_RETURN || branch->flags & TW_BRANCH_INDIRECT ||
	       !tw_stays_in_symbol(trail->view, branch->from, branch->to);
}

void tw_trail_add(struct tw_trail *trail, enum tw_branch_kind kind, uint64_t from, uint64_t to,
		  unsigned len, unsigned flags)
{
	trail->branches += kind <= TW_BRANCH_SYSCALL;
	trail->calls += kind == TW_BRANCH_CALL;
	trail->returns += kind == TW_BRANCH_RETURN;

	uint32_t item = trail->scan->items.items[trail->item ? trail->item - 1 : 0];
	struct tw_branch branch = tw_untimed_branch(TW_ITEM_PACKET(item), trail->instructions);
	branch.from = from;
	branch.to = to;
	branch.kind = kind;
	branch.len = len;
	branch.flags = flags;
	struct tw_branch_buffer *buffer = trail->buffer;
	if (is_wanted(trail, &branch) && reserve(buffer))
		buffer->branches.items[buffer->branches.len++] = branch;
}

void tw_trail_add_gap(struct tw_trail *trail, enum tw_gap cause)
{
	tw_trail_add(trail, TW_BRANCH_GAP, trail->running ? trail->ip : 0, 0, 0, 0);
	if (!trail->buffer->failed)
		tw_vec_last(&trail->buffer->branches)->gap = cause;
	trail->running = false;
}

static void use_view(struct tw_trail *trail, const struct tw_view *view)
{
	struct tw_branch_buffer *buffer = trail->buffer;
	struct tw_branch_run *run = tw_vec_last(&buffer->runs);
	trail->view = view;
	if (run->first == buffer->branches.len) {
		run->view = view;
	} else if (run->view != view) {
		struct tw_branch_run next = { .first = buffer->branches.len,
					      .view = view,
					      .cycles_per_ns = run->cycles_per_ns };
		buffer->failed |= !tw_vec_push(&buffer->runs, next);
	}
}

void tw_trail_resume(struct tw_trail *trail)
{
	const struct tw_packet *packet = tw_trail_packet(trail);
	if (packet->kind == TW_PACKET_RESUME) {
		trail->bits = packet->bits;
		trail->view = trail->view_at(trail->context,
					     &trail->times[packet - trail->scan->packets.items]);
	}
	use_view(trail, trail->view);
	trail->ip = packet->ip;
	trail->running = true;
	tw_trail_take(trail);
	tw_trail_add(trail, TW_BRANCH_RESUME, 0, trail->ip, 0, 0);
}

void tw_trail_cut(struct tw_trail *trail)
{
	trail->buffer->branches.len = trail->first_branch;
	trail->buffer->runs.len = trail->first_run + 1;
	use_view(trail, trail->view);
	trail->cut_instructions = trail->instructions;
	trail->branches = trail->calls = trail->returns = 0;
	tw_trail_take(trail);
	if (trail->running)
		tw_trail_add(trail, TW_BRANCH_RESUME, 0, trail->ip, 0, 0);
}

void tw_trail_reach(struct tw_trail *trail)
{
	static const enum tw_branch_kind kinds[] = {
		[TW_PACKET_INTERRUPT] = TW_BRANCH_INTERRUPT,
		[TW_PACKET_TX_BEGIN] = TW_BRANCH_TX_BEGIN,
		[TW_PACKET_TX_COMMIT] = TW_BRANCH_TX_COMMIT,
		[TW_PACKET_TX_ABORT] = TW_BRANCH_TX_ABORT,
	};
	enum tw_branch_kind kind = kinds[tw_trail_packet(trail)->kind];
	tw_trail_take(trail);
	tw_trail_add(trail, kind, trail->ip, 0, 0, 0);
	trail->running = kind != TW_BRANCH_INTERRUPT;
}

void tw_trail_leave(struct tw_trail *trail, unsigned len)
{
	tw_trail_take(trail);
	tw_trail_add(trail, TW_BRANCH_SYSCALL, trail->ip, 0, len, 0);
	trail->running = false;
}

bool tw_trail_proceed(struct tw_trail *trail)
{
	for (;;) {
		const struct tw_packet *packet = tw_trail_packet(trail);
		if (packet->kind == TW_PACKET_CUT)
			tw_trail_cut(trail);
		else if (packet->kind == TW_PACKET_RESUME && !trail->running)
			tw_trail_resume(trail);
		else if (packet->kind == TW_PACKET_PSB)
			return trail->running && packet->ip != trail->ip;
		else
			return trail->running && packet->kind < TW_PACKET_PSB;
	}
}
