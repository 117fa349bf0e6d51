#include "tests/encoder/cpu.h"

#include "tests/encoder/emit.h"

#include <math.h>
#include <string.h>

enum { RETURN_STACK = 64, MODE_TSX = 0x20 };

struct tw_sim_options tw_sim_defaults(void)
{
	const uint64_t hz = 3000000000;
	struct tw_pt_setup pt = { .family = 6,
				  .model = 85,
				  .stepping = 4,
				  .tsc = true,
				  .mtc = true,
				  .cyc = true,
				  .mtc_period = 3,
				  .psb_period = 3,
				  .nonturbo_ratio = 30,
				  .tsc_ratio_n = 250,
				  .tsc_ratio_d = 2 };
	return (struct tw_sim_options){
		.seed = 1,
		.setup = { .source = TW_SOURCE_PT, .conv = tw_time_conv_for_hz(hz), .pt = pt },
		.first_tsc = hz,
		.psb_bytes = 16 << 10,
		.cbr = 30,
		.cpi = 1,
		.kernel_ns = 1000,
	};
}

static void schedule_overflow(struct tw_sim *sim)
{
	double mean = sim->options.overflow_bytes;
	sim->next_overflow =
		mean ? sim->bytes.len + (size_t)(-mean * log(1 - tw_sim_random(sim))) : SIZE_MAX;
}

void tw_sim_start(struct tw_sim *sim, const struct tw_sim_options *options, double start_ns)
{
	*sim = (struct tw_sim){ .options = *options, .cbr = options->cbr, .tnt = 1 };
	sim->origin = tw_perf_time(&options->setup.conv, options->first_tsc);
	uint64_t seed = (options->seed + 1) * 0x9e3779b97f4a7c15 >> 16;
	memcpy(sim->random, &seed, sizeof(sim->random));
	tw_emit_stop(sim, start_ns * tw_sim_ticks_per_ns(sim) + tw_sim_random(sim));
	tw_emit_psb(sim);
	schedule_overflow(sim);
}

void tw_sim_free(struct tw_sim *sim)
{
	tw_buffer_free(&sim->bytes);
	tw_buffer_free(&sim->deferred);
	tw_vec_free(&sim->returns);
}

static void record_truth(struct tw_sim *sim, struct tw_branch branch)
{
	const struct tw_time_conv *conv = &sim->options.setup.conv;
	if (!sim->truth)
		return;
	uint64_t fraction = sim->options.first_tsc * conv->mult & ((1ull << conv->shift) - 1);
	branch.time =
		llround((tw_sim_ns(sim) + ldexp((double)fraction, -conv->shift)) * TW_TIME_SCALE);
	branch.instructions += sim->carried;
	sim->carried = 0;
	sim->bytes.failed |= !tw_vec_push(sim->truth, branch);
}

static double cycles_in(const struct tw_sim *sim, double ns)
{
	return ns * tw_sim_ticks_per_ns(sim) / sim->cycle_ticks;
}

static double with_noise(struct tw_sim *sim, double cost)
{
	double noise = sim->options.noise;
	return noise ? cost * (1 + noise * (2 * tw_sim_random(sim) - 1)) : cost;
}

static void spend(struct tw_sim *sim, double cycles)
{
	sim->stall_cycles += cycles;
	uint64_t whole = (uint64_t)sim->stall_cycles;
	sim->stall_cycles -= (double)whole;
	tw_emit_cycles(sim, whole);
}

void tw_sim_stall(struct tw_sim *sim, double ns)
{
	sim->stall_cycles += cycles_in(sim, ns);
}

void tw_sim_kernel(struct tw_sim *sim, double ns)
{
	spend(sim, cycles_in(sim, ns));
}

// A decoder gets as far as the first branch whose TIP is lost, if TNT bits lead it there.
static void drop_deferred_tips(struct tw_sim *sim)
{
	sim->deferred.len = sim->unconfirmed = 0;
	if (sim->truth)
		sim->truth->len = sim->tnt == sim->tnt_at_deferral ? sim->confirmed_at_deferral
								   : sim->truth_at_deferral;
}

