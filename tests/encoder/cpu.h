/* cpu.h: a simulated CPU that turns branches into PT packets, and knows when each truly retired.
 *
 * It has a core clock, a TSC and a crystal, which tick apart as real ones do. It shares no code
 * with the decoder. A branch retires at the start of a core cycle. */
#pragma once

#include "base/buffer.h"
#include "decoder/pt/flow.h"

// A rate is the chance of it at each branch.
struct tw_sim_options {
	uint64_t seed;
	struct tw_setup setup; // of which `pt.psb_period` is not heeded
	uint64_t first_tsc;
	uint32_t psb_bytes;
	uint8_t cbr;      // the core runs at this many times 100 MHz
	double slowdown;  // by this fraction less, as with spread-spectrum clocking
	double cpi;       // cycles an instruction
	double noise;     // the cost of each run of instructions varies by up to this fraction
	double kernel_ns; // of a system call or an interrupt
	bool defer_tips, long_tnt;
	bool any_ip_form; // else the shortest
	double padding_rate, interrupt_rate, overflow_rate, frequency_rate;
	double mtc_drop_rate; // at each MTC
};

// A 3 GHz Skylake with CYC and MTC, return compression and no noise.
struct tw_sim_options tw_sim_defaults(void);

// Branches as a decoder can know them. `time` is true, and counts from perf time `origin`.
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
	double owed;       // cycles that the next branch has to wait
	uint64_t next_mtc; // in crystal ticks
	uint8_t cbr;

	bool running; // user code, at `ip`
	uint64_t ip, last_ip;
	uint64_t tnt; // with a stop bit; 1 if it is empty
	struct tw_buffer deferred;
	TW_VEC(uint64_t) returns;
	size_t last_psb;
	bool mode_sent;
	bool aborting;        // a transaction, whose interrupt comes next
	uint64_t losing;      // branches that an overflow will still swallow
	size_t unconfirmed;   // direct branches since the last packet
	uint32_t unwitnessed; // instructions before a PSB, which count with the next branch
};

// The first PSB comes `start_ns` after `first_tsc`.
void tw_sim_start(struct tw_sim *sim, const struct tw_sim_options *options, double start_ns);
void tw_sim_free(struct tw_sim *sim);

// Runs a branch's instructions and then the branch. A gap becomes an overflow, and an end is a
// place for a PSB.
void tw_sim_play(struct tw_sim *sim, const struct tw_branch *branch);
// The next branch retires this much later.
void tw_sim_stall(struct tw_sim *sim, double ns);
// Interrupts user code, if it runs. Returns where it will have to resume, or 0.
uint64_t tw_sim_preempt(struct tw_sim *sim);
void tw_sim_resume(struct tw_sim *sim, uint64_t ip);
// These two are for outside user code. In a sleep, tracing is off.
void tw_sim_kernel(struct tw_sim *sim, double ns);
void tw_sim_sleep(struct tw_sim *sim, double ns);
// Loses the packets of the next `branches`.
void tw_sim_overflow(struct tw_sim *sim, uint64_t branches);
// Enters the kernel, which stops the trace.
void tw_sim_finish(struct tw_sim *sim);

double tw_sim_ns(const struct tw_sim *sim); // since `first_tsc`
uint64_t tw_sim_tsc(const struct tw_sim *sim);
uint64_t tw_sim_perf_time(const struct tw_sim *sim);
double tw_sim_random(struct tw_sim *sim); // from 0 up to 1
