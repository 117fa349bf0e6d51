#include "collector/ptrace/seccomp.h"

#include "collector/ptrace/procfs.h"

#include <linux/seccomp.h>
#include <unistd.h>

bool tw_has_foreign_seccomp(int32_t tid)
{
	uint64_t mode = 0, filters = 0, own_filters = 0;
	tw_procfs_status(tid, "Seccomp", 10, &mode);
	tw_procfs_status(tid, "Seccomp_filters", 10, &filters);
	tw_procfs_status(getpid(), "Seccomp_filters", 10, &own_filters);
	return mode == SECCOMP_MODE_STRICT || filters > own_filters;
}
