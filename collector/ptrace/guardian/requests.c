#include "collector/ptrace/guardian/requests.h"

#include "collector/ptrace/guardian/deadlines.h"
#include "collector/ptrace/guardian/inject.h"
#include "collector/ptrace/guardian/patching.h"
#include "collector/ptrace/guardian/quiesce.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/seize.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static struct tw_staging staging;

// Null also if tickwise means a program that the thread has since replaced.
static struct tw_lwp *if_meant(struct tw_lwp *tracee, const struct tw_request *request)
{
	return tracee && tracee->memory && !tracee->leaving && tracee->exec_serial <= request->seen
		       ? tracee
		       : NULL;
}

// Finds a thread by tid, or any thread of a process: its leader may have exited.
static struct tw_lwp *find_any(const struct tw_tracer *tracer, int32_t id)
{
	struct tw_lwp *tracee = tw_tracer_find(tracer, id);
	if (tracee)
		return tracee;
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->pid == id)
			return tw_lwp_of(slot);
	return NULL;
}

// Whether the thread still stands at an event that tickwise has taken up.
static bool is_awaiting(const struct tw_lwp *tracee, const struct tw_request *request)
{
	return tracee->reported && tracee->state == TW_LWP_STOPPED &&
	       tracee->event.serial <= request->seen;
}

static void list_threads(const struct tw_tracer *tracer, int32_t pid, uint64_t skip,
			 struct tw_message *reply)
{
	tw_map_each(slot, &tracer->by_tid) {
		if (tw_lwp_of(slot)->pid != pid)
			continue;
		if (skip)
			skip--;
		else if (reply->count < TW_MAX_TIDS)
			reply->tids[reply->count++] = tw_lwp_of(slot)->tid;
	}
}

// The child of a fork that was under way at the attach is not traced, and an INT3 would kill it. So
// the threads are paused for the first INT3, which lets any such fork finish.
static int add_trap(struct tw_tracer *tracer, struct tw_memory *memory, uint64_t address)
{
	if (!tracer->attaching || memory->traps.len)
		return tw_memory_add_trap(memory, address);
	tw_quiesce_begin(tracer, memory);
	int error = tw_memory_add_trap(memory, address);
	tw_quiesce_end(tracer, NULL);
	return error;
}

static int serve_memory(struct tw_tracer *tracer, const struct tw_request *request, size_t body,
			struct tw_message *reply)
{
	const struct tw_lwp *tracee = if_meant(find_any(tracer, request->tid), request);
	if (!tracee)
		return ESRCH;
	switch (request->kind) {
	case TW_REQUEST_FORGET:
		tw_memory_forget(tracee->memory, request->args[0], request->args[1]);
		return 0;
	case TW_REQUEST_TIMEOUT:
		tracee->memory->timeout =
			(struct tw_probe_timeout){ request->args[0], request->args[1] };
		return 0;
	case TW_REQUEST_THREADS:
		list_threads(tracer, tracee->pid, request->args[0], reply);
		return 0;
	case TW_REQUEST_TRAP:
		return add_trap(tracer, tracee->memory, request->args[0]);
	case TW_REQUEST_PATCH:
		return tw_memory_patch(tracee->memory, request->patches);
	case TW_REQUEST_LOST_PATCHES:
		reply->result = tw_memory_has_lost_patches(tracee->memory);
		return 0;
	case TW_REQUEST_COMMIT: {
		// Code stays unused only while the thread that loads it waits.
		const struct tw_lwp *loader = tw_tracer_find(tracer, (int32_t)request->args[0]);
		bool unused = loader && is_awaiting(loader, request);
		return tw_patching_commit(tracer, tracee->memory, &staging, unused, &reply->pause);
	}
	case TW_REQUEST_REVERT:
		return tw_patching_revert(tracer, tracee->memory, &staging, &reply->pause);
	default:
		return tw_patching_stage(&staging, tracee->memory, request, body);
	}
}

static void set_mode(struct tw_lwp *tracee, const struct tw_thread_mode *mode)
{
	struct tw_thread_mode *old = &tracee->mode;
	bool same = !memcmp(old->breakpoints, mode->breakpoints, sizeof(old->breakpoints)) &&
		    old->stepped == mode->stepped;
	bool parked = tw_lwp_is_parked(tracee);
	if (!same && tracee->state != TW_LWP_STOPPED && !parked)
		tw_lwp_interrupt(tracee);
	tracee->mode_changed |= !same;
	*old = *mode;
}

static void release(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tracee->held = false;
	if (tracee->state == TW_LWP_STOPPED)
		tw_tracer_proceed(tracer, tracee, 0);
}

static int get_registers(struct tw_tracer *tracer, int32_t tid, struct user_regs_struct *out)
{
	if (!tw_quiesce_thread(tracer, tid))
		return errno;
	return ptrace(PTRACE_GETREGS, tid, NULL, out) ? ESRCH : 0;
}

// Once a deadline has released the thread, the registers that tickwise read are out of date.
static int set_registers(struct tw_lwp *tracee, const struct user_regs_struct *registers)
{
	if (!tracee->held)
		return EBUSY;
	if (registers->gs_base != tracee->registers.gs_base)
		tracee->given_gs = registers->gs_base;
	tracee->inherited_gs = false;
	tracee->registers = *registers;
	tw_lwp_store_registers(tracee);
	return 0;
}

