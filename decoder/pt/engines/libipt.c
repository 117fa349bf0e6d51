/* libipt.c: follows a trail with libipt's instruction decoder.
 *
 * libipt alone decides where the flow goes. The trail's items are taken in step with it, only so
 * that each branch meets the packet that times it. */
#include "decoder/pt/engines/libipt.h"
#include "image/instruction.h"

#include <intel-pt.h>
#include <string.h>

struct run {
	struct tw_trail *trail;
	struct pt_insn_decoder *decoder;
	struct pt_insn last; // the instruction that ran last
	bool pending;        // it is not counted yet, since its target is not known
	enum tw_halt halt;
};

void tw_reference_begin(struct tw_reference *reference, const struct tw_pt_segment *segment)
{
	reference->segment = segment;
	reference->offsets.len = reference->end = 0;
}

void tw_reference_free(struct tw_reference *reference)
{
	tw_vec_free(&reference->recoded);
	tw_vec_free(&reference->offsets);
}

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip,
		     void *context)
{
	(void)asid;
	const struct tw_trail *trail = context;
	size_t len;
	const uint8_t *code = tw_code_at(trail->view, ip, &len);
	if (!code)
		return -pte_nomap;
	len = TW_MIN(len, size);
	memcpy(buffer, code, len);
	return (int)len;
}

static bool halt(struct run *run, enum tw_halt why)
{
	run->halt = why;
	return false;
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

static void add_branch(struct run *run, uint64_t to, bool taken, bool direct)
{
	enum pt_insn_class class = run->last.iclass;
	enum tw_branch_kind kind = class == ptic_call     ? TW_BRANCH_CALL
				   : class == ptic_return ? TW_BRANCH_RETURN
							  : TW_BRANCH_JUMP;
	unsigned flags = direct || class == ptic_return ? 0 : TW_BRANCH_INDIRECT;
	if (class == ptic_cond_jump) {
		kind = taken ? TW_BRANCH_TAKEN : TW_BRANCH_NOT_TAKEN;
		flags = 0;
	}
	tw_trail_add(run->trail, kind, run->last.ip, to, run->last.size, flags);
}

static bool is_branch(const struct pt_insn *insn)
{
	return insn->iclass != ptic_other && insn->iclass != ptic_ptwrite;
}

// Whether the next item is one that the last instruction can have taken.
static bool fits_item(struct run *run)
{
	struct tw_trail *trail = run->trail;
	if (run->last.iclass == ptic_cond_jump)
		return tw_trail_value(trail) <= TW_ITEM_TAKEN;
	if (run->last.iclass == ptic_return)
		return tw_trail_value(trail) != TW_ITEM_EVENT;
	return tw_trail_value(trail) == TW_ITEM_TIP || tw_scan_undefer(trail->scan, trail->item);
}

// Counts the last instruction, now that libipt has said where it led.
static bool complete(struct run *run, uint64_t to)
{
	struct tw_trail *trail = run->trail;
	if (!run->pending)
		return true;
	run->pending = false;
	if (is_branch(&run->last)) {
		uint64_t target;
		bool direct = (run->last.iclass == ptic_call || run->last.iclass == ptic_jump) &&
			      decode_direct(&run->last, &target);
		if (!tw_trail_grow(trail) ||
		    (direct ? --trail->direct_budget < 0 : !fits_item(run)))
			return halt(run, TW_HALT_MISMATCH);
		bool taken = tw_trail_value(trail) == TW_ITEM_TAKEN;
		trail->instructions++;
		if (!direct)
			tw_trail_take(trail);
		add_branch(run, to, taken, direct);
	} else {
		trail->instructions++;
	}
	trail->ip = to;
	return true;
}

static bool arrive(struct run *run, uint64_t ip)
{
	if (!complete(run, ip))
		return false;
	return tw_trail_proceed(run->trail) || halt(run, TW_HALT_PACKET);
}

// An event that libipt has bound to an address.
static bool reach(struct run *run, uint64_t ip, bool is_transaction)
{
	struct tw_trail *trail = run->trail;
	if (!arrive(run, ip))
		return false;
	unsigned kind = tw_trail_packet(trail)->kind;
	bool fits = is_transaction ? kind >= TW_PACKET_TX_BEGIN && kind <= TW_PACKET_TX_ABORT
				   : kind == TW_PACKET_INTERRUPT;
	if (!fits || tw_trail_packet(trail)->ip != trail->ip)
		return halt(run, TW_HALT_MISMATCH);
	tw_trail_reach(trail);
	return tw_trail_proceed(trail) || halt(run, TW_HALT_PACKET);
}

// The last instruction turned tracing off.
static bool disable(struct run *run)
{
	struct tw_trail *trail = run->trail;
	const struct tw_packet *packet = tw_trail_packet(trail);
	// By erratum SKD022, a FUP may come with it.
	bool leaves = packet->kind == TW_PACKET_LEAVE || packet->kind == TW_PACKET_INTERRUPT;
	if (!run->pending || (!leaves && packet->kind != TW_PACKET_FILTERED))
		return halt(run, TW_HALT_MISMATCH);
	run->pending = false;
	trail->instructions++;
	if (leaves || is_far(&run->last)) {
		tw_trail_leave(trail, run->last.size);
		return tw_trail_proceed(trail) || halt(run, TW_HALT_PACKET);
	}
	uint64_t target;
	tw_trail_take(trail);
	add_branch(run, packet->ip, packet->ip != run->last.ip + run->last.size,
		   decode_direct(&run->last, &target));
	trail->ip = packet->ip;
	return halt(run, TW_HALT_FILTERED);
}

static bool handle(struct run *run, const struct pt_event *event)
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
	default: // the trail resumes by itself
		return true;
	}
}

