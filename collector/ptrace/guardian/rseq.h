/* rseq.h: finds where a thread announces its restartable sequences to the kernel. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

#include <linux/rseq.h>

// The address of the `rseq_cs` field of a stopped thread's `struct rseq`, or 0 if it has none.
static inline uint64_t tw_rseq_cs_address(const struct tw_lwp *tracee)
{
	struct __ptrace_rseq_configuration area = { 0 };
	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof(area), &area);
	return area.rseq_abi_pointer ? area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs) : 0;
}
