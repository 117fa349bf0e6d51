#include "collector/sources/pt/pmu.h"

#include "collector/host/diagnose.h"
#include "collector/host/machine.h"

#include <string.h>

// An MTC every 8 crystal ticks, about a third of a microsecond, and a PSB every 16 KiB.
#define WANTED_MTC_PERIOD 3
#define WANTED_PSB_PERIOD 3
#define SMALLEST_PSB_SPACING 2048
// History before a ring's first PSB cannot be decoded.
#define PSBS_PER_RING 16

// Reads "config:N" or "config:N-M".
static uint64_t read_mask(const char *path)
{
	static const char prefix[] = "config:";
	struct tw_setting setting = tw_read_setting(path);
	if (strncmp(setting.text, prefix, strlen(prefix)) != 0)
		return 0;
	char *end;
	unsigned long low = strtoul(setting.text + strlen(prefix), &end, 10);
	unsigned long high = *end == '-' ? strtoul(end + 1, NULL, 10) : low;
	return low <= high && high < 64 ? (UINT64_MAX << low) & (UINT64_MAX >> (63 - high)) : 0;
}

#define FORMAT(name) .name = read_mask(TW_PT_SYSFS "/format/" #name)
// These are hexadecimal without 0x, and older kernels lack some.
#define CAPABILITY(name) tw_setting_number(TW_PT_SYSFS "/caps/" #name, 16, 0)

static struct tw_pt_setup read_cpu(void)
{
	struct tw_processor processor = tw_this_processor();
	struct tw_pt_setup cpu = {
		.family = processor.family,
		.model = processor.model,
		.stepping = processor.stepping,
		.nonturbo_ratio = tw_setting_number(TW_PT_SYSFS "/max_nonturbo_ratio", 10, 0),
	};
	struct tw_setting ratio = tw_read_setting(TW_PT_SYSFS "/tsc_art_ratio");
	char *end;
	cpu.tsc_ratio_n = strtoul(ratio.text, &end, 10);
	cpu.tsc_ratio_d = cpu.tsc_ratio_n && *end == ':' ? strtoul(end + 1, NULL, 10) : 0;
	return cpu;
}

bool tw_pt_pmu_read(struct tw_pt_pmu *out, struct tw_error *err)
{
	long type = tw_setting_number(TW_PT_SYSFS "/type", 10, -1);
	if (type < 0)
		return tw_diagnose_no_pt(err);
	*out = (struct tw_pt_pmu){
		.type = type,
		.format = { FORMAT(pt), FORMAT(branch), FORMAT(tsc), FORMAT(mtc),
			    FORMAT(mtc_period), FORMAT(cyc), FORMAT(noretcomp),
			    FORMAT(psb_period) },
		.has_single_range = CAPABILITY(single_range_output),
		.cpu = read_cpu(),
	};
	if (CAPABILITY(psb_cyc)) {
		out->has_cyc = out->format.cyc;
		out->psb_periods = CAPABILITY(psb_periods);
	}
	// Without the crystal's rate, an MTC cannot be turned into a time.
	if (CAPABILITY(mtc) && out->format.mtc && out->cpu.tsc_ratio_d)
		out->mtc_periods = CAPABILITY(mtc_periods);
	return true;
}

// The largest value allowed up to `wanted`, else the smallest above it, else 0.
static uint8_t nearest_allowed(uint32_t allowed, unsigned wanted)
{
	uint32_t up_to = allowed & ((2U << wanted) - 1);
	return up_to ? 31 - __builtin_clz(up_to) : allowed ? __builtin_ctz(allowed) : 0;
}

struct tw_pt_setup tw_pt_choose(const struct tw_pt_pmu *pmu, enum tw_timing timing,
				uint64_t ring_bytes)
{
	struct tw_pt_setup setup = pmu->cpu;
	setup.tsc = pmu->format.tsc;
	setup.mtc = pmu->mtc_periods;
	setup.mtc_period = nearest_allowed(pmu->mtc_periods, WANTED_MTC_PERIOD);
	setup.cyc = pmu->has_cyc && (timing != TW_TIMING_LIGHT || !setup.mtc);
	// An uncompressed return gets a CYC of its own. Without CYC it would only cost history.
	setup.noretcomp = setup.cyc && timing == TW_TIMING_PRECISE && pmu->format.noretcomp;
	unsigned period = WANTED_PSB_PERIOD;
	while (period && ((uint64_t)SMALLEST_PSB_SPACING << period) * PSBS_PER_RING > ring_bytes)
		period--;
	setup.psb_period = nearest_allowed(pmu->psb_periods | 1, period);
	return setup;
}

static uint64_t place(uint64_t value, uint64_t mask)
{
	return mask ? value << __builtin_ctzll(mask) & mask : 0;
}

uint64_t tw_pt_config(const struct tw_pt_pmu *pmu, const struct tw_pt_setup *setup)
{
	const struct tw_pt_format *format = &pmu->format;
	return format->pt | format->branch | place(setup->tsc, format->tsc) |
	       place(setup->mtc, format->mtc) | place(setup->mtc_period, format->mtc_period) |
	       place(setup->cyc, format->cyc) | place(setup->noretcomp, format->noretcomp) |
	       place(setup->psb_period, format->psb_period);
}

const char *tw_pt_timing_limitation(const struct tw_pt_pmu *pmu)
{
	if (pmu->has_cyc)
		return NULL;
	if (pmu->mtc_periods)
		return "this CPU's trace has no cycle counts: every branch is recorded, but times are only good to about a microsecond";
	return "this CPU's trace has no cycle counts or timer ticks: every branch is recorded, but times are known only every few thousand branches, and estimated between";
}
