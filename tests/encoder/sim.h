/* sim.h: the simulated CPU's options, its state and the readings of its clocks. */
#pragma once

#include "base/buffer.h"
#include "decoder/branch.h"

#include <math.h>

// A rate is a probability at each branch.
struct tw_sim_options {
	uint64_t seed;
	struct tw_setup setup; // `psb_bytes` overrides its `pt.psb_period`
	uint64_t first_tsc;
	uint32_t psb_bytes;
	uint8_t cbr;      // the core runs at this many times 100 MHz
	double slowdown;  // by this fraction less, as with spread-spectrum clocking
	double cpi;       // cycles an instruction
	double noise;     // the cost of each run of instructions varies by up to this fraction
	double kernel_ns; // of a system call or an interrupt
	bool defer_tips;  // of indirect branches, and under `noretcomp` of returns
	bool overflow_drops_tips; // an overflow loses the deferred TIPs, but not their TNT
	bool stray_pgd;           // erratum APL11: a TIP.PGD follows an OVF that ends in the kernel
	bool long_tnt;
	bool any_ip_form; // else the shortest
	double padding_rate, interrupt_rate, overflow_rate, frequency_rate;
	double mtc_drop_rate;  // at each MTC
	double overflow_bytes; // the mean length of trace between further overflows; 0: none
};

// The ground truth: the branches that a decoder can recover, each with its true `time`, counted
// from perf time `origin`.
typedef TW_VEC(struct tw_branch) tw_truth;

struct tw_sim {
	struct tw_sim_options options;
	struct tw_buffer bytes;
	tw_truth *truth; // of the thread that runs; may be null
	uint64_t origin;
	unsigned short random[3];

	// Times are in TSC ticks since `first_tsc`.
	double epoch, cycle_ticks; // when cycle `epoch_cycle` began, and how long each lasts
	uint64_t epoch_cycle, cycle, cyc_sent;
	double stall_cycles; // cycles that the next branch has to wait
	uint64_t next_mtc;   // in crystal ticks
	uint8_t cbr;

	bool running; // user code, at `ip`
	uint64_t ip, last_ip;
	uint64_t tnt; // with a stop bit; 1 if it is empty
	struct tw_buffer deferred;
	TW_VEC(uint64_t) returns;
	size_t last_psb;
	bool mode_sent;
	bool aborting;          // a transaction has aborted, and its interrupt comes next
	uint64_t overflow_left; // branches that the current overflow has yet to drop
	size_t next_overflow;   // at this length of `bytes`
	// What `truth` is cut to if the deferred TIPs are lost, with TNT bits after the first and
	// without.
	size_t truth_at_deferral, confirmed_at_deferral;
	uint64_t tnt_at_deferral;
	size_t unconfirmed; // direct branches since the last packet; an overflow hides them
	uint32_t carried;   // instructions before a PSB, which count with the next branch
};

static inline double tw_sim_ticks(const struct tw_sim *sim)
{
	return sim->epoch + (double)(sim->cycle - sim->epoch_cycle) * sim->cycle_ticks;
}

static inline double tw_sim_ticks_per_ns(const struct tw_sim *sim)
{
	const struct tw_time_conv *conv = &sim->options.setup.conv;
	return ldexp(1.0 / conv->mult, conv->shift);
}

// Since `first_tsc`.
static inline double tw_sim_ns(const struct tw_sim *sim)
{
	return tw_sim_ticks(sim) / tw_sim_ticks_per_ns(sim);
}

static inline uint64_t tw_sim_tsc(const struct tw_sim *sim)
{
	return sim->options.first_tsc + (uint64_t)tw_sim_ticks(sim);
}

static inline uint64_t tw_sim_perf_time(const struct tw_sim *sim)
{
	return tw_perf_time(&sim->options.setup.conv, tw_sim_tsc(sim));
}

// In [0, 1).
static inline double tw_sim_random(struct tw_sim *sim)
{
	return erand48(sim->random);
}

static inline bool tw_sim_chance(struct tw_sim *sim, double rate)
{
	return rate > 0 && tw_sim_random(sim) < rate;
}