void tw_sim_overflow(struct tw_sim *sim, uint64_t branches)
{
	if (!sim->overflow_left) {
		if (sim->deferred.len && sim->options.overflow_drops_tips)
			drop_deferred_tips(sim);
		tw_emit_flush(sim);
		if (sim->truth)
			sim->truth->len -= sim->unconfirmed;
		sim->unconfirmed = 0;
		record_truth(sim,
			     (struct tw_branch){ .kind = TW_BRANCH_GAP, .gap = TW_GAP_OVERFLOW });
	}
	sim->overflow_left = branches;
}

static void end_overflow(struct tw_sim *sim)
{
	sim->overflow_left = 0;
	tw_emit_overflow(sim);
	if (sim->running) {
		tw_emit_ip(sim, TW_EMIT_FUP, sim->ip);
		record_truth(sim, (struct tw_branch){ .kind = TW_BRANCH_RESUME, .to = sim->ip });
	} else if (sim->options.stray_pgd) {
		tw_emit_ip(sim, TW_EMIT_PGD, 0);
	}
}

void tw_sim_sleep(struct tw_sim *sim, double ns)
{
	if (sim->overflow_left)
		end_overflow(sim);
	tw_emit_stop(sim, ns * tw_sim_ticks_per_ns(sim));
}

static void push_return(struct tw_sim *sim, uint64_t address)
{
	if (sim->returns.len == RETURN_STACK)
		memmove(sim->returns.items, sim->returns.items + 1,
			--sim->returns.len * sizeof(address));
	sim->bytes.failed |= !tw_vec_push(&sim->returns, address);
}

static void emit_return(struct tw_sim *sim, uint64_t to)
{
	// Every return pops the stack, whether it can be compressed or not.
	bool predicted = sim->returns.len && sim->returns.items[--sim->returns.len] == to;
	if (sim->options.setup.pt.noretcomp)
		tw_emit_indirect(sim, to);
	else if (predicted)
		tw_emit_bit(sim, true);
	else
		tw_emit_ip(sim, TW_EMIT_TIP, to);
}

// Returns whether the branch produced a packet.
static bool emit_branch(struct tw_sim *sim, const struct tw_branch *branch, bool after_abort)
{
	bool indirect = branch->flags & TW_BRANCH_INDIRECT;
	switch (branch->kind) {
	case TW_BRANCH_CALL:
	case TW_BRANCH_JUMP:
		if (branch->kind == TW_BRANCH_CALL &&
		    (indirect || branch->to != branch->from + branch->len))
			push_return(sim, branch->from + branch->len);
		if (indirect)
			tw_emit_indirect(sim, branch->to);
		return indirect;
	case TW_BRANCH_RETURN:
		emit_return(sim, branch->to);
		break;
	case TW_BRANCH_TAKEN:
	case TW_BRANCH_NOT_TAKEN:
		tw_emit_bit(sim, branch->kind == TW_BRANCH_TAKEN);
		break;
	case TW_BRANCH_INTERRUPT:
		if (!after_abort)
			tw_emit_ip(sim, TW_EMIT_FUP, branch->from);
		__attribute__((fallthrough));
	case TW_BRANCH_SYSCALL:
		tw_emit_ip(sim, branch->to ? TW_EMIT_TIP : TW_EMIT_PGD, branch->to);
		break;
	case TW_BRANCH_RESUME:
		tw_emit_ip(sim, TW_EMIT_PGE, branch->to);
		break;
	default:
		tw_emit_mode(sim, MODE_TSX | (branch->kind == TW_BRANCH_TX_BEGIN) |
					  (branch->kind == TW_BRANCH_TX_ABORT) << 1);
		tw_emit_ip(sim, TW_EMIT_FUP, branch->from);
	}
	return true;
}

