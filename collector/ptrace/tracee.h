/* tracee.h: the traced program: lists its threads and processes, and reads and changes them.
 *
 * All ptrace calls go through the guardian process. It holds a thread at an event, but only up to a
 * deadline, and nothing here can keep a whole process stopped. So each function works on a running
 * program too. A stopped thread is between two instructions. If it was blocked in a system call,
 * its RIP is just after the SYSCALL, and the call will go on. */
#pragma once

#include "base/map.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/patch.h"
#include "collector/ptrace/process.h"

#include <sys/user.h>

struct tw_tracee {
	struct tw_guardian *guardian;
	TW_VEC(struct tw_task *) tasks;
	TW_VEC(struct tw_process *) processes;
	struct tw_map task_by_tid;
	tw_mmap_reports mapped; // those that the processes' modules do not reflect yet
};

// Null if there is none.
struct tw_task *tw_tracee_task(const struct tw_tracee *tracee, int32_t tid);
struct tw_process *tw_tracee_process(const struct tw_tracee *tracee, int32_t pid);

typedef TW_VEC(int32_t) tw_tids;
// Appends the threads of a process. The newest may not be in `tasks` yet.
bool tw_tracee_threads(struct tw_tracee *tracee, const struct tw_process *process, tw_tids *out,
		       struct tw_error *err);

// Reading the registers stops the thread, until tw_tracee_release. Setting RIP moves it.
bool tw_tracee_registers(struct tw_tracee *tracee, int32_t tid, struct user_regs_struct *out,
			 struct tw_error *err);
bool tw_tracee_set_registers(struct tw_tracee *tracee, int32_t tid,
			     const struct user_regs_struct *registers, struct tw_error *err);
void tw_tracee_release(struct tw_tracee *tracee, int32_t tid);
// Why the last call failed: ESRCH if its thread has ended or called exec; EBUSY if that could not
// be stopped or could not run, or was released by its deadline. 0 if the guardian reported no
// failure.
int tw_tracee_last_error(const struct tw_tracee *tracee);

// Makes a thread run one system call, which must not block, and leaves it as it was.
// `result` is the kernel's: -errno on failure. The program's seccomp filter applies.
bool tw_tracee_syscall(struct tw_tracee *tracee, const struct tw_task *task, long number,
		       const uint64_t args[6], int64_t *result, struct tw_error *err);
// Hands over the file of the last mmap of TW_NEW_MEMFD. -1 if no descriptor was left for it.
int tw_tracee_take_memfd(struct tw_tracee *tracee);

// These work at any time, on read-only pages too. What is written is never restored.
bool tw_tracee_read(const struct tw_process *process, uint64_t address, void *bytes, size_t len,
		    struct tw_error *err);
bool tw_tracee_write(const struct tw_process *process, uint64_t address, const void *bytes,
		     size_t len, struct tw_error *err);

// The guardian undoes patches when the recording ends or tickwise dies: newest first, in forked
// children too, and only where they are unchanged. This one is written at once, with no pause.
bool tw_tracee_patch(struct tw_tracee *tracee, const struct tw_process *process,
		     const struct tw_patch *patch, struct tw_error *err);

struct tw_code_change {
	TW_VEC(struct tw_patch) patches;  // with their originals
	TW_VEC(struct tw_detour) detours; // by address: for threads that stand where a patch goes
	// A thread that waits at the event of loading this code, which none has run; or 0. There is
	// then no pause.
	int32_t loader;
};

// Writes all patches in one pause of the process, and sets `tsc` to a time within it. `tsc` is 0 if
// nothing was written, because the code no longer holds the originals.
bool tw_tracee_change_code(struct tw_tracee *tracee, const struct tw_process *process,
			   const struct tw_code_change *change, uint64_t *tsc,
			   struct tw_error *err);
// Undoes the patches in these ranges, which rise, in one pause of the process.
bool tw_tracee_revert_code(struct tw_tracee *tracee, const struct tw_process *process,
			   const struct tw_patch_range *ranges, size_t count, struct tw_error *err);
// Resumes a thread at an INT3 of ours, which takes a pause of its process. That may be null.
void tw_tracee_step_over(struct tw_tracee *tracee, int32_t tid);
// Names the word that limits how long probes wait for tickwise. The guardian zeroes it for as long
// as tickwise is stopped, and then puts `ticks` back.
void tw_tracee_share_timeout(struct tw_tracee *tracee, const struct tw_process *process,
			     uint64_t address, uint64_t ticks);
// Whether patched code has its original bytes again, as when the program has had it read from its
// file.
bool tw_tracee_has_lost_patches(struct tw_tracee *tracee, const struct tw_process *process);
// The module was unmapped, so its patches must not be undone.
void tw_tracee_forget_patches(struct tw_tracee *tracee, const struct tw_process *process,
			      const struct tw_module *module);
