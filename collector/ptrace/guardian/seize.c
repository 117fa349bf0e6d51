#include "collector/ptrace/guardian/seize.h"

#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/stops.h"
#include "collector/ptrace/procfs.h"

#include <dirent.h>
#include <errno.h>

// Without PTRACE_O_TRACECLONE for now, so that each thread in /proc is seized exactly once.
static int seize(struct tw_tracer *tracer, int32_t pid, int32_t tid, struct tw_memory **memory)
{
	if (tw_ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT) != 0)
		return errno;
	if (*memory)
		(*memory)->users++;
	else
		*memory = tw_memory_open(tid, NULL);
	struct tw_lwp *tracee = *memory ? tw_tracer_add(tracer, tid) : NULL;
	if (!tracee)
		return ENOMEM;
	tracee->pid = pid;
	tracee->memory = *memory;
	return 0;
}

static void follow_clones(const struct tw_tracer *tracer)
{
	tw_map_each(slot, &tracer->by_tid)
		tw_ptrace(PTRACE_SETOPTIONS, tw_lwp_of(slot)->tid, 0,
			  PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
				  PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |
				  PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
}

int tw_seize_child(struct tw_tracer *tracer, int32_t pid)
{
	struct tw_memory *memory = NULL;
	int error = seize(tracer, pid, pid, &memory);
	tw_tracer_stop_all(tracer);
	follow_clones(tracer);
	tw_tracer_resume_all(tracer);
	return error;
}

static int seize_listed(struct tw_tracer *tracer, int32_t pid, size_t *seized)
{
	DIR *folder = opendir(tw_procfs_path(pid, "task").text);
	if (!folder)
		return ESRCH;
	struct tw_memory *memory = NULL;
	tw_map_each(slot, &tracer->by_tid)
		memory = memory ? memory : tw_lwp_of(slot)->memory;
	int error = 0;
	for (const struct dirent *entry; !error && (entry = readdir(folder));) {
		int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
		if (tid <= 0 || tw_tracer_find(tracer, tid))
			continue;
		error = seize(tracer, pid, tid, &memory);
		*seized += !error;
		if (error && tw_procfs_has_ended(tid))
			error = 0;
	}
	closedir(folder);
	return error;
}

int tw_seize_process(struct tw_tracer *tracer, int32_t pid)
{
	int error = 0;
	for (size_t seized = 1; seized && !error;) {
		seized = 0;
		error = seize_listed(tracer, pid, &seized);
		tw_tracer_stop_all(tracer);
	}
	follow_clones(tracer);
	return error || tracer->by_tid.len ? error : ESRCH;
}
