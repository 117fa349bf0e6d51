#include "collector/ptrace/guardian/guardian.h"

#include "collector/ptrace/detour.h"
#include "collector/ptrace/guardian/inject.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/seize.h"
#include "collector/ptrace/guardian/stops.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// How long a partial batch of steps may wait before it is sent.
#define FLUSH_MS 20
#define STEPS_PER_POLL 32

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

static void list_threads(const struct tw_tracer *tracer, const struct tw_memory *memory,
			 uint64_t skip, struct tw_message *reply)
{
	tw_map_each(slot, &tracer->by_tid) {
		const struct tw_lwp *tracee = tw_lwp_of(slot);
		if (tracee->memory != memory || tracee->state != TW_LWP_STOPPED)
			continue;
		if (skip)
			skip--;
		else if (reply->count < TW_MAX_TIDS)
			reply->tids[reply->count++] = tracee->tid;
	}
}

static int serve_memory(struct tw_tracer *tracer, const struct tw_request *request, size_t body,
			struct tw_message *reply)
{
	const struct tw_lwp *tracee = find_any(tracer, request->tid);
	if (!tracee || !tracee->memory)
		return ESRCH;
	int error = 0;
	switch (request->kind) {
	case TW_REQUEST_FORGET:
		tw_memory_forget(tracee->memory, request->args[0], request->args[1]);
		return 0;
	case TW_REQUEST_THREADS:
		list_threads(tracer, tracee->memory, request->args[0], reply);
		return 0;
	case TW_REQUEST_TRAP:
		return tw_memory_add_trap(tracee->memory, request->args[0]);
	default:
		for (size_t i = 0; !error && i < body / sizeof(struct tw_patch); i++)
			error = tw_memory_patch(tracee->memory, &request->patches[i]);
		return error;
	}
}

static int serve_thread(struct tw_tracer *tracer, const struct tw_request *request,
			struct tw_message *reply)
{
	struct tw_lwp *tracee = tw_tracer_find(tracer, request->tid);
	if (tracee && request->kind == TW_REQUEST_SET_MODE) {
		tracee->mode = request->mode;
		tracee->mode_changed = true;
		if (tracee->state != TW_LWP_STOPPED)
			tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
		return 0;
	}
	if (!tracee || tracee->state != TW_LWP_STOPPED)
		return ESRCH;
	switch (request->kind) {
	case TW_REQUEST_RESUME:
		tw_tracer_set_reported(tracer, tracee, false);
		tw_tracer_proceed(tracer, tracee, 0);
		return 0;
	case TW_REQUEST_GET_REGISTERS:
		return ptrace(PTRACE_GETREGS, tracee->tid, NULL, &reply->registers) ? ESRCH : 0;
	case TW_REQUEST_SET_REGISTERS:
		tracee->registers = request->registers;
		tw_lwp_store_registers(tracee);
		return 0;
	case TW_REQUEST_SYSCALL:
		return tw_inject_syscall(tracer, tracee, request->args, &reply->result);
	default:
		tw_step_over_trap(tracer, tracee);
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
		return tw_seize_process(tracer, request->tid);
	case TW_REQUEST_STOP_ALL:
		tw_tracer_stop_all(tracer);
		return 0;
	case TW_REQUEST_RESUME_ALL:
		tw_tracer_resume_all(tracer);
		return 0;
	case TW_REQUEST_FLUSH:
		return 0;
	case TW_REQUEST_FORGET:
	case TW_REQUEST_THREADS:
	case TW_REQUEST_PATCH:
	case TW_REQUEST_TRAP:
		return serve_memory(tracer, request, body, reply);
	default:
		return serve_thread(tracer, request, reply);
	}
}

// False when the socket has closed.
static bool serve_requests(struct tw_tracer *tracer)
{
	static struct tw_request request;
	static struct tw_message reply;
	for (;;) {
		ssize_t len = recv(tracer->socket, &request, sizeof(request), MSG_DONTWAIT);
		if (len < 0 && errno == EAGAIN)
			return true;
		if (len < (ssize_t)TW_REQUEST_HEAD)
			return false;
		reply.count = 0;
		reply.error = serve(tracer, &request, len - TW_REQUEST_HEAD, &reply);
		if (request.kind >= TW_REQUEST_SEIZE_CHILD)
			tw_tracer_send(
				tracer, &reply,
				TW_MAX(sizeof(reply.registers), reply.count * sizeof(int32_t)));
	}
}

