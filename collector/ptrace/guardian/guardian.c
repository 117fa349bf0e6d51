#include "collector/ptrace/guardian/guardian.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/deadlines.h"
#include "collector/ptrace/guardian/detach.h"
#include "collector/ptrace/guardian/give_back.h"
#include "collector/ptrace/guardian/provision.h"
#include "collector/ptrace/guardian/reaping.h"
#include "collector/ptrace/guardian/requests.h"
#include "collector/ptrace/guardian/stops.h"
#include "collector/ptrace/procfs.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define STEPS_PER_POLL 32
#define STEP_WAIT_US 20000
#define MAX_UNREAD_BYTES (64u << 20)
// How long tickwise is kept waiting for the last threads to be detached.
#define FAREWELL_NS (100 * TW_MS)
// And before that, for threads that get little CPU time to leave injected code.
#define GIVE_BACK_NS (5000 * TW_MS)

static struct tw_tracer tracer;
static int child_signals; // a signalfd

static void on_alarm(int signal)
{
	(void)signal;
}

static void set_alarm(long microseconds)
{
	struct timeval period = { .tv_usec = microseconds };
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
}

// While a single step is under way waitpid returns soon, so skip poll(), unless a tracee is waiting
// for a request from tickwise. An alarm ends the wait if the thread is frozen, or in a page fault.
static void serve_steps(void)
{
	if (!tracer.stepping || tracer.reported)
		return;
	set_alarm(STEP_WAIT_US);
	for (int i = 0; i < STEPS_PER_POLL && tracer.stepping && !tracer.reported; i++) {
		int status;
		int32_t tid = tw_reap(&tracer, -1, &status, 0);
		if (tid > 0)
			tw_tracer_handle(&tracer, tid, status);
		else
			tracer.stepping = 0;
		if (tracer.by_tid.len > 1)
			tw_tracer_poll(&tracer);
	}
	set_alarm(0);
}

// Waits for work, and does all but requests. Returns whether the socket is readable.
static bool iterate(int socket)
{
	struct pollfd watched[] = {
		{ .fd = socket, .events = POLLIN | (tracer.outbox.queue.len ? POLLOUT : 0) },
		{ .fd = child_signals, .events = POLLIN },
	};
	tw_provision(&tracer);
	uint64_t now = tw_guardian_clock();
	uint64_t until = TW_MIN(tracer.next_deadline, tracer.next_scan ?: UINT64_MAX);
	struct timespec timeout = tw_timespec(TW_MAX(until, now) - now);
	ppoll(watched, TW_COUNT(watched), &timeout, NULL);
	if (watched[0].revents & POLLOUT)
		tw_outbox_flush(&tracer.outbox);
	struct signalfd_siginfo info;
	if (watched[1].revents && read(child_signals, &info, sizeof(info)) > 0)
		tw_tracer_signalled(&tracer, (int32_t)info.ssi_pid);
	if (tracer.next_scan && tw_guardian_clock() >= tracer.next_scan)
		tw_tracer_poll(&tracer);
	serve_steps();
	if (tw_guardian_clock() >= tracer.next_deadline)
		tw_deadlines_run(&tracer);
	if (tracer.detaching && tw_detach_is_due(&tracer))
		tw_detach_all(&tracer);
	if (tracer.detaching)
		tw_detach_continue(&tracer);
	return watched[0].revents & ~POLLOUT;
}

// A new recording must not find a thread in the stubs of the last.
static void finish_giving_back(void)
{
	for (uint64_t limit = tw_guardian_clock() + GIVE_BACK_NS;
	     tw_give_back_is_near(&tracer) && tw_guardian_clock() < limit;)
		iterate(-1);
	tw_provision_end(&tracer);
}

static bool any_awaits_cpu(void)
{
	tw_map_each(slot, &tracer.by_tid) {
		const struct tw_lwp *tracee = tw_lwp_of(slot);
		char state = tw_procfs_state(tracee->tid, NULL);
		bool stays = tracee->disarmed &&
			     (tracee->waits_to_give_back || tw_lwp_is_parked(tracee));
		if (tracee->waits_for_parents || (!stays && (state == 'R' || state == 't')))
			return true;
	}
	return false;
}

static void serve_recording(void)
{
	while (!iterate(tracer.outbox.socket) || tw_requests_serve(&tracer)) {
		struct tw_buffer *unread = &tracer.outbox.queue;
		bool overflows = tracer.stalled_at && unread->len >= MAX_UNREAD_BYTES;
		if (tracer.detaching || (!overflows && !unread->failed))
			continue;
		unread->failed = false;
		tw_detach_all(&tracer);
		tw_tracer_send_event(&tracer,
				     &(struct tw_ptrace_event){ .kind = TW_PTRACE_GAVE_UP });
	}
	tw_detach_all(&tracer);
	tw_outbox_clear(&tracer.outbox);
	tracer.stalled_at = tracer.unreported = 0;
	if (!tw_procfs_has_ended(tracer.client.pid))
		finish_giving_back();
	for (uint64_t began = tw_guardian_clock(); tracer.by_tid.len; iterate(-1)) {
		uint64_t waited = tw_guardian_clock() - began;
		// If tickwise is dead, the next may be waiting to take us over.
		if (waited > FAREWELL_NS && (waited > TW_STARVED_NS || !any_awaits_cpu() ||
					     tw_procfs_has_ended(tracer.client.pid)))
			break;
	}
}

// Returns true if another tickwise has taken us over, and false once all threads are detached.
static bool linger(void)
{
	int ends[2] = { -1, -1 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0) {
		dup2(ends[1], TW_HANDOVER_FD);
		close(ends[1]);
		send(ends[0], "", 1, MSG_NOSIGNAL);
	}
	struct tw_message farewell = { .kind = TW_MESSAGE_LINGERING, .count = tracer.by_tid.len };
	tw_outbox_send(&tracer.outbox, &farewell, TW_MESSAGE_HEAD);
	tw_outbox_clear(&tracer.outbox);
	close(tracer.outbox.socket);
	tracer.outbox.socket = ends[0];
	while (tracer.by_tid.len)
		if (iterate(ends[0])) {
			dup2(child_signals, TW_HANDOVER_FD);
			finish_giving_back();
			return true;
		}
	return false;
}

static void main_loop(int socket)
{
	tracer.outbox.socket = socket;
	tracer.client.pid = getppid();
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	child_signals = signalfd(-1, &child, SFD_NONBLOCK);
	if (child_signals < 0)
		return;
	dup2(child_signals, TW_HANDOVER_FD); // reserves the number
	do
		serve_recording();
	while (tracer.by_tid.len && linger());
}

// Where the kernel schedules sessions as groups, a new session loses the priority that the user has
// given to tickwise. Stopped threads wait for us, so we claim it again.
static void start_session(void)
{
	setsid();
	int priority = getpriority(PRIO_PROCESS, 0);
	tw_cleanup(tw_close_fd) int fd = priority < 0 ? open("/proc/self/autogroup", O_WRONLY) : -1;
	char text[16];
	if (fd >= 0)
		(void)!write(fd, text, snprintf(text, sizeof(text), "%d", priority));
}

// No signal sent to tickwise by its terminal, process group or name reaches the guardian.
_Noreturn static void become_guardian(int socket)
{
	sigset_t all;
	sigfillset(&all);
	sigdelset(&all, SIGALRM);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	start_session();
	prctl(PR_SET_NAME, TW_GUARDIAN_NAME);
	(void)!chdir("/");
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
