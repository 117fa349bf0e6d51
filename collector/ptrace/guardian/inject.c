#include "collector/ptrace/guardian/inject.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/injected_call.h"
#include "collector/ptrace/guardian/quiesce.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/stops.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STEP_WAIT_NS (1000 * TW_MS)
// For a thread that is frozen, or blocked in our call.
#define CALL_WAIT_NS (1000 * TW_MS)

// The interrupt ends a wait for a seccomp listener.
static void abandon(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tracee->injection.abandoned = tracee->injection.is_last = true;
	tracee->held = false;
	tw_tracer_set_reported(tracer, tracee, false);
	tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
}

// Handles other threads' stops too, since a dying thread group leader is not reported until they
// are reaped.
static int await_stop(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	int32_t tid = tracee->tid;
	uint64_t began = tw_guardian_clock(), limit = began + CALL_WAIT_NS;
	uint64_t exec_serial = tracee->exec_serial;
	while (tracee->state != TW_LWP_STOPPED) {
		bool in_time = tw_tracer_wait(tracer, limit);
		tracee = tw_tracer_find(tracer, tid);
		if (!tracee || tracee->exec_serial != exec_serial)
			return ESRCH;
		if (in_time)
			continue;
		char state = tw_procfs_state(tid, NULL);
		if (state == 'S' || state == 'D' || limit - began >= TW_STARVED_NS) {
			abandon(tracer, tracee);
			return EBUSY;
		}
		limit += CALL_WAIT_NS;
	}
	return 0;
}

int tw_inject_next(struct tw_tracer *tracer, struct tw_lwp *tracee, const struct tw_syscall *call,
		   int64_t *result)
{
	tw_injected_call_start(tracer, tracee, call);
	int error = await_stop(tracer, tracee);
	if (!error)
		*result = tracee->injection.result;
	return error;
}

int tw_inject_end(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (tracee->injection.phase == TW_INJECTION_NONE)
		return 0;
	tw_injected_call_return(tracer, tracee);
	return await_stop(tracer, tracee);
}

int tw_inject_syscall(struct tw_tracer *tracer, struct tw_lwp *tracee,
		      const struct tw_syscall *call, int64_t *result)
{
	return tw_inject_next(tracer, tracee, call, result) ?: tw_inject_end(tracer, tracee);
}

// Gives our own descriptor for it, or -errno.
static int open_memfd(int32_t tid, int number, uint64_t size)
{
	int fd = open(tw_procfs_fd_path(tid, number).text, O_RDWR | O_CLOEXEC);
	if (fd >= 0 && ftruncate(fd, (off_t)size) == 0)
		return fd;
	int error = errno;
	tw_close_fd(&fd);
	return -error;
}

int tw_inject_shared_mapping(struct tw_tracer *tracer, struct tw_lwp *tracee,
			     const struct tw_syscall *call, int64_t *result, int *own_fd)
{
	*own_fd = -1;
	struct tw_syscall create = { SYS_memfd_create,
				     { call->args[5], MFD_CLOEXEC },
				     call->instruction };
	int error = tw_inject_next(tracer, tracee, &create, result);
	if (error || *result < 0)
		return error ?: tw_inject_end(tracer, tracee);
	struct tw_syscall map = *call;
	map.args[4] = *result;
	map.args[5] = 0;
	int fd = open_memfd(tracee->tid, (int)*result, call->args[1]);
	*result = fd;
	error = fd < 0 ? tw_inject_end(tracer, tracee)
		       : tw_inject_syscall(tracer, tracee, &map, result);
	if (error || *result < 0)
		tw_close_fd(&fd);
	else
		*own_fd = fd;
	return error;
}

void tw_step_over_trap(struct tw_tracer *tracer, struct tw_lwp *tracee, struct tw_pause *pause)
{
	int32_t tid = tracee->tid;
	uint64_t address = tracee->registers.rip;
	struct tw_memory *memory = tracee->memory;
	tw_quiesce_begin(tracer, memory);
	tracee = tw_tracer_find(tracer, tid);
	if (!tracee || tracee->memory != memory) {
		tw_quiesce_end(tracer, pause);
		return;
	}
	tw_memory_enable_trap(memory, address, false);
	tw_tracer_set_reported(tracer, tracee, false);
	tracee->held = false;
	tracee->stepping_over = true;
	tw_tracer_proceed(tracer, tracee, 0);
	uint64_t limit = tw_guardian_clock() + STEP_WAIT_NS;
	while (tracee && tracee->stepping_over && tracee->state == TW_LWP_RUNNING &&
	       tw_tracer_wait(tracer, limit))
		tracee = tw_tracer_find(tracer, tid);
	tw_memory_enable_trap(memory, address, true);
	tw_quiesce_end(tracer, pause);
}
