#include "tests/encoder/profile.h"

enum { ARROW_LAKE = 0xc6, MEASURED_BYTES = 512 << 10 };

// In MEASURED_BYTES of trace.
static const struct overflow_counts {
	double plain, noretcomp, noretcomp_and_cyc;
} measured[] = {
	[TW_SIM_P_CORE] = { 2, 19, 29 },
	[TW_SIM_E_CORE] = { 653, 752, 1256 },
};

void tw_sim_use_profile(struct tw_sim_options *options, enum tw_sim_core core)
{
	if (core == TW_SIM_IDEAL_CORE)
		return;
	struct tw_pt_setup *pt = &options->setup.pt;
	const struct overflow_counts *counts = &measured[core];
	double overflows = pt->noretcomp ? counts->noretcomp : counts->plain;
	// CYC was measured only with `noretcomp`. It is taken to cost the same factor without.
	if (pt->cyc)
		overflows *= counts->noretcomp_and_cyc / counts->noretcomp;
	options->overflow_bytes = MEASURED_BYTES / overflows;
	pt->model = ARROW_LAKE;
	pt->stepping = 2;
	if (core == TW_SIM_E_CORE)
		options->defer_tips = options->overflow_drops_tips = options->stray_pgd = true;
}
