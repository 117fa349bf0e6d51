/* tracee.h: reading and changing the traced program, through the guardian.
 *
 * "Stopped" means inside a callback that says so, or between tw_tracee_stop_all and
 * tw_tracee_resume_all. A stopped thread is always between two instructions. If it was waiting in
 * a system call, its RIP is just after the SYSCALL and the kernel will step it back by two. */
#pragma once

#include "collector/ptrace/patch.h"
#include "collector/session/session.h"

#include <sys/user.h>

// Stops every traced thread. Pairs may nest. Threads born meanwhile are stopped too, though the
// session may not have heard of them yet; tw_tracee_threads lists them.
bool tw_tracee_stop_all(struct tw_session *session, struct tw_error *err);
void tw_tracee_resume_all(struct tw_session *session);

typedef TW_VEC(int32_t) tw_tids;
// Appends the stopped threads that run in the process's memory. One that waits in vfork cannot be
// stopped and is left out: it will go on just after its SYSCALL.
bool tw_tracee_threads(struct tw_session *session, const struct tw_process *process, tw_tids *out,
		       struct tw_error *err);

// The thread must be stopped. Setting RIP moves it.
bool tw_tracee_registers(struct tw_session *session, int32_t tid, struct user_regs_struct *out,
			 struct tw_error *err);
bool tw_tracee_set_registers(struct tw_session *session, int32_t tid,
			     const struct user_regs_struct *registers, struct tw_error *err);

// Makes a stopped thread run one system call, which must not block, and leaves it as it was.
// `result` is the kernel's: -errno on failure. The program's seccomp filter applies.
bool tw_tracee_syscall(struct tw_session *session, const struct tw_task *task, long number,
		       const uint64_t args[6], int64_t *result, struct tw_error *err);

// These work at any time, on read-only pages too. What is written stays for good.
bool tw_tracee_read(const struct tw_process *process, uint64_t address, void *bytes, size_t len,
		    struct tw_error *err);
bool tw_tracee_write(const struct tw_process *process, uint64_t address, const void *bytes,
		     size_t len, struct tw_error *err);

// Writes bytes that the guardian takes back when the recording ends or tickwise dies: with all
// threads stopped, newest first, in forked children too, and only where the bytes are still these.
// Code that a thread may then be in the middle of needs a detour, or else belongs in
// tw_tracee_write. A patch to data makes a flag that drops when we are gone.
bool tw_tracee_patch(struct tw_session *session, const struct tw_process *process,
		     const struct tw_patch *patches, size_t count, struct tw_error *err);
