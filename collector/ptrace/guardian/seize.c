/* seize.c: takes a new child, or all threads of a running process, into the guardian's care. */
#include "collector/ptrace/guardian/ward.h"
#include "collector/ptrace/procfs.h"

#include <dirent.h>
#include <errno.h>

// Clones are not followed yet, so every thread is found by its listing and seized exactly once.
static int seize(struct tw_wards *wards, int32_t pid, int32_t tid, struct tw_memory **memory)
{
	if (tw_ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT) != 0)
		return errno;
	if (*memory)
		(*memory)->users++;
	else
		*memory = tw_memory_open(tid, NULL);
	struct tw_ward *ward = *memory ? tw_ward_add(wards, tid) : NULL;
	if (!ward)
		return ENOMEM;
	ward->pid = pid;
	ward->memory = *memory;
	return 0;
}

static void follow_clones(const struct tw_wards *wards)
{
	tw_map_each(slot, &wards->by_tid)
		tw_wards_set_options(tw_ward_of(slot)->tid);
}

int tw_wards_follow(struct tw_wards *wards, int32_t pid)
{
	struct tw_memory *memory = NULL;
	int error = seize(wards, pid, pid, &memory);
	tw_wards_hold(wards);
	follow_clones(wards);
	tw_wards_release(wards);
	return error;
}

static struct tw_memory *any_memory(const struct tw_wards *wards)
{
	tw_map_each(slot, &wards->by_tid)
		return tw_ward_of(slot)->memory;
	return NULL;
}

static int seize_listed(struct tw_wards *wards, int32_t pid, size_t *seized)
{
	DIR *folder = opendir(tw_procfs_path(pid, "task").text);
	if (!folder)
		return ESRCH;
	struct tw_memory *memory = any_memory(wards);
	int error = 0;
	for (const struct dirent *entry; !error && (entry = readdir(folder));) {
		int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
		if (tid <= 0 || tw_ward_find(wards, tid))
			continue;
		error = seize(wards, pid, tid, &memory);
		*seized += !error;
		if (error && tw_procfs_has_ended(tid))
			error = 0;
	}
	closedir(folder);
	return error;
}

int tw_wards_attach(struct tw_wards *wards, int32_t pid)
{
	int error = 0;
	for (size_t seized = 1; seized && !error;) {
		seized = 0;
		error = seize_listed(wards, pid, &seized);
		tw_wards_hold(wards);
	}
	follow_clones(wards);
	return error || wards->by_tid.len ? error : ESRCH;
}
