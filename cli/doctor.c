/* doctor.c: says what this machine can trace. */
#include "base/text.h"
#include "cli/self_test.h"
#include "cli/verb.h"
#include "collector/doctor/checks.h"
#include "collector/host/machine.h"
#include "collector/perf/kernel_access.h"
#include "collector/sampler/sampler.h"
#include "collector/sources/probe/timing/calibrate.h"
#include "collector/sources/pt/detect.h"

struct doctor_settings {
	bool self_test;
};

static const struct tw_option options[] = {
	{ .name = "self-test",
	  .type = TW_OPTION_FLAG,
	  .offset = offsetof(struct doctor_settings, self_test),
	  .help = "Trace a built-in workload with Intel PT, and check the result" },
	{ 0 },
};

static void print_row(const char *topic, const char *verdict, const char *text)
{
	printf("%-13s%-9s", topic, verdict);
	tw_text_print(stdout, text);
	putchar('\n');
}

static void print_outcome(const char *topic, bool works, const char *gives,
			  const struct tw_error *why)
{
	print_row(topic, works ? "yes" : "no", works ? gives : why->cause);
	if (!works)
		print_row("", "  hint:", why->remedy);
}

static void print_timing(const struct tw_pt_support *support)
{
	const char *limitation = tw_pt_timing_limitation(&support->config.pmu);
	print_row("  timing", limitation ? "limited" : "yes",
		  limitation ? limitation : "counted in cycles");
	if (!support->kernel_clock)
		print_row("  clock", "limited", TW_PT_NO_KERNEL_CLOCK);
}

static void print_errata(const struct tw_pt_support *support)
{
	if (!support->meets_errata)
		return;
	print_row("  errata", "warning", TW_PT_SINGLE_RANGE_CAUSE);
	print_row("", "  hint:", TW_PT_SINGLE_RANGE_REMEDY);
}

static void print_history(const struct tw_pt_support *support)
{
	struct tw_error why;
	char text[sizeof(why.cause) + 64];
	int len = snprintf(text, sizeof(text), "%s per thread", tw_show_size(support->fits).text);
	uint64_t lockable = tw_lockable_bytes();
	if (support->fits < support->wanted) {
		tw_pt_explain(support->shrank_for, support->wanted, 1, &why);
		snprintf(text + len, sizeof(text) - len, ": %s", why.cause);
		print_row("  history", "limited", text);
		print_row("", "  hint:", why.remedy);
		return;
	}
	if (lockable != UINT64_MAX)
		snprintf(text + len, sizeof(text) - len,
			 " for up to %s; more threads share %s of locked memory (ulimit -Hl)",
			 tw_show_count(lockable / tw_pt_ring_cost(support->fits)).text,
			 tw_show_size(lockable).text);
	print_row("  history", "yes", text);
}

// What `explain` can tell of causes outside the code, beyond what perf events give to anyone.
static void print_causes(void)
{
	struct tw_error why;
	if (!tw_check_perf(&why))
		return;
	if (tw_sampler_has_tracepoints(&why)) {
		print_row("tracepoints", "yes", "system calls, and who woke or preempted a thread");
	} else {
		print_row("tracepoints", "no", why.cause);
		print_row(
			"", "",
			"they would show system calls under probe, and who woke or preempted a thread");
		print_row("", "  hint:", why.remedy);
	}
	print_outcome("counters", tw_sampler_has_event("cache-misses", &why),
		      "--event can sample cache-misses, branch-misses and the like", &why);
}

// Prints a line for each check, and a remedy for each failure. False if no source works.
static bool print_checks(void)
{
	struct tw_error no_launch, why;
	struct tw_pt_support support;
	tw_print_machine();
	putchar('\n');

	bool launches = tw_check_ptrace(false, &no_launch);
	bool has_pt = tw_pt_detect(&(struct tw_record_options){ 0 }, &support, &why);
	print_outcome("pt", has_pt && launches, "every branch, in nanoseconds, by hardware",
		      has_pt ? &no_launch : &why);
	if (has_pt) {
		print_timing(&support);
		print_history(&support);
		print_errata(&support);
	}
	struct tw_calibration calibration;
	bool has_probes = tw_calibrate(true, &calibration, &why);
	print_outcome("probe", has_probes && launches, "function entries and exits, in nanoseconds",
		      has_probes ? &no_launch : &why);
	print_outcome("step", launches, "every branch, in instructions, on any CPU", &no_launch);
	print_outcome("attach", tw_check_ptrace(true, &why), "to your own running programs", &why);
	print_outcome("perf events", tw_check_perf(&why),
		      "pt needs them, and [off-cpu] and page faults come from them", &why);
	print_causes();
	if (has_pt)
		print_outcome("kernel", tw_kernel_check_access(&why),
			      "--kernel traces the kernel too", &why);
	if (launches && (has_pt || has_probes))
		printf("\n`tickwise run` uses %s.\n",
		       has_pt ? "pt. Check it with `tickwise doctor --self-test`" : "probe");
	if (launches && !has_pt)
		puts("For every branch, inlined frames, `annotate` and `checks`, add --source step.");
	return launches;
}

static int run(void *context, const struct tw_arguments *arguments, struct tw_error *err)
{
	(void)arguments;
	const struct doctor_settings *settings = context;
	if (settings->self_test)
		return tw_self_test(err) ? TW_EXIT_OK : TW_EXIT_FAILURE;
	return print_checks() ? TW_EXIT_OK : TW_EXIT_FAILURE;
}

const struct tw_verb tw_verb_doctor = {
	.name = "doctor",
	.operands = "",
	.summary = "Say what this machine can trace, why not more, and the remedy",
	.description =
		"Tries each source, attaching and perf events on processes of its own, and changes nothing. It exits with 1 if no source works.\n\n"
		"--self-test needs Intel PT. It records a workload whose calls and durations are known, with each --timing on each kind of core. Its report gives the overflow rate, the trace rate and the slowdown, and can be pasted into a bug. It exits with 1 if a check fails; an overflow is not a failure.",
	.example = "tickwise doctor\ntickwise doctor --self-test",
	.groups = (const struct tw_option_group[]){ { "Options", options, 0 }, { 0 } },
	.settings_size = sizeof(struct doctor_settings),
	.run = run,
};
