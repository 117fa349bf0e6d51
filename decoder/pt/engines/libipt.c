#include "decoder/pt/engines/libipt.h"

#include "decoder/pt/engines/blocks.h"
#include "image/instruction.h"

#include <intel-pt.h>
#include <string.h>

struct libipt_run {
	struct tw_packet_queue *queue;
	struct pt_insn_decoder *decoder;
	struct pt_insn last; // the instruction that ran last
	bool pending;        // `last` is not counted yet, because its target is not known
	enum tw_halt halt;
	bool restart; // at the queue's IP, instead of halting
	// The CPU's stack for return compression, as a ring. libipt's own has the same top
	// `shared`.
	uint64_t returns[TW_RETURN_STACK];
	unsigned top, depth, shared;
};

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip,
		     void *context)
{
	(void)asid;
	const struct tw_packet_queue *queue = context;
	size_t len;
	const uint8_t *code = tw_code_at(queue->view, ip, &len);
	if (!code)
		return -pte_nomap;
	len = TW_MIN(len, size);
	memcpy(buffer, code, len);
	return (int)len;
}

static bool halt(struct libipt_run *run, enum tw_halt why)
{
	run->halt = why;
	return false;
}

static bool proceed(struct libipt_run *run)
{
	return tw_queue_proceed(run->queue) || halt(run, TW_HALT_PACKET);
}

static bool is_far(const struct pt_insn *insn)
{
	return insn->iclass == ptic_far_call || insn->iclass == ptic_far_return ||
	       insn->iclass == ptic_far_jump;
}

// libipt's classes do not tell direct branches from indirect ones.
static bool decode_direct(const struct pt_insn *insn, uint64_t *target)
{
	unsigned bits = insn->mode == ptem_64bit ? 64 : insn->mode == ptem_32bit ? 32 : 16;
	struct tw_instruction instruction;
	if (!tw_instruction_decode(insn->raw, insn->size, insn->ip, bits, &instruction))
		return false;
	*target = instruction.target;
	return instruction.kind == TW_INSN_CALL || instruction.kind == TW_INSN_JUMP;
}

static void push_return(struct libipt_run *run, uint64_t address)
{
	run->returns[run->top++ % TW_RETURN_STACK] = address;
	run->depth = TW_MIN(run->depth + 1, TW_RETURN_STACK);
	run->shared = TW_MIN(run->shared + 1, TW_RETURN_STACK);
}

static void pop_return(struct libipt_run *run, bool compressed)
{
	run->top--;
	run->depth -= run->depth > 0;
	run->shared = compressed && run->shared ? run->shared - 1 : 0;
}

static void add_branch(struct libipt_run *run, uint64_t to, bool taken, bool direct)
{
	enum pt_insn_class class = run->last.iclass;
	enum tw_branch_kind kind = class == ptic_call     ? TW_BRANCH_CALL
				   : class == ptic_return ? TW_BRANCH_RETURN
							  : TW_BRANCH_JUMP;
	if (class == ptic_cond_jump)
		kind = taken ? TW_BRANCH_TAKEN : TW_BRANCH_NOT_TAKEN;
	bool indirect = !direct && class != ptic_return && class != ptic_cond_jump;
	uint64_t next = run->last.ip + run->last.size;
	if (class == ptic_call && (indirect || to != next))
		push_return(run, next);
	else if (class == ptic_return)
		pop_return(run, taken);
	tw_queue_emit(run->queue, kind, run->last.ip, to, run->last.size,
		      indirect ? TW_BRANCH_INDIRECT : 0);
}

// Whether the last instruction can have produced the next item.
static bool fits_item(struct libipt_run *run)
{
	struct tw_packet_queue *queue = run->queue;
	if (run->last.iclass == ptic_cond_jump)
		return tw_queue_value(queue) <= TW_ITEM_TAKEN;
	if (run->last.iclass == ptic_return && queue->compresses_returns)
		return tw_queue_value(queue) != TW_ITEM_EVENT;
	return tw_queue_find_tip(queue);
}

