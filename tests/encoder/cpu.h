/* cpu.h: a simulated CPU that turns branches into PT packets, and records when each retired.
 *
 * Its core clock, TSC and crystal are out of phase, as real ones are. It shares no code with the
 * decoder. A branch retires at the start of a core cycle. */
#pragma once

#include "tests/encoder/profile.h"

// A 3 GHz Skylake with CYC and MTC, return compression and no noise.
struct tw_sim_options tw_sim_defaults(void);

// The first PSB comes `start_ns` after `first_tsc`.
void tw_sim_start(struct tw_sim *sim, const struct tw_sim_options *options, double start_ns);
void tw_sim_free(struct tw_sim *sim);

// Runs a branch's instructions and then the branch. A TW_BRANCH_GAP becomes an overflow, and a
// TW_BRANCH_END a PSB. A system call or an interrupt with a target is traced into the kernel.
void tw_sim_play(struct tw_sim *sim, const struct tw_branch *branch);
// The next branch retires this much later.
void tw_sim_stall(struct tw_sim *sim, double ns);
// Interrupts user code, if it runs. Returns where it will have to resume, or 0.
uint64_t tw_sim_preempt(struct tw_sim *sim);
void tw_sim_resume(struct tw_sim *sim, uint64_t ip);
// Spend time outside user code. During a sleep, tracing is off.
void tw_sim_kernel(struct tw_sim *sim, double ns);
void tw_sim_sleep(struct tw_sim *sim, double ns);
// Loses the packets of the next `branches`.
void tw_sim_overflow(struct tw_sim *sim, uint64_t branches);
// Enters the kernel, which stops the trace.
void tw_sim_finish(struct tw_sim *sim);
