/* tracee.h: the traced program: lists its threads and processes, and reads and changes them.
 *
 * All ptrace calls go through the guardian process. A thread is "stopped" in a callback that says
 * so, or between tw_tracee_stop_all and tw_tracee_resume_all. It is then between two
 * instructions. If it was blocked in a system call, its RIP is just after the SYSCALL, and the
 * kernel will move it back by two bytes to restart the call. */
#pragma once

#include "base/map.h"
#include "collector/ptrace/patch.h"
#include "collector/ptrace/process.h"

#include <sys/user.h>

struct tw_tracee {
	struct tw_guardian *guardian;
	TW_VEC(struct tw_task *) tasks;
	TW_VEC(struct tw_process *) processes;
	struct tw_map task_by_tid;
	unsigned stop_depth;  // of nested tw_tracee_stop_all
	uint64_t stopped_tsc; // when the outermost began
};

// Null if there is none.
struct tw_task *tw_tracee_task(const struct tw_tracee *tracee, int32_t tid);
struct tw_process *tw_tracee_process(const struct tw_tracee *tracee, int32_t pid);

// Stops every traced thread. Pairs may nest. New threads are stopped too, though they may not be
// in `tasks` yet; tw_tracee_threads lists them.
bool tw_tracee_stop_all(struct tw_tracee *tracee, struct tw_error *err);
void tw_tracee_resume_all(struct tw_tracee *tracee);

typedef TW_VEC(int32_t) tw_tids;
// Appends the stopped threads that run in the process's memory. One that waits in vfork cannot be
// stopped and is left out: it will go on just after its SYSCALL.
bool tw_tracee_threads(struct tw_tracee *tracee, const struct tw_process *process, tw_tids *out,
		       struct tw_error *err);

// The thread must be stopped. Setting RIP moves it.
bool tw_tracee_registers(struct tw_tracee *tracee, int32_t tid, struct user_regs_struct *out,
			 struct tw_error *err);
bool tw_tracee_set_registers(struct tw_tracee *tracee, int32_t tid,
			     const struct user_regs_struct *registers, struct tw_error *err);

// Makes a stopped thread run one system call, which must not block, and leaves it as it was.
// `result` is the kernel's: -errno on failure. The program's seccomp filter applies.
bool tw_tracee_syscall(struct tw_tracee *tracee, const struct tw_task *task, long number,
		       const uint64_t args[6], int64_t *result, struct tw_error *err);

// These work at any time, on read-only pages too. What is written is never restored.
bool tw_tracee_read(const struct tw_process *process, uint64_t address, void *bytes, size_t len,
		    struct tw_error *err);
bool tw_tracee_write(const struct tw_process *process, uint64_t address, const void *bytes,
		     size_t len, struct tw_error *err);

// Writes bytes that the guardian restores when the recording ends or tickwise dies: with all
// threads stopped, newest first, in forked children too, and only where they are unchanged. Code
// that a thread may then be in the middle of needs a detour, or else tw_tracee_write. A patch to
// data makes a flag that clears itself when tickwise is gone.
bool tw_tracee_patch(struct tw_tracee *tracee, const struct tw_process *process,
		     const struct tw_patch *patches, size_t count, struct tw_error *err);
// The module was unmapped, so its patches must not be undone.
void tw_tracee_forget_patches(struct tw_tracee *tracee, const struct tw_process *process,
			      const struct tw_module *module);
