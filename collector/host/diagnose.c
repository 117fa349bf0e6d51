#include "collector/host/diagnose.h"

#include "base/units.h"
#include "collector/host/machine.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

// -1 if the process is gone.
static int64_t status_number(int32_t pid, const char *field)
{
	uint64_t value;
	return tw_procfs_status(pid, field, 10, &value) ? (int64_t)value : -1;
}

bool tw_diagnose_no_pt(struct tw_error *err)
{
	struct tw_processor cpu = tw_this_processor();
	if (strcmp(cpu.vendor, "GenuineIntel") != 0)
		return tw_fail(
			err, TW_UNAVAILABLE,
			"PT needs an Intel CPU, Broadwell or later, outside a virtual machine",
			"this CPU (%s) is not Intel's, so it has no Intel PT", cpu.brand);
	if (!cpu.has_pt && cpu.is_virtual)
		return tw_fail(err, TW_UNAVAILABLE,
			       "for PT, record on the host, or on a bare-metal cloud instance",
			       "this is a virtual machine, and its hypervisor hides Intel PT");
	if (!cpu.has_pt)
		return tw_fail(
			err, TW_UNAVAILABLE,
			"PT needs Broadwell, Goldmont or later; if this is one, enable Processor Trace in the firmware's settings",
			"this CPU (%s) does not offer Intel PT", cpu.brand);
	if (access("/sys/bus/event_source/devices", F_OK))
		return tw_fail(
			err, TW_UNAVAILABLE,
			"mount sysfs on /sys (read-only will do), under a kernel built with CONFIG_PERF_EVENTS",
			"the CPU has Intel PT, but /sys/bus/event_source cannot be seen");
	return tw_fail(
		err, TW_UNAVAILABLE,
		"`sudo dmesg | grep intel_pt` says why; if PT was \"enabled at boot time\", turn off Processor Trace logging in the firmware's settings",
		"the CPU has Intel PT, but the kernel has not registered it");
}

static bool diagnose_sandbox(const char *call, const char *capability, struct tw_error *err)
{
	bool container = tw_in_container();
	tw_error_set(
		err, TW_UNAVAILABLE,
		"run tickwise outside the sandbox, or allow the call in its seccomp filter, SELinux or AppArmor policy",
		"%s refuses %s",
		container                                ? "this container"
		: status_number(getpid(), "Seccomp") > 0 ? "a seccomp filter"
							 : "a security policy",
		call);
	if (container)
		tw_error_remedy(err, "start the container with --cap-add %s", capability);
	return false;
}

bool tw_diagnose_perf(int error, struct tw_error *err)
{
	long level = tw_paranoid_level();
	if (error == EACCES && level > 2 && !tw_has_capability(CAP_SYS_ADMIN)) {
		tw_error_set(
			err, TW_UNAVAILABLE, "",
			"kernel.perf_event_paranoid is %ld, which keeps perf events from ordinary users",
			level);
		tw_error_remedy(err, "run `sudo sysctl kernel.perf_event_paranoid=2`%s",
				tw_in_container() ? " on the container's host" : "");
		return false;
	}
	switch (error) {
	case EACCES:
	case EPERM:
	case ENOSYS:
		return diagnose_sandbox("perf_event_open", "PERFMON --cap-add IPC_LOCK", err);
	case EBUSY:
		return tw_fail(
			err, TW_UNAVAILABLE,
			"stop the tool that traces this program or whole CPUs (perf record -a, VTune), or that uses LBR or BTS; `sudo ls -l /proc/*/fd | grep -B99 perf_event` finds it",
			"Intel PT is in use by another tool");
	case EMFILE:
		return tw_fail(
			err, TW_UNAVAILABLE, "raise the limit on open files (ulimit -Hn)",
			"Intel PT needs an open file for each thread, and no more are allowed");
	default:
		return tw_fail(err, TW_UNAVAILABLE,
			       "please report this, with the output of `tickwise doctor`",
			       "the kernel refused the perf event: %s", strerror(error));
	}
}

bool tw_diagnose_ring(uint64_t bytes, int error, struct tw_error *err)
{
	uint64_t limit = tw_lockable_bytes();
	if (error != EPERM)
		return tw_fail(err, TW_UNAVAILABLE,
			       "free some memory, or choose a smaller --buffer",
			       "the kernel cannot find %s for trace rings: %s",
			       tw_show_size(bytes).text, strerror(error));
	tw_error_set(
		err, TW_UNAVAILABLE, "",
		"trace rings need %s of locked memory, and all your perf tools together may lock %s",
		tw_show_size(bytes).text,
		limit == UINT64_MAX ? "less than that here" : tw_show_size(limit).text);
	uint64_t per_cpu = bytes / sysconf(_SC_NPROCESSORS_ONLN);
	tw_error_remedy(err, "run `sudo sysctl kernel.perf_event_mlock_kb=%llu`%s",
			(unsigned long long)((per_cpu >> 20) + 1) << 10,
			tw_in_container()
				? " on the host, or start the container with --cap-add IPC_LOCK"
				: ", or raise `ulimit -Hl`");
	return false;
}

// Fails if something about this one process, not the system, forbids tracing it.
static bool check_target(int32_t pid, struct tw_error *err)
{
	int64_t tracer = status_number(pid, "TracerPid");
	int64_t owner = status_number(pid, "Uid");
	if (tracer > 0)
		return tw_fail(err, TW_UNAVAILABLE, "detach that debugger or tracer first",
			       "process %d is already traced by process %d", pid, (int)tracer);
	if (tw_has_capability(CAP_SYS_PTRACE))
		return true;
	if (owner >= 0 && owner != getuid())
		return tw_fail(err, TW_UNAVAILABLE, "run tickwise as that user, or with sudo",
			       "process %d belongs to another user (uid %u)", pid, (unsigned)owner);
	char target[1];
	if (readlink(tw_procfs_path(pid, "exe").text, target, sizeof(target)) < 0 &&
	    errno == EACCES)
		return tw_fail(err, TW_UNAVAILABLE, "run tickwise with sudo",
			       "process %d has privileges, or has made itself undumpable", pid);
	return true;
}

bool tw_diagnose_ptrace(int32_t pid, int error, struct tw_error *err)
{
	if (error == ESRCH && pid)
		return tw_fail(err, TW_NOT_FOUND, "check the id with `ps`",
			       "there is no process %d", pid);
	if (pid && !check_target(pid, err))
		return false;
	long scope = tw_setting_number("/proc/sys/kernel/yama/ptrace_scope", 10, 0);
	if (scope >= 3)
		return tw_fail(
			err, TW_UNAVAILABLE,
			"set kernel.yama.ptrace_scope=0 in /etc/sysctl.d and reboot; 3 cannot be undone sooner",
			"kernel.yama.ptrace_scope is 3, which forbids all tracing");
	if (scope > (pid ? 0 : 1) && !tw_has_capability(CAP_SYS_PTRACE))
		return tw_fail(
			err, TW_UNAVAILABLE,
			"run `sudo sysctl kernel.yama.ptrace_scope=0`, or run tickwise with sudo",
			"kernel.yama.ptrace_scope is %ld, which keeps ordinary users from %s",
			scope, scope == 1 ? "attaching to a running program" : "tracing");
	if (!pid && status_number(getpid(), "TracerPid") > 0)
		return tw_fail(err, TW_UNAVAILABLE,
			       "run tickwise outside the debugger or strace -f",
			       "the tracer of tickwise itself has taken the program");
	return diagnose_sandbox("ptrace", "SYS_PTRACE", err);
}