static int run_syscall(struct tw_tracer *tracer, struct tw_lwp *tracee,
		       const struct tw_request *request, int64_t *result)
{
	bool was_held = tracee->held;
	tracee = tw_quiesce_thread(tracer, request->tid);
	if (!tracee)
		return errno;
	int fd = -1;
	const struct tw_syscall *call = &request->syscall;
	int error = call->number == SYS_mmap && call->args[4] == TW_NEW_MEMFD
			    ? tw_inject_shared_mapping(tracer, tracee, call, result, &fd)
			    : tw_inject_syscall(tracer, tracee, call, result);
	if (fd >= 0)
		tw_outbox_enclose(&tracer->outbox, fd);
	if (!error && !was_held)
		release(tracer, tracee);
	return error;
}

static int serve_thread(struct tw_tracer *tracer, const struct tw_request *request,
			struct tw_message *reply)
{
	struct tw_lwp *tracee = if_meant(tw_tracer_find(tracer, request->tid), request);
	if (!tracee)
		return ESRCH;
	switch (request->kind) {
	case TW_REQUEST_SET_MODE:
		set_mode(tracee, &request->mode);
		return 0;
	case TW_REQUEST_RESUME:
		tracee->awaits_setup = false;
		if (is_awaiting(tracee, request))
			tw_tracer_set_reported(tracer, tracee, false);
		release(tracer, tracee);
		return 0;
	case TW_REQUEST_RELEASE:
		release(tracer, tracee);
		return 0;
	case TW_REQUEST_GET_REGISTERS:
		return get_registers(tracer, request->tid, &reply->registers);
	case TW_REQUEST_SET_REGISTERS:
		return set_registers(tracee, &request->registers);
	case TW_REQUEST_SYSCALL:
		return run_syscall(tracer, tracee, request, &reply->result);
	default:
		if (is_awaiting(tracee, request))
			tw_step_over_trap(tracer, tracee, &reply->pause);
		else
			release(tracer, tracee);
		return 0;
	}
}

static int serve(struct tw_tracer *tracer, const struct tw_request *request, size_t body,
		 struct tw_message *reply)
{
	switch (request->kind) {
	case TW_REQUEST_SEIZE_CHILD:
		return tw_seize_child(tracer, request->tid);
	case TW_REQUEST_ATTACH:
		tw_staging_free(&staging);
		tracer->client.pid = (int32_t)request->args[0];
		tracer->attaching = true;
		tracer->detaching = false;
		return tw_seize_process(tracer, request->tid);
	case TW_REQUEST_READY:
		tracer->attaching = false;
		return 0;
	case TW_REQUEST_RELEASED_AT: {
		// Of a thread that has ended since, only the last release of any is known.
		const struct tw_lwp *tracee =
			if_meant(tw_tracer_find(tracer, request->tid), request);
		reply->result = (int64_t)(tracee ? tracee->released_tsc : tracer->released_tsc);
		return 0;
	}
	case TW_REQUEST_SET_STEPPING:
		tracer->steps.settings = request->stepping;
		tracer->steps.outbox = tracer->detaching ? NULL : &tracer->outbox;
		return 0;
	case TW_REQUEST_FLUSH:
		return 0;
	case TW_REQUEST_FORGET:
	case TW_REQUEST_TIMEOUT:
	case TW_REQUEST_THREADS:
	case TW_REQUEST_PATCH:
	case TW_REQUEST_LOST_PATCHES:
	case TW_REQUEST_TRAP:
		return serve_memory(tracer, request, body, reply);
	case TW_REQUEST_STAGE_PATCHES:
	case TW_REQUEST_STAGE_DETOURS:
	case TW_REQUEST_STAGE_RANGES:
	case TW_REQUEST_COMMIT:
	case TW_REQUEST_REVERT: {
		int error = serve_memory(tracer, request, body, reply);
		if (error || request->kind >= TW_REQUEST_COMMIT)
			tw_staging_free(&staging);
		return error;
	}
	default:
		return serve_thread(tracer, request, reply);
	}
}

static size_t reply_bytes(enum tw_request_kind kind, const struct tw_message *reply)
{
	if (kind == TW_REQUEST_COMMIT || kind == TW_REQUEST_REVERT || kind == TW_REQUEST_STEP_OVER)
		return offsetof(struct tw_pause, threads) +
		       reply->pause.count * sizeof(struct tw_paused_thread);
	return TW_MAX(sizeof(reply->registers), reply->count * sizeof(int32_t));
}

bool tw_requests_serve(struct tw_tracer *tracer)
{
	static struct tw_request request;
	static struct tw_message reply;
	ssize_t len = recv(tracer->outbox.socket, &request, sizeof(request), MSG_DONTWAIT);
	if (len < (ssize_t)TW_REQUEST_HEAD)
		return len < 0 && errno == EAGAIN;
	tw_deadlines_heard(tracer);
	reply.count = 0;
	reply.pause.end = reply.pause.count = 0;
	reply.error = serve(tracer, &request, len - TW_REQUEST_HEAD, &reply);
	if (request.kind >= TW_REQUEST_SEIZE_CHILD)
		tw_tracer_send(tracer, &reply, reply_bytes(request.kind, &reply));
	return true;
}
