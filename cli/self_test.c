#include "cli/self_test.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/self_test_checks.h"
#include "collector/control/record.h"
#include "collector/host/cores.h"
#include "collector/host/machine.h"
#include "collector/sources/pt/detect.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <sys/utsname.h>

#define TIMEOUT_NS INT64_C(60000000000)
#define RING_BYTES (512 << 10)
// Of one setting on one core, while overflows leave a check undecided.
#define MOST_RECORDINGS 32

// One setting on one kind of core.
struct timing_trial {
	struct tw_core core;
	enum tw_timing timing;
	struct tw_self_test_checks checks;
	double untraced_ns, traced_ns; // of one sort, at best
	unsigned recordings;
	bool passed;
};

static bool record(const struct tw_workload *workload, enum tw_timing timing, const char *path,
		   struct tw_error *err)
{
	char trigger[24];
	snprintf(trigger, sizeof(trigger), "%#" PRIx64, tw_workload_code().round);
	struct tw_record_options options = {
		.pid = workload->pid,
		.output = path,
		.duration = { TIMEOUT_NS * TW_TIME_SCALE, TW_UNIT_NS },
		.source = TW_CHOOSE_PT,
		.trigger = trigger,
		.skip = 1, // so that all of the round's sorting is traced
		.buffer = RING_BYTES,
		.timing = timing,
	};
	struct tw_outcome outcome;
	unlink(path); // or it would be kept as FILE.old
	bool recorded = tw_record(&options, NULL, &outcome, err);
	tw_record_close(&outcome);
	return recorded;
}

static bool add_recording(struct timing_trial *trial, const struct tw_pt_support *support,
			  const char *path, struct tw_error *err)
{
	tw_cleanup(tw_workload_stop) struct tw_workload workload = { 0 };
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	static const struct tw_search nowhere;
	if (!tw_workload_start(trial->core.cpu, &workload, err) ||
	    !record(&workload, trial->timing, path, err) ||
	    !tw_recording_open(path, &nowhere, &recording, err))
		return false;
	const struct tw_workload_round *round =
		recording->snapshots.len == 1
			? tw_workload_round(&workload, recording->snapshots.items->args[0])
			: NULL;
	if (!round)
		return tw_fail(err, TW_UNAVAILABLE, "", "the trigger did not catch a call");
	trial->recordings++;
	trial->untraced_ns = fmin(trial->untraced_ns, tw_workload_round(&workload, 0)->sort_ns);
	trial->traced_ns = fmin(trial->traced_ns, round->sort_ns);
	return tw_self_test_judge(&trial->checks, recording, round, support->kernel_clock, err);
}

// A recording that fails a check is kept, for the bug report.
static struct timing_trial run_trial(struct tw_core core, enum tw_timing timing,
				     const struct tw_pt_support *support, const char *folder)
{
	struct timing_trial trial = {
		.core = core, .timing = timing, .untraced_ns = INFINITY, .traced_ns = INFINITY
	};
	struct tw_pt_setup pt = tw_pt_choose(&support->config.pmu, timing, RING_BYTES);
	printf("%s (CPU %d), --timing %s: cyc=%d noretcomp=%d mtc=%d mtc_period=%u psb_period=%u\n",
	       core.kind, core.cpu, tw_timing_name(timing), pt.cyc, pt.noretcomp, pt.mtc,
	       pt.mtc_period, pt.psb_period);
	fflush(stdout);
	char path[PATH_MAX + 32];
	snprintf(path, sizeof(path), "%s/cpu%d-%s.data", folder, core.cpu, tw_timing_name(timing));
	struct tw_error why;
	bool recorded;
	do
		recorded = add_recording(&trial, support, path, &why);
	while (recorded && trial.recordings < MOST_RECORDINGS &&
	       tw_self_test_state(&trial.checks) == TW_CHECK_UNDECIDED);
	tw_self_test_print(&trial.checks);
	if (!recorded)
		printf("  FAIL  %s\n", why.cause);
	trial.passed = recorded && tw_self_test_state(&trial.checks) == TW_CHECK_PASSED;
	if (trial.passed)
		unlink(path);
	return trial;
}

