#include "collector/doctor/checks.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "collector/host/diagnose.h"
#include "collector/host/machine.h"
#include "collector/sources/probe/timing/calibrate.h"
#include "collector/sources/pt/detect.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>

static void print_row(FILE *stream, const char *topic, const char *verdict, const char *text)
{
	fprintf(stream, "%-13s%-9s", topic, verdict);
	tw_text_print(stream, text);
	fputc('\n', stream);
}

static void print_outcome(FILE *stream, const char *topic, bool works, const char *gives,
			  const struct tw_error *why)
{
	print_row(stream, topic, works ? "yes" : "no", works ? gives : why->cause);
	if (!works)
		print_row(stream, "", "  hint:", why->remedy);
}

void tw_doctor_print_machine(FILE *stream)
{
	struct tw_processor cpu = tw_this_processor();
	struct utsname system = { 0 };
	uname(&system);
	tw_text_print(stream, cpu.brand);
	fprintf(stream, " (%u/%u/%u), Linux %s%s%s\n", cpu.family, cpu.model, cpu.stepping,
		system.release, cpu.is_virtual ? ", in a virtual machine" : "",
		tw_in_container() ? ", in a container" : "");
}

static int seize(pid_t pid)
{
	return ptrace(PTRACE_SEIZE, pid, 0, 0) ? errno : 0;
}

// Yama tells a tracer's own descendants from other processes, so this asks a sibling to try.
static int seize_from_sibling(pid_t pid)
{
	int status;
	pid_t sibling = fork();
	if (!sibling)
		_exit(seize(pid));
	if (sibling < 0 || waitpid(sibling, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static bool try_ptrace(bool attach, struct tw_error *err)
{
	pid_t parent = getpid(), target = fork();
	if (target < 0)
		return tw_fail_errno(err, "cannot start a process");
	if (!target) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (getppid() == parent)
			pause();
		_exit(0);
	}
	int error = attach ? seize_from_sibling(target) : seize(target);
	bool allowed = !error || tw_diagnose_ptrace(attach ? target : 0, error, err);
	kill(target, SIGKILL);
	waitpid(target, NULL, 0);
	return allowed;
}

static bool try_perf(struct tw_error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
	tw_cleanup(tw_close_fd) int fd = tw_event_open(attr, 0);
	return fd >= 0 || tw_diagnose_perf(errno, err);
}

static void print_timing(FILE *stream, const struct tw_pt_support *support)
{
	const char *limitation = tw_pt_timing_limitation(&support->config.pmu);
	print_row(stream, "  timing", limitation ? "limited" : "yes",
		  limitation ? limitation : "counted in cycles");
	if (!support->kernel_clock)
		print_row(stream, "  clock", "limited", TW_PT_NO_KERNEL_CLOCK);
}

static void print_history(FILE *stream, const struct tw_pt_support *support)
{
	struct tw_error why;
	char text[sizeof(why.cause) + 64];
	int len = snprintf(text, sizeof(text), "%s per thread", tw_show_size(support->fits).text);
	uint64_t lockable = tw_lockable_bytes();
	if (support->fits < support->wanted) {
		tw_pt_explain(support->shrank_for, support->wanted, 1, &why);
		snprintf(text + len, sizeof(text) - len, ": %s", why.cause);
		print_row(stream, "  history", "limited", text);
		print_row(stream, "", "  hint:", why.remedy);
		return;
	}
	if (lockable != UINT64_MAX)
		snprintf(text + len, sizeof(text) - len,
			 " for up to %s; more threads share %s of locked memory (ulimit -Hl)",
			 tw_show_count(lockable / tw_pt_ring_cost(support->fits)).text,
			 tw_show_size(lockable).text);
	print_row(stream, "  history", "yes", text);
}

bool tw_doctor_check(FILE *stream)
{
	struct tw_error no_launch, why;
	struct tw_pt_support support;
	tw_doctor_print_machine(stream);
	fputc('\n', stream);

	bool launches = try_ptrace(false, &no_launch);
	bool has_pt = tw_pt_detect(&(struct tw_record_options){ 0 }, &support, &why);
	print_outcome(stream, "pt", has_pt && launches, "every branch, in nanoseconds, by hardware",
		      has_pt ? &no_launch : &why);
	if (has_pt) {
		print_timing(stream, &support);
		print_history(stream, &support);
	}
	struct tw_calibration calibration;
	bool has_probes = tw_calibrate(true, &calibration, &why);
	print_outcome(stream, "probe", has_probes && launches,
		      "function entries and exits, in nanoseconds", has_probes ? &no_launch : &why);
	print_outcome(stream, "step", launches, "every branch, in instructions, slowly",
		      &no_launch);
	print_outcome(stream, "attach", try_ptrace(true, &why), "to your own running programs",
		      &why);
	print_outcome(stream, "perf events", try_perf(&why),
		      "pt needs them, and probe sees [off-cpu] through them", &why);
	if (launches && (has_pt || has_probes))
		fprintf(stream, "\n`tickwise run` uses %s.\n",
			has_pt ? "pt. Check it with `tickwise doctor --self-test`" : "probe");
	return launches;
}