// Counts the last instruction, now that libipt has said where it led. Like the event handlers
// below, it returns false to halt.
static bool arrive(struct libipt_run *run, uint64_t to)
{
	struct tw_packet_queue *queue = run->queue;
	if (!run->pending)
		return proceed(run);
	run->pending = false;
	if (run->last.iclass != ptic_other && run->last.iclass != ptic_ptwrite) {
		uint64_t target;
		bool direct = (run->last.iclass == ptic_call || run->last.iclass == ptic_jump) &&
			      decode_direct(&run->last, &target);
		if (!tw_queue_reserve(queue) ||
		    (direct ? --queue->direct_budget < 0 : !fits_item(run)))
			return halt(run, TW_HALT_MISMATCH);
		bool taken = tw_queue_value(queue) == TW_ITEM_TAKEN;
		queue->instructions++;
		if (is_far(&run->last) && tw_is_kernel_address(run->last.ip)) {
			tw_queue_leave(queue, run->last.size);
			return proceed(run);
		}
		if (!direct)
			tw_queue_pop(queue);
		add_branch(run, to, taken, direct);
	} else {
		queue->instructions++;
	}
	queue->ip = to;
	return proceed(run);
}

// Handles an event that libipt has bound to an IP.
static bool reach(struct libipt_run *run, uint64_t ip, bool is_transaction)
{
	struct tw_packet_queue *queue = run->queue;
	if (!arrive(run, ip))
		return false;
	unsigned kind = tw_queue_packet(queue)->kind;
	bool fits = is_transaction ? kind >= TW_PACKET_TX_BEGIN && kind <= TW_PACKET_TX_ABORT
				   : kind == TW_PACKET_INTERRUPT;
	if (!fits || tw_queue_packet(queue)->ip != queue->ip)
		return halt(run, TW_HALT_MISMATCH);
	tw_queue_event(queue);
	return proceed(run);
}

// The last instruction turned tracing off.
static bool disable(struct libipt_run *run)
{
	struct tw_packet_queue *queue = run->queue;
	const struct tw_packet *packet = tw_queue_packet(queue);
	// Erratum SKD022: the TIP.PGD may come with a FUP.
	bool leaves = packet->kind == TW_PACKET_LEAVE || packet->kind == TW_PACKET_INTERRUPT;
	if (!run->pending || (!leaves && packet->kind != TW_PACKET_FILTERED))
		return halt(run, TW_HALT_MISMATCH);
	run->pending = false;
	queue->instructions++;
	if (leaves || is_far(&run->last)) {
		tw_queue_leave(queue, run->last.size);
		return proceed(run);
	}
	uint64_t target;
	tw_queue_pop(queue);
	add_branch(run, packet->ip, packet->ip != run->last.ip + run->last.size,
		   decode_direct(&run->last, &target));
	queue->ip = packet->ip;
	return halt(run, TW_HALT_FILTERED);
}

static bool handle(struct libipt_run *run, const struct pt_event *event)
{
	if (event->status_update)
		return true;
	switch (event->type) {
	case ptev_disabled:
		return disable(run);
	case ptev_async_disabled:
		return reach(run, event->variant.async_disabled.at, false);
	case ptev_async_branch:
		return reach(run, event->variant.async_branch.from, false);
	case ptev_tsx:
		return event->ip_suppressed || reach(run, event->variant.tsx.ip, true);
	default: // tw_queue_proceed handles ptev_enabled
		return true;
	}
}

static enum tw_halt halt_without_tip(const struct tw_packet_queue *queue)
{
	return tw_queue_tip_was_lost(queue) ? TW_HALT_TIP_LOST : TW_HALT_MISMATCH;
}

static enum tw_halt halt_for(int status, const struct libipt_run *run)
{
	if (status == -pte_nomap && !tw_has_code(run->queue->view, run->queue->ip))
		return TW_HALT_NO_CODE;
	bool needs_tip = run->last.iclass == ptic_call || run->last.iclass == ptic_jump;
	return run->pending && needs_tip ? halt_without_tip(run->queue) : TW_HALT_MISMATCH;
}

