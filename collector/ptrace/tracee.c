#include "collector/ptrace/tracee.h"

#include "base/page.h"
#include "base/tsc.h"
#include "collector/ptrace/client.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct tw_task *tw_tracee_task(const struct tw_tracee *tracee, int32_t tid)
{
	const uint64_t *found = tw_map_find(&tracee->task_by_tid, tid);
	return found ? (struct tw_task *)(uintptr_t)*found : NULL;
}

struct tw_process *tw_tracee_process(const struct tw_tracee *tracee, int32_t pid)
{
	const struct tw_task *leader = tw_tracee_task(tracee, pid);
	if (leader)
		return leader->process;
	tw_vec_each(process, &tracee->processes)
		if ((*process)->pid == pid)
			return *process;
	return NULL;
}

bool tw_tracee_threads(struct tw_tracee *tracee, const struct tw_process *process, tw_tids *out,
		       struct tw_error *err)
{
	for (uint64_t listed = 0;; listed += TW_MAX_TIDS) {
		const struct tw_message *reply =
			tw_guardian_call(tracee->guardian, TW_REQUEST_THREADS, process->pid,
					 &listed, sizeof(listed));
		if (!reply)
			return tw_fail_errno(err, "cannot list the threads of %d", process->pid);
		for (size_t i = 0; i < reply->count; i++)
			if (!tw_vec_push(out, reply->tids[i]))
				return tw_fail_memory(err);
		if (reply->count < TW_MAX_TIDS)
			return true;
	}
}

bool tw_tracee_registers(struct tw_tracee *tracee, int32_t tid, struct user_regs_struct *out,
			 struct tw_error *err)
{
	const struct tw_message *reply =
		tw_guardian_call(tracee->guardian, TW_REQUEST_GET_REGISTERS, tid, NULL, 0);
	if (!reply)
		return tw_fail_errno(err, "cannot read the registers of thread %d", tid);
	*out = reply->registers;
	return true;
}

bool tw_tracee_set_registers(struct tw_tracee *tracee, int32_t tid,
			     const struct user_regs_struct *registers, struct tw_error *err)
{
	return tw_guardian_call(tracee->guardian, TW_REQUEST_SET_REGISTERS, tid, registers,
				sizeof(*registers)) ||
	       tw_fail_errno(err, "cannot set the registers of thread %d", tid);
}

void tw_tracee_release(struct tw_tracee *tracee, int32_t tid)
{
	tw_guardian_send(tracee->guardian, TW_REQUEST_RELEASE, tid, NULL, 0);
}

int tw_tracee_last_error(const struct tw_tracee *tracee)
{
	return (int)tracee->guardian->received.error;
}

static uint64_t find_syscall_in(const struct tw_process *process, const struct tw_module *module)
{
	uint8_t page[TW_PAGE_BYTES];
	struct tw_error ignored;
	for (uint64_t at = module->start; at < module->end; at += sizeof(page)) {
		const uint8_t *found = tw_tracee_read(process, at, page, sizeof(page), &ignored)
					       ? memmem(page, sizeof(page), "\x0f\x05", 2)
					       : NULL;
		if (found)
			return at + (found - page);
	}
	return 0;
}

// The vDSO is never patched or unloaded, but a kernel may be booted without it.
static uint64_t find_syscall(const struct tw_process *process)
{
	uint64_t found = 0;
	tw_vec_each(module, &process->modules)
		if (!strcmp((*module)->name, "[vdso]"))
			found = find_syscall_in(process, *module);
	tw_vec_each(module, &process->modules)
		if (!found && (*module)->image)
			found = find_syscall_in(process, *module);
	return found;
}

bool tw_tracee_syscall(struct tw_tracee *tracee, const struct tw_task *task, long number,
		       const uint64_t args[6], int64_t *result, struct tw_error *err)
{
	struct tw_process *process = task->process;
	if (!process->syscall_instruction)
		process->syscall_instruction = find_syscall(process);
	struct tw_syscall call = { .number = number, .instruction = process->syscall_instruction };
	memcpy(call.args, args, sizeof(call.args));
	const struct tw_message *reply = tw_guardian_call(tracee->guardian, TW_REQUEST_SYSCALL,
							  task->tid, &call, sizeof(call));
	if (!reply && errno == EBUSY)
		return tw_fail(
			err, TW_UNAVAILABLE, "try again once it can run",
			"thread %d is frozen or blocked, and does not finish system call %ld",
			task->tid, number);
	if (!reply)
		return tw_fail_errno(err, "cannot run system call %ld in thread %d", number,
				     task->tid);
	*result = reply->result;
	return true;
}

int tw_tracee_take_memfd(struct tw_tracee *tracee)
{
	bool arrived = tracee->guardian->has_memfd;
	tracee->guardian->has_memfd = false;
	errno = arrived ? 0 : EMFILE;
	return arrived ? tracee->guardian->memfd : -1;
}

static bool fail_access(const struct tw_process *process, const char *verb, uint64_t address,
			struct tw_error *err)
{
	return tw_fail(err, TW_SYSTEM, "", "cannot %s the memory of process %d at %#lx", verb,
		       process->pid, address);
}

