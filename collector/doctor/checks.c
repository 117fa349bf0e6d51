#include "collector/doctor/checks.h"

#include "base/cleanup.h"
#include "collector/host/diagnose.h"
#include "collector/perf/event.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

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

bool tw_check_ptrace(bool attach, struct tw_error *err)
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

bool tw_check_perf(struct tw_error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
	tw_cleanup(tw_close_fd) int fd = tw_event_open(attr, 0);
	return fd >= 0 || tw_diagnose_perf(errno, err);
}