// Whether the last instruction is a return that libipt cannot be trusted with.
static bool misleads_libipt(const struct libipt_run *run)
{
	unsigned value = tw_queue_value(run->queue);
	if (run->last.iclass != ptic_return)
		return false;
	return run->queue->compresses_returns ? value == TW_ITEM_TAKEN && !run->shared
					      : value <= TW_ITEM_TAKEN;
}

static enum tw_halt take_return(struct libipt_run *run)
{
	struct tw_packet_queue *queue = run->queue;
	if (queue->compresses_returns && !run->depth)
		return TW_HALT_NO_CALLER;
	if (!queue->compresses_returns && !tw_queue_find_tip(queue))
		return halt_without_tip(queue);
	run->restart = arrive(run, queue->compresses_returns
					   ? run->returns[(run->top - 1) % TW_RETURN_STACK]
					   : tw_queue_packet(queue)->ip);
	return run->halt;
}

static enum tw_halt follow(struct libipt_run *run, int status)
{
	while (status >= 0) {
		if (status & pts_event_pending) {
			struct pt_event event;
			status = pt_insn_event(run->decoder, &event, sizeof(event));
			if (status >= 0 && !handle(run, &event))
				return run->halt;
			continue;
		}
		// The address is filled in even if the instruction fails.
		struct pt_insn insn = { .ip = run->queue->ip };
		status = pt_insn_next(run->decoder, &insn, sizeof(insn));
		const struct tw_view *view = run->queue->view;
		if (!arrive(run, insn.ip))
			return run->halt;
		// The instruction was read from code that has changed since.
		run->restart = run->queue->view != view;
		if (run->restart)
			return run->halt;
		if (insn.ip != run->queue->ip)
			return TW_HALT_MISMATCH;
		run->last = insn;
		run->pending = true;
		if (misleads_libipt(run))
			return take_return(run);
	}
	return halt_for(status, run);
}

// Runs libipt on `config`'s bytes until it halts or must be restarted.
static enum tw_halt run_from(struct libipt_run *run, const struct pt_config *config)
{
	run->restart = false;
	run->shared = 0;
	run->decoder = config->begin ? pt_insn_alloc_decoder(config) : NULL;
	if (!run->decoder) {
		run->queue->buffer->failed = true;
		return TW_HALT_MISMATCH;
	}
	pt_image_set_callback(pt_insn_get_image(run->decoder), read_code, run->queue);
	enum tw_halt why = follow(run, pt_insn_sync_set(run->decoder, 0));
	pt_insn_free_decoder(run->decoder);
	return why;
}

enum tw_halt tw_libipt_run(struct tw_encoder *encoder, const struct tw_pt_setup *setup,
			   const uint8_t *bytes, struct tw_packet_queue *queue)
{
	struct pt_config config;
	pt_config_init(&config);
	config.cpu = (struct pt_cpu){ pcv_intel, setup->family, setup->model, setup->stepping };
	// This fails for a CPU that libipt does not know, which then has no errata.
	if (pt_cpu_errata(&config.errata, &config.cpu) < 0)
		config.errata = (struct pt_errata){ 0 };
	// The parser has already worked around these.
	config.errata.skd007 = config.errata.skd010 = 0;
	config.errata.apl11 = config.errata.apl12 = config.errata.bdm70 = 0;

	// The original bytes serve only from the segment's first resume.
	const struct tw_scan *scan = queue->scan;
	bool original = scan->libipt_compatible && queue->item == 1;
	struct libipt_run run = { .queue = queue };
	for (;; original = false) {
		size_t len = original ? scan->packets.items[scan->packets.len - 2].end : 0;
		config.begin = original ? (uint8_t *)bytes : tw_encode_queue(encoder, queue, &len);
		config.end = config.begin ? config.begin + len : NULL;
		enum tw_halt why = run_from(&run, &config);
		if (!run.restart)
			return why;
	}
}