bool tw_tracee_read(const struct tw_process *process, uint64_t address, void *bytes, size_t len,
		    struct tw_error *err)
{
	return pread(process->memory_fd, bytes, len, (off_t)address) == (ssize_t)len ||
	       fail_access(process, "read", address, err);
}

bool tw_tracee_write(const struct tw_process *process, uint64_t address, const void *bytes,
		     size_t len, struct tw_error *err)
{
	return pwrite(process->memory_fd, bytes, len, (off_t)address) == (ssize_t)len ||
	       fail_access(process, "write", address, err);
}

static bool fail_patching(const struct tw_process *process, struct tw_error *err)
{
	if (errno == EFAULT)
		return tw_fail(
			err, TW_UNAVAILABLE,
			"use --source step, or --source pt without --slower-than and --slowest",
			"the code of process %d cannot be written: it may be in shared memory or on hugetlbfs",
			process->pid);
	return tw_fail_errno(err, "cannot patch the code of process %d", process->pid);
}

bool tw_tracee_patch(struct tw_tracee *tracee, const struct tw_process *process,
		     const struct tw_patch *patch, struct tw_error *err)
{
	return tw_guardian_call(tracee->guardian, TW_REQUEST_PATCH, process->pid, patch,
				sizeof(*patch)) ||
	       fail_patching(process, err);
}

static bool stage(struct tw_tracee *tracee, const struct tw_process *process,
		  enum tw_request_kind kind, const void *items, size_t len)
{
	const size_t most = TW_MAX_PATCHES * sizeof(struct tw_patch);
	_Static_assert(sizeof(struct tw_patch) % sizeof(struct tw_detour) == 0, "parts are whole");
	for (size_t sent = 0; sent < len; sent += most)
		if (!tw_guardian_call(tracee->guardian, kind, process->pid,
				      (const char *)items + sent, TW_MIN(len - sent, most)))
			return false;
	return true;
}

// Makes a request that pauses the process, and notes that in its threads' histories.
static const struct tw_message *call_with_pause(struct tw_tracee *tracee, enum tw_request_kind kind,
						int32_t id, uint64_t argument)
{
	const struct tw_message *reply =
		tw_guardian_call(tracee->guardian, kind, id, &argument, sizeof(argument));
	for (size_t i = 0; reply && i < reply->pause.count; i++) {
		struct tw_task *task = tw_tracee_task(tracee, reply->pause.threads[i].tid);
		if (task)
			tw_task_add_hold_until(task, reply->pause.threads[i].start,
					       reply->pause.end);
	}
	return reply;
}

bool tw_tracee_change_code(struct tw_tracee *tracee, const struct tw_process *process,
			   const struct tw_code_change *change, uint64_t *tsc, struct tw_error *err)
{
	if (!stage(tracee, process, TW_REQUEST_STAGE_PATCHES, change->patches.items,
		   change->patches.len * sizeof(struct tw_patch)) ||
	    !stage(tracee, process, TW_REQUEST_STAGE_DETOURS, change->detours.items,
		   change->detours.len * sizeof(struct tw_detour)))
		return fail_patching(process, err);
	const struct tw_message *reply =
		call_with_pause(tracee, TW_REQUEST_COMMIT, process->pid, change->loader);
	*tsc = !reply ? 0 : reply->pause.end ? reply->pause.end : tw_rdtsc();
	return reply || errno == ESTALE || fail_patching(process, err);
}

bool tw_tracee_revert_code(struct tw_tracee *tracee, const struct tw_process *process,
			   const struct tw_patch_range *ranges, size_t count, struct tw_error *err)
{
	return (stage(tracee, process, TW_REQUEST_STAGE_RANGES, ranges, count * sizeof(*ranges)) &&
		call_with_pause(tracee, TW_REQUEST_REVERT, process->pid, 0)) ||
	       fail_patching(process, err);
}

void tw_tracee_step_over(struct tw_tracee *tracee, int32_t tid)
{
	call_with_pause(tracee, TW_REQUEST_STEP_OVER, tid, 0);
}

void tw_tracee_share_timeout(struct tw_tracee *tracee, const struct tw_process *process,
			     uint64_t address, uint64_t ticks)
{
	uint64_t body[] = { address, ticks };
	tw_guardian_send(tracee->guardian, TW_REQUEST_TIMEOUT, process->pid, body, sizeof(body));
}

bool tw_tracee_has_lost_patches(struct tw_tracee *tracee, const struct tw_process *process)
{
	const struct tw_message *reply =
		tw_guardian_call(tracee->guardian, TW_REQUEST_LOST_PATCHES, process->pid, NULL, 0);
	return reply && reply->result;
}

void tw_tracee_forget_patches(struct tw_tracee *tracee, const struct tw_process *process,
			      const struct tw_module *module)
{
	uint64_t range[] = { module->start, module->end };
	tw_guardian_send(tracee->guardian, TW_REQUEST_FORGET, process->pid, range, sizeof(range));
}