static void retire(struct tw_sim *sim, const struct tw_branch *branch)
{
	unsigned kind = branch->kind;
	if (kind == TW_BRANCH_RESUME)
		tw_sim_kernel(sim, with_noise(sim, sim->options.kernel_ns));
	else if (!sim->aborting)
		spend(sim, with_noise(sim, branch->instructions * sim->options.cpi));
	if (!sim->overflow_left && kind != TW_BRANCH_END) {
		sim->unconfirmed =
			emit_branch(sim, branch, sim->aborting) ? 0 : sim->unconfirmed + 1;
		record_truth(sim, *branch);
	} else if (!sim->overflow_left) {
		sim->carried += branch->instructions;
	}
	sim->aborting = kind == TW_BRANCH_TX_ABORT;
	sim->running = branch->to || (kind != TW_BRANCH_SYSCALL && kind != TW_BRANCH_INTERRUPT);
	sim->ip = kind > TW_BRANCH_GAP ? branch->from : branch->to;
}

uint64_t tw_sim_preempt(struct tw_sim *sim)
{
	uint64_t ip = sim->running ? sim->ip : 0;
	if (ip)
		retire(sim, &(struct tw_branch){ .kind = TW_BRANCH_INTERRUPT, .from = ip });
	return ip;
}

void tw_sim_resume(struct tw_sim *sim, uint64_t ip)
{
	if (ip)
		retire(sim, &(struct tw_branch){ .kind = TW_BRANCH_RESUME, .to = ip });
}

static void change_frequency(struct tw_sim *sim)
{
	enum { SLOWEST = 12, FASTEST = 48, STOP_NS = 10000 };
	tw_emit_frequency(sim, SLOWEST + (uint8_t)(tw_sim_random(sim) * (FASTEST - SLOWEST)));
	if (tw_sim_chance(sim, 0.5))
		tw_emit_stop(sim, tw_sim_random(sim) * STOP_NS * tw_sim_ticks_per_ns(sim));
}

static void add_random_events(struct tw_sim *sim)
{
	enum { LONGEST_OVERFLOW = 200 };
	const struct tw_sim_options *options = &sim->options;
	if (tw_sim_chance(sim, options->interrupt_rate))
		tw_sim_resume(sim, tw_sim_preempt(sim));
	if (tw_sim_chance(sim, options->frequency_rate))
		change_frequency(sim);
	bool due = sim->bytes.len >= sim->next_overflow;
	if (due)
		schedule_overflow(sim);
	if (due || tw_sim_chance(sim, options->overflow_rate))
		tw_sim_overflow(sim, 1 + (uint64_t)(tw_sim_random(sim) * LONGEST_OVERFLOW));
}

void tw_sim_play(struct tw_sim *sim, const struct tw_branch *branch)
{
	if (branch->kind == TW_BRANCH_IN_KERNEL)
		return;
	if (branch->kind == TW_BRANCH_GAP) {
		tw_sim_overflow(sim, 1);
		return;
	}
	if (branch->kind == TW_BRANCH_RESUME)
		tw_sim_preempt(sim);
	retire(sim, branch);
	if (sim->aborting)
		return;
	if (sim->overflow_left) {
		if (sim->overflow_left-- == 1)
			end_overflow(sim);
		return;
	}
	if (branch->kind == TW_BRANCH_END ||
	    sim->bytes.len - sim->last_psb >= sim->options.psb_bytes)
		tw_emit_psb(sim);
	add_random_events(sim);
}

void tw_sim_finish(struct tw_sim *sim)
{
	if (sim->overflow_left)
		end_overflow(sim);
	tw_sim_preempt(sim);
	// On a real machine, more MTCs come before the kernel has turned tracing off.
	double mtc_ns = ldexp(1000.0 / 24, sim->options.setup.pt.mtc_period);
	sim->options.mtc_drop_rate = 0;
	tw_sim_kernel(sim, 2 * mtc_ns);
	tw_emit_flush(sim);
}