// Collects all stops before restarting any thread, or waitpid would always favour the same one.
// Returns whether there may be more.
static bool serve_stops(struct tw_tracer *tracer, bool wait_for_one)
{
	static struct {
		int32_t tid;
		int status;
	} stops[4096];
	size_t count = 0;
	for (; count < TW_COUNT(stops); count++) {
		int flags = wait_for_one && !count ? __WALL : __WALL | WNOHANG;
		stops[count].tid = waitpid(-1, &stops[count].status, flags);
		if (stops[count].tid <= 0)
			break;
	}
	for (size_t i = 0; i < count; i++)
		tw_tracer_handle(tracer, stops[i].tid, stops[i].status);
	return count == TW_COUNT(stops);
}

// While a single step is under way waitpid returns soon, so skip poll(), unless a tracee is waiting
// for a request from tickwise.
static void serve_steps(struct tw_tracer *tracer)
{
	for (int i = 0; i < STEPS_PER_POLL && tracer->stepping && !tracer->reported; i++) {
		if (tracer->by_tid.len == 1)
			tw_tracer_wait(tracer);
		else
			serve_stops(tracer, true);
	}
}

static uint64_t find_detour(void *detours, uint64_t address)
{
	const uint64_t *to = tw_map_find(detours, address);
	return to ? *to : 0;
}

// Undoes the changes to the tracee's memory, first moving it off any jump that will be gone.
static void restore_code(struct tw_lwp *tracee)
{
	struct tw_memory *memory = tracee->memory;
	if (memory->detours.len && tracee->state == TW_LWP_STOPPED &&
	    tw_detour_thread(memory->fd, &tracee->registers, find_detour, &memory->detours))
		tw_lwp_store_registers(tracee);
	tw_memory_restore(memory);
}

static void detach_all(struct tw_tracer *tracer)
{
	tw_tracer_stop_all(tracer);
	tracer->detaching = true;
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->memory)
			restore_code(tw_lwp_of(slot));
	// Removing a tracee can move another to a map slot already visited, so repeat.
	for (size_t before = 0; before != tracer->by_tid.len;) {
		before = tracer->by_tid.len;
		tw_tracer_resume_all(tracer);
	}
	// Threads blocked in vfork can stop only now that their children run.
	while (tracer->by_tid.len && tw_tracer_wait(tracer))
		continue;
}

static void main_loop(int socket)
{
	static struct tw_tracer tracer = { .steps.kind = TW_MESSAGE_STEPS };
	tracer.socket = socket;
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	struct pollfd watched[] = {
		{ .fd = socket, .events = POLLIN },
		{ .fd = signalfd(-1, &child, SFD_NONBLOCK), .events = POLLIN },
	};
	while (watched[1].fd >= 0) {
		if (poll(watched, TW_COUNT(watched), tracer.steps.count ? FLUSH_MS : -1) == 0)
			tw_tracer_flush(&tracer);
		if (watched[0].revents && !serve_requests(&tracer))
			break;
		struct signalfd_siginfo info;
		if (watched[1].revents && read(watched[1].fd, &info, sizeof(info)) > 0)
			while (serve_stops(&tracer, false))
				continue;
		serve_steps(&tracer);
	}
	detach_all(&tracer);
}

// No signal sent to tickwise by its terminal, process group or name reaches the guardian.
_Noreturn static void become_guardian(int socket)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	setsid();
	prctl(PR_SET_NAME, "tw-guardian");
	dup2(socket, 0);
	closefrom(1);
	main_loop(0);
	_exit(0);
}

bool tw_guardian_start(struct tw_guardian **out, struct tw_error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return tw_fail_errno(err, "cannot make a socket");
	int32_t pid = fork();
	if (pid == 0)
		become_guardian(ends[1]);
	close(ends[1]);
	*out = pid > 0 ? calloc(1, sizeof(**out)) : NULL;
	if (!*out) {
		tw_error_set_errno(err, "cannot start the guardian process");
		close(ends[0]);
		return false;
	}
	(*out)->pid = pid;
	(*out)->socket = ends[0];
	return true;
}
