/* pmu.h: what the kernel's intel_pt PMU can do, and the best configuration of it.
 *
 * Every bit position and limit comes from sysfs. */
#pragma once

#include "base/error.h"
#include "collector/session/options.h"
#include "recording/format/metadata.h"

// Where a setting lies in perf_event_attr.config; 0 if the kernel does not know it.
struct tw_pt_format {
	uint64_t pt, branch, tsc, mtc, mtc_period, cyc, noretcomp, psb_period;
};

struct tw_pt_pmu {
	uint32_t type;
	struct tw_pt_format format;
	bool has_cyc, has_single_range;
	uint32_t mtc_periods, psb_periods; // a bit for each value allowed
	struct tw_pt_setup cpu;            // only its identity and its clock ratios
};

bool tw_pt_pmu_read(struct tw_pt_pmu *out, struct tw_error *err);

struct tw_pt_setup tw_pt_choose(const struct tw_pt_pmu *pmu, enum tw_timing timing,
				uint64_t ring_bytes);
uint64_t tw_pt_config(const struct tw_pt_pmu *pmu, const struct tw_pt_setup *setup);

// A sentence on why this CPU's times are less than cycle-accurate; null if they are not.
const char *tw_pt_timing_limitation(const struct tw_pt_pmu *pmu);
