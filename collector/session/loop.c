#include "collector/session/loop.h"

#include "collector/ptrace/guardian/client.h"
#include "collector/session/events.h"
#include "collector/triggers/triggers.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#define NEVER UINT64_MAX
#define NS_PER_MS 1000000ull
#define NS_PER_S 1000000000ull
// How often to look at what gives no event: a count of typical calls, or a muted call's frame.
#define POLL_NS (2 * NS_PER_MS)

// Runs by the monotonic clock, or by the instructions that have been stepped.
struct timer {
	enum tw_unit unit;
	uint64_t period, due; // `due` is 0 until recording has begun
};

enum { WATCH_GUARDIAN, WATCH_SIGNALS, WATCH_SOURCE, WATCH_LATENCY, WATCHES };

struct loop {
	struct tw_run *run;
	struct pollfd watched[WATCHES];
	struct timer every, duration, services[2];
};

static uint64_t monotonic_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static struct timer timer_for(struct tw_duration duration)
{
	return (struct timer){ duration.unit, (duration.value + TW_TIME_SCALE - 1) / TW_TIME_SCALE,
			       0 };
}

static bool has_expired(const struct tw_run *run, struct timer *timer)
{
	if (!timer->period)
		return false;
	uint64_t now = timer->unit == TW_UNIT_NS ? monotonic_ns() : tw_run_now(run);
	if (!timer->due)
		timer->due = now + timer->period;
	if (now < timer->due)
		return false;
	timer->due += (now - timer->due) / timer->period * timer->period + timer->period;
	return true;
}

static uint64_t time_to_wait(const struct loop *loop)
{
	if (tw_guardian_queued(loop->run->session.guardian))
		return 0;
	const struct timer *timers[] = { &loop->every, &loop->duration, &loop->services[0],
					 &loop->services[1] };
	uint64_t wait =
		loop->run->snapshots.wants_typical || loop->run->muted_calls ? POLL_NS : NEVER;
	uint64_t now = monotonic_ns();
	for (size_t i = 0; loop->run->recording && i < TW_COUNT(timers); i++)
		if (timers[i]->period && timers[i]->unit == TW_UNIT_NS)
			wait = TW_MIN(wait, timers[i]->due > now ? timers[i]->due - now : 0);
	return wait;
}

static void wait_for_work(struct loop *loop)
{
	size_t index = 0;
	tw_run_each_recorder(recorder, loop->run)
	{
		loop->watched[WATCH_SOURCE + index].fd = loop->run->recording ? recorder->fd : -1;
		loop->services[index++].period = recorder->period_ms * NS_PER_MS;
	}
	uint64_t wait = time_to_wait(loop);
	struct timespec timeout = { (time_t)(wait / NS_PER_S), (long)(wait % NS_PER_S) };
	ppoll(loop->watched, WATCHES, wait == NEVER ? NULL : &timeout, NULL);
}

static bool serve_guardian(struct tw_run *run, struct tw_error *err)
{
	const struct tw_message *message;
	if (!tw_guardian_next(run->session.guardian, &message, err))
		return false;
	if (message && message->kind == TW_MESSAGE_STEPS)
		return tw_recorder_try(run->session.source, stepped, message->steps, message->count,
				       err);
	return !message || tw_events_handle(run, &message->event, err);
}

// Takes in all that the guardian has seen so far, so that a snapshot reaches up to now.
static bool catch_up(struct tw_run *run, struct tw_error *err)
{
	struct tw_guardian *guardian = run->session.guardian;
	tw_guardian_call(guardian, TW_REQUEST_FLUSH, 0, NULL, 0);
	for (size_t left = tw_guardian_queued(guardian); left && !run->ending; left--)
		if (!serve_guardian(run, err))
			return false;
	return true;
}

static bool take_now(struct tw_run *run, enum tw_reason reason, struct tw_error *err)
{
	if (!catch_up(run, err))
		return false;
	struct tw_snapshot facts = { .reason = reason, .time = tw_run_now(run) };
	return !run->recording || run->ending || run->snapshots.wants_typical ||
	       tw_snapshots_take(run, facts, 0, err);
}

static bool end_now(struct tw_run *run, enum tw_reason reason, struct tw_error *err)
{
	bool caught_up = catch_up(run, err);
	tw_run_end(run, reason, 0, 0);
	return caught_up;
}

static bool serve_signal(struct loop *loop, struct tw_error *err)
{
	struct signalfd_siginfo info;
	if (read(loop->watched[WATCH_SIGNALS].fd, &info, sizeof(info)) != sizeof(info))
		return true;
	switch (info.ssi_signo) {
	case SIGUSR2:
		return take_now(loop->run, TW_REASON_SIGNAL, err);
	case SIGINT:
	case SIGTERM:
	case SIGHUP:
	case SIGQUIT:
		loop->run->interrupted = info.ssi_code != SI_KERNEL;
		return end_now(loop->run, TW_REASON_SIGNAL, err);
	default:
		return true;
	}
}

static bool serve_recorders(struct loop *loop, struct tw_error *err)
{
	size_t index = 0;
	tw_run_each_recorder(recorder, loop->run)
	{
		bool due = has_expired(loop->run, &loop->services[index]);
		if ((due || loop->watched[WATCH_SOURCE + index].revents) &&
		    !tw_recorder_try(recorder, service, err))
			return false;
		index++;
	}
	return true;
}

static bool serve_timers(struct loop *loop, struct tw_error *err)
{
	if (loop->run->muted_calls)
		tw_triggers_check_muted(loop->run);
	if (has_expired(loop->run, &loop->duration))
		return end_now(loop->run, TW_REASON_DURATION, err);
	return !has_expired(loop->run, &loop->every) ||
	       take_now(loop->run, TW_REASON_INTERVAL, err);
}

static bool turn(struct loop *loop, struct tw_error *err)
{
	struct tw_run *run = loop->run;
	wait_for_work(loop);
	if (loop->watched[WATCH_SIGNALS].revents && !serve_signal(loop, err))
		return false;
	if (!run->ending && !serve_guardian(run, err))
		return false;
	if (!run->recording || run->ending)
		return true;
	return serve_recorders(loop, err) && serve_timers(loop, err) &&
	       (run->ending || tw_snapshots_write(run, err));
}

bool tw_loop(struct tw_run *run, int signal_fd, struct tw_error *err)
{
	struct loop loop = { .run = run,
			     .every = timer_for(run->session.options->every),
			     .duration = timer_for(run->session.options->duration) };
	for (size_t i = 0; i < WATCHES; i++)
		loop.watched[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	loop.watched[WATCH_GUARDIAN].fd = tw_guardian_fd(run->session.guardian);
	loop.watched[WATCH_SIGNALS].fd = signal_fd;
	while (!run->ending)
		if (!turn(&loop, err))
			return false;
	return true;
}
