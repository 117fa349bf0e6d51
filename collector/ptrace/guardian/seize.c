#include "collector/ptrace/guardian/seize.h"

#include "collector/ptrace/guardian/reaping.h"
#include "collector/ptrace/guardian/stops.h"
#include "collector/ptrace/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#define OPTIONS \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | \
	 PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

static int enter(struct tw_tracer *tracer, int32_t pid, int32_t tid, struct tw_memory **memory)
{
	if (!*memory)
		*memory = tw_memory_open(tid, NULL);
	struct tw_lwp *tracee = *memory ? tw_tracer_add(tracer, tid) : NULL;
	if (!tracee)
		return ENOMEM;
	// An earlier recording may have found no thread that could give its memory back.
	if (tracee->memory && tracee->memory != *memory)
		tw_ledger_hand_over(&(*memory)->ledger, &tracee->memory->ledger);
	tw_memory_release(tracee->memory);
	tracee->memory = *memory;
	tracee->memory->users++;
	tracee->pid = pid;
	tracee->leaving = tracee->disarmed = tracee->waits_to_give_back = false;
	tracee->waits_for_parents = false;
	tracee->exec_serial = 0;
	return 0;
}

int tw_seize_child(struct tw_tracer *tracer, int32_t pid)
{
	if (tw_ptrace(PTRACE_SEIZE, pid, 0, OPTIONS) != 0)
		return errno;
	struct tw_memory *memory = NULL;
	int error = enter(tracer, pid, pid, &memory);
	tw_memory_release(memory);
	return error;
}

// A thread that a seized one has started is traced already, and its event is on the way.
static bool is_ours(int32_t tid)
{
	uint64_t tracer = 0;
	return tw_procfs_status(tid, "TracerPid", 10, &tracer) && tracer == (uint64_t)getpid();
}

static int seize_listed(struct tw_tracer *tracer, int32_t pid, struct tw_memory **memory,
			size_t *seized)
{
	DIR *folder = opendir(tw_procfs_path(pid, "task").text);
	if (!folder)
		return ESRCH;
	int error = 0;
	for (const struct dirent *entry; !error && (entry = readdir(folder));) {
		int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
		const struct tw_lwp *known = tw_tracer_find(tracer, tid);
		if (tid <= 0 || (known && !known->leaving))
			continue;
		// One that is leaving is left over from an earlier recording.
		if (known || tw_ptrace(PTRACE_SEIZE, tid, 0, OPTIONS) == 0) {
			error = enter(tracer, pid, tid, memory);
			++*seized;
		} else {
			error = errno;
			error = tw_procfs_has_ended(tid) || is_ours(tid) ? 0 : error;
		}
		tw_tracer_poll(tracer);
	}
	closedir(folder);
	return error;
}

int tw_seize_process(struct tw_tracer *tracer, int32_t pid)
{
	struct tw_memory *memory = NULL;
	int error = 0;
	for (size_t seized = 1; seized && !error;) {
		seized = 0;
		error = seize_listed(tracer, pid, &memory, &seized);
	}
	if (!error && !memory)
		error = ESRCH;
	if (!error)
		tw_reap_expect_untraced(tracer, pid);
	tw_memory_release(memory);
	return error;
}