static enum tw_halt halt_for(int status, const struct tw_trail *trail)
{
	size_t len;
	if (status == -pte_nomap && !tw_code_at(trail->view, trail->ip, &len))
		return TW_HALT_NO_CODE;
	return status == -pte_retstack_empty ? TW_HALT_NO_CALLER : TW_HALT_MISMATCH;
}

static enum tw_halt follow(struct run *run, int status)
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
		struct pt_insn insn = { .ip = run->trail->ip };
		status = pt_insn_next(run->decoder, &insn, sizeof(insn));
		if (!arrive(run, insn.ip))
			return run->halt;
		if (insn.ip != run->trail->ip)
			return TW_HALT_MISMATCH;
		run->last = insn;
		run->pending = true;
	}
	return halt_for(status, run->trail);
}

static bool configure(struct tw_reference *reference, const struct tw_trail *trail,
		      struct pt_config *config)
{
	const struct tw_scan *scan = trail->scan;
	const struct tw_pt_setup *setup = reference->setup;
	pt_config_init(config);
	config->cpu = (struct pt_cpu){ pcv_intel, setup->family, setup->model, setup->stepping };
	// This fails for a CPU that libipt does not know, which then has no errata.
	if (pt_cpu_errata(&config->errata, &config->cpu) < 0)
		config->errata = (struct pt_errata){ 0 };
	// The scan has dealt with those about overflows.
	config->errata.skd007 = config->errata.skd010 = 0;
	config->errata.apl11 = config->errata.apl12 = config->errata.bdm70 = 0;

	size_t len;
	if (scan->plain && trail->item == 1) {
		config->begin = (uint8_t *)reference->segment->bytes;
		len = scan->packets.items[scan->packets.len - 2].end;
	} else if (!(config->begin = tw_reference_recode(reference, trail, &len))) {
		return false;
	}
	config->end = config->begin + len;
	return true;
}

enum tw_halt tw_reference_run(struct tw_reference *reference, struct tw_trail *trail)
{
	struct pt_config config;
	struct run run = { .trail = trail };
	if (!configure(reference, trail, &config) ||
	    !(run.decoder = pt_insn_alloc_decoder(&config))) {
		trail->buffer->failed = true;
		return TW_HALT_MISMATCH;
	}
	pt_image_set_callback(pt_insn_get_image(run.decoder), read_code, trail);
	enum tw_halt why = follow(&run, pt_insn_sync_set(run.decoder, 0));
	pt_insn_free_decoder(run.decoder);
	return why;
}