// Rates are by time in user space. The slowdown compares the fastest round of sorting while traced
// with the fastest before attaching.
static void print_costs(const struct timing_trial *trials, size_t count)
{
	printf("\n%-11s%-10s%10s%15s%14s%12s%10s  %s\n", "core", "timing", "recordings",
	       "overflows/MiB", "overflows/ms", "trace MB/s", "slowdown", "checks");
	for (const struct timing_trial *trial = trials; trial < trials + count; trial++) {
		double bytes = (double)trial->checks.bytes,
		       overflows = (double)trial->checks.overflows;
		double ms = (double)trial->checks.user_time / TW_TIME_SCALE / 1e6;
		printf("%-11s%-10s%10u", trial->core.kind, tw_timing_name(trial->timing),
		       trial->recordings);
		if (bytes > 0 && ms > 0)
			printf("%15.1f%14.1f%12.2f%9.0f%%", overflows / bytes * (1 << 20),
			       overflows / ms, bytes / ms / 1e3,
			       (trial->traced_ns / trial->untraced_ns - 1) * 100);
		else
			printf("%15s%14s%12s%10s", "-", "-", "-", "-");
		printf("  %s\n", trial->passed ? "ok" : "FAIL");
	}
}

void tw_print_machine(void)
{
	struct tw_processor cpu = tw_this_processor();
	struct utsname system = { 0 };
	uname(&system);
	tw_text_print(stdout, cpu.brand);
	printf(" (%u/%u/%u), Linux %s%s%s\n", cpu.family, cpu.model, cpu.stepping, system.release,
	       cpu.is_virtual ? ", in a virtual machine" : "",
	       tw_in_container() ? ", in a container" : "");
}

static void print_heading(const struct tw_pt_support *support)
{
	const struct tw_pt_setup *cpu = &support->config.pmu.cpu;
	fputs("tickwise " TW_VERSION " on ", stdout);
	tw_print_machine();
	printf("max_nonturbo_ratio %u, tsc_art_ratio %u:%u\n", cpu->nonturbo_ratio,
	       cpu->tsc_ratio_n, cpu->tsc_ratio_d);
	if (support->meets_errata)
		printf("Warning: %s.\n", TW_PT_SINGLE_RANGE_CAUSE);
}

// False for a setting that this CPU replaces with another, such as one with cycle counts on
// Broadwell.
static bool cpu_has_timing(const struct tw_pt_support *support, enum tw_timing timing)
{
	struct tw_pt_setup setup = tw_pt_choose(&support->config.pmu, timing, RING_BYTES);
	return tw_pt_timing(&setup) == timing;
}

static bool run_trials(const struct tw_pt_support *support, const char *folder)
{
	struct tw_core cores[TW_CORE_KINDS];
	struct timing_trial trials[TW_CORE_KINDS * TW_TIMINGS];
	size_t kinds = tw_pick_cores(cores), count = 0;
	bool passed = true;
	for (size_t kind = 0; kind < kinds; kind++) {
		for (enum tw_timing timing = 0; timing < TW_TIMINGS; timing++) {
			if (!cpu_has_timing(support, timing))
				continue;
			trials[count] = run_trial(cores[kind], timing, support, folder);
			passed &= trials[count++].passed;
		}
	}
	print_costs(trials, count);
	return passed;
}

bool tw_self_test(struct tw_error *err)
{
	struct tw_pt_support support;
	if (!tw_pt_detect(&(struct tw_record_options){ .buffer = RING_BYTES }, &support, err))
		return false;
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%s/tickwise-XXXXXX", tw_temporary_folder());
	if (!mkdtemp(folder))
		return tw_fail_errno(err, "cannot create %s", folder);
	print_heading(&support);
	bool passed = run_trials(&support, folder);
	rmdir(folder);
	if (passed) {
		puts("\nAll checks passed.");
		return true;
	}
	fflush(stdout);
	return tw_fail(
		err, TW_UNAVAILABLE,
		"please report this, with the lines above and `tickwise pack` of each recording",
		"the self-test failed; its recordings are in %s", folder);
}
