/* serve.c: the guardian's main loop, which answers tickwise and outlives it. */
#include "collector/ptrace/guardian/ward.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// How long steps may wait here for more.
#define FLUSH_MS 20
#define STEPS_PER_POLL 32

// A process outlives its leader, so a pid may have to stand for any of its threads.
static struct tw_ward *find_any(const struct tw_wards *wards, int32_t id)
{
	struct tw_ward *ward = tw_ward_find(wards, id);
	if (ward)
		return ward;
	tw_map_each(slot, &wards->by_tid)
		if (tw_ward_of(slot)->pid == id)
			return tw_ward_of(slot);
	return NULL;
}

static void list_threads(const struct tw_wards *wards, const struct tw_memory *memory,
			 uint64_t skip, struct tw_message *reply)
{
	tw_map_each(slot, &wards->by_tid) {
		const struct tw_ward *ward = tw_ward_of(slot);
		if (ward->memory != memory || ward->state != TW_WARD_STOPPED)
			continue;
		if (skip)
			skip--;
		else if (reply->count < TW_MAX_TIDS)
			reply->tids[reply->count++] = ward->tid;
	}
}

static int serve_memory(struct tw_wards *wards, const struct tw_request *request, size_t body,
			struct tw_message *reply)
{
	const struct tw_ward *ward = find_any(wards, request->tid);
	if (!ward || !ward->memory)
		return ESRCH;
	int error = 0;
	switch (request->kind) {
	case TW_REQUEST_FORGET:
		tw_memory_forget(ward->memory, request->args[0], request->args[1]);
		return 0;
	case TW_REQUEST_THREADS:
		list_threads(wards, ward->memory, request->args[0], reply);
		return 0;
	case TW_REQUEST_TRAP:
		return tw_memory_trap(ward->memory, request->args[0]);
	default:
		for (size_t i = 0; !error && i < body / sizeof(struct tw_patch); i++)
			error = tw_memory_patch(ward->memory, &request->patches[i]);
		return error;
	}
}

static int serve_thread(struct tw_wards *wards, const struct tw_request *request,
			struct tw_message *reply)
{
	struct tw_ward *ward = tw_ward_find(wards, request->tid);
	if (ward && request->kind == TW_REQUEST_SET_MODE) {
		ward->plan = request->plan;
		ward->replanned = true;
		if (ward->state != TW_WARD_STOPPED)
			tw_ptrace(PTRACE_INTERRUPT, ward->tid, 0, 0);
		return 0;
	}
	if (!ward || ward->state != TW_WARD_STOPPED)
		return ESRCH;
	switch (request->kind) {
	case TW_REQUEST_RESUME:
		tw_ward_set_awaited(wards, ward, false);
		tw_ward_proceed(wards, ward, 0);
		return 0;
	case TW_REQUEST_GET_REGISTERS:
		return ptrace(PTRACE_GETREGS, ward->tid, NULL, &reply->registers) == 0 ? 0 : ESRCH;
	case TW_REQUEST_SET_REGISTERS:
		ward->registers = request->registers;
		tw_ward_store_registers(ward);
		return 0;
	case TW_REQUEST_SYSCALL:
		return tw_ward_syscall(wards, ward, request->args, &reply->result);
	default:
		tw_ward_step_over(wards, ward);
		return 0;
	}
}

static int serve(struct tw_wards *wards, const struct tw_request *request, size_t body,
		 struct tw_message *reply)
{
	switch (request->kind) {
	case TW_REQUEST_SEIZE_CHILD:
		return tw_wards_follow(wards, request->tid);
	case TW_REQUEST_ATTACH:
		return tw_wards_attach(wards, request->tid);
	case TW_REQUEST_STOP_ALL:
		tw_wards_hold(wards);
		return 0;
	case TW_REQUEST_RESUME_ALL:
		tw_wards_release(wards);
		return 0;
	case TW_REQUEST_FLUSH:
		return 0;
	case TW_REQUEST_FORGET:
	case TW_REQUEST_THREADS:
	case TW_REQUEST_PATCH:
	case TW_REQUEST_TRAP:
		return serve_memory(wards, request, body, reply);
	default:
		return serve_thread(wards, request, reply);
	}
}

// False when it is time to leave.
static bool serve_requests(struct tw_wards *wards)
{
	static struct tw_request request;
	static struct tw_message reply;
	for (;;) {
		ssize_t len = recv(wards->socket, &request, sizeof(request), MSG_DONTWAIT);
		if (len < 0 && errno == EAGAIN)
			return true;
		if (len < (ssize_t)TW_REQUEST_HEAD)
			return false;
		reply.count = 0;
		reply.error = serve(wards, &request, len - TW_REQUEST_HEAD, &reply);
		if (request.kind >= TW_REQUEST_SEIZE_CHILD)
			tw_wards_send(
				wards, &reply,
				TW_MAX(sizeof(reply.registers), reply.count * sizeof(int32_t)));
	}
}

// All stops are gathered before any thread runs again, or wait would always favour the same one.
// Returns whether there may be more.
static bool serve_stops(struct tw_wards *wards, bool wait_for_one)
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
		tw_wards_handle(wards, stops[i].tid, stops[i].status);
	return count == TW_COUNT(stops);
}

// While a step is under way there is no need to poll, as wait will soon return, unless a thread
// needs an answer from tickwise.
static void serve_steps(struct tw_wards *wards)
{
	for (int i = 0; i < STEPS_PER_POLL && wards->stepping && !wards->awaited; i++) {
		if (wards->by_tid.len == 1)
			tw_wards_wait(wards);
		else
			serve_stops(wards, true);
	}
}

static void let_all_go(struct tw_wards *wards)
{
	tw_wards_hold(wards);
	wards->detaching = true;
	tw_map_each(slot, &wards->by_tid)
		if (tw_ward_of(slot)->memory)
			tw_memory_restore(tw_ward_of(slot));
	// A removal may move an entry to a slot that has been passed, so go round again.
	for (size_t before = 0; before != wards->by_tid.len;) {
		before = wards->by_tid.len;
		tw_map_each(slot, &wards->by_tid)
			if (tw_ward_of(slot)->state == TW_WARD_STOPPED)
				tw_ward_proceed(wards, tw_ward_of(slot), 0);
	}
	// Those that wait in vfork stop only now that their children run.
	while (wards->by_tid.len && tw_wards_wait(wards))
		continue;
}

void tw_guardian_serve(int socket)
{
	static struct tw_wards wards = { .steps.kind = TW_MESSAGE_STEPS };
	wards.socket = socket;
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	struct pollfd watched[] = {
		{ .fd = socket, .events = POLLIN },
		{ .fd = signalfd(-1, &child, SFD_NONBLOCK), .events = POLLIN },
	};
	while (watched[1].fd >= 0) {
		if (poll(watched, TW_COUNT(watched), wards.steps.count ? FLUSH_MS : -1) == 0)
			tw_wards_flush(&wards);
		if (watched[0].revents && !serve_requests(&wards))
			break;
		struct signalfd_siginfo info;
		if (watched[1].revents && read(watched[1].fd, &info, sizeof(info)) > 0)
			while (serve_stops(&wards, false))
				continue;
		serve_steps(&wards);
	}
	let_all_go(&wards);
}
