#include "collector/control/loop.h"

#include "collector/control/launch.h"
#include "collector/host/clock.h"
#include "collector/ptrace/client.h"
#include "collector/snapshots/live.h"
#include "collector/snapshots/write.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define NEVER UINT64_MAX
#define NS_PER_MS 1000000ull
#define NS_PER_S 1000000000ull
// How often to check what causes no event: the count of timed calls, and recursing threads.
#define POLL_NS (2 * NS_PER_MS)

// Runs by the monotonic clock, or by the instructions that have been stepped.
struct loop_timer {
	enum tw_unit unit;
	uint64_t period, due; // `due` is 0 until recording has begun
};

// Indexes of the descriptors and of the timers. Each recorder has one of both, from RECORDERS on.
enum { WATCH_GUARDIAN, WATCH_SIGNALS };
enum { TIMER_EVERY, TIMER_DURATION, TIMER_MONITOR };
enum { RECORDERS = 3, SLOTS = RECORDERS + TW_MAX_RECORDERS };

struct main_loop {
	struct tw_session *session;
	struct tw_control *control;
	struct pollfd watched[SLOTS];
	struct loop_timer timers[SLOTS];
	bool interrupted;
};

static struct loop_timer timer_for(struct tw_duration duration)
{
	return (struct loop_timer){ duration.unit,
				    (duration.value + TW_TIME_SCALE - 1) / TW_TIME_SCALE, 0 };
}

static bool has_expired(struct main_loop *loop, size_t index)
{
	struct loop_timer *timer = &loop->timers[index];
	if (!timer->period)
		return false;
	uint64_t now = timer->unit == TW_UNIT_NS ? tw_clock_ns(CLOCK_MONOTONIC)
						 : tw_session_now(loop->session);
	if (!timer->due)
		timer->due = now + timer->period;
	if (now < timer->due)
		return false;
	timer->due += (now - timer->due) / timer->period * timer->period + timer->period;
	return true;
}

static uint64_t time_to_wait(const struct main_loop *loop)
{
	if (tw_guardian_queued(loop->session->tracee.guardian))
		return 0;
	bool polls = loop->control->snapshots->wants_typical || loop->control->triggers->recursing;
	uint64_t wait = polls ? POLL_NS : NEVER, now = tw_clock_ns(CLOCK_MONOTONIC);
	for (const struct loop_timer *timer = loop->timers; timer < loop->timers + SLOTS; timer++)
		if (loop->session->writer && timer->period && timer->unit == TW_UNIT_NS)
			wait = TW_MIN(wait, timer->due > now ? timer->due - now : 0);
	return wait;
}

static void wait_for_work(struct main_loop *loop)
{
	for (size_t i = 0; loop->session->writer && i < loop->session->recorders.len; i++) {
		const struct tw_recorder *recorder = loop->session->recorders.items[i];
		loop->watched[RECORDERS + i].fd = recorder->fd;
		loop->timers[RECORDERS + i].period = recorder->period_ms * NS_PER_MS;
	}
	uint64_t wait = time_to_wait(loop);
	struct timespec timeout = { (time_t)(wait / NS_PER_S), (long)(wait % NS_PER_S) };
	ppoll(loop->watched, SLOTS, wait == NEVER ? NULL : &timeout, NULL);
}

static bool handle_guardian(struct tw_control *control, struct tw_error *err)
{
	const struct tw_message *message;
	if (!tw_guardian_next(control->session->tracee.guardian, &message, err))
		return false;
	if (message && message->kind == TW_MESSAGE_STEPS)
		return control->session->source->history->stepped(
			control->session->source, message->steps, message->count, err);
	return !message || tw_events_handle(control, &message->event, err);
}

// Handles all that the guardian has seen so far, so that a snapshot reaches up to now.
static bool drain_guardian(struct tw_control *control, struct tw_error *err)
{
	struct tw_guardian *guardian = control->session->tracee.guardian;
	tw_guardian_call(guardian, TW_REQUEST_FLUSH, 0, NULL, 0);
	for (size_t left = tw_guardian_queued(guardian); left && !control->session->ending; left--)
		if (!handle_guardian(control, err))
			return false;
	return true;
}

static bool take_now(struct tw_control *control, enum tw_reason reason, struct tw_error *err)
{
	if (!drain_guardian(control, err))
		return false;
	struct tw_snapshot info = { .reason = reason, .time = tw_session_now(control->session) };
	return !control->session->writer || control->session->ending ||
	       control->snapshots->wants_typical ||
	       tw_snapshots_take(control->snapshots, info, 0, err);
}

static bool end_now(struct tw_control *control, enum tw_reason reason, struct tw_error *err)
{
	bool drained = drain_guardian(control, err);
	tw_session_end(control->session, reason, 0, 0);
	return drained;
}

static bool handle_signal(struct main_loop *loop, struct tw_error *err)
{
	struct signalfd_siginfo info;
	if (read(loop->watched[WATCH_SIGNALS].fd, &info, sizeof(info)) != sizeof(info))
		return true;
	if (info.ssi_signo == SIGUSR2)
		return take_now(loop->control, TW_REASON_SIGNAL, err);
	if (!tw_is_quit_signal((int)info.ssi_signo))
		return true;
	loop->interrupted = info.ssi_code != SI_KERNEL;
	return end_now(loop->control, TW_REASON_SIGNAL, err);
}

static bool poll_recorders(struct main_loop *loop, struct tw_error *err)
{
	for (size_t i = 0; i < loop->session->recorders.len; i++) {
		struct tw_recorder *recorder = loop->session->recorders.items[i];
		bool due = has_expired(loop, RECORDERS + i) || loop->watched[RECORDERS + i].revents;
		if (due && !recorder->poll(recorder, err))
			return false;
	}
	return true;
}

static bool handle_timers(struct main_loop *loop, struct tw_error *err)
{
	if (loop->control->triggers->recursing)
		tw_triggers_check_recursing(loop->control->triggers);
	if (has_expired(loop, TIMER_DURATION))
		return end_now(loop->control, TW_REASON_DURATION, err);
	return !has_expired(loop, TIMER_EVERY) || loop->session->triggers_are_off ||
	       take_now(loop->control, TW_REASON_INTERVAL, err);
}

// Passes on the trace that would otherwise wait for the source's next period.
static bool catch_up(struct tw_control *control, struct tw_error *err)
{
	struct tw_session *session = control->session;
	if (session->source->history->stepped)
		return drain_guardian(control, err) && tw_live_drain_all(session, err);
	return session->source->poll(session->source, err) && tw_live_pass_on(session, err);
}

static bool poll_monitor(struct main_loop *loop, struct tw_error *err)
{
	struct tw_control *control = loop->control;
	struct tw_session *session = loop->session;
	struct tw_monitor *monitor = session->options->monitor;
	while (monitor && !session->ending) {
		bool due = has_expired(loop, TIMER_MONITOR);
		if (due && !catch_up(control, err))
			return false;
		struct tw_monitor_state state = { &session->setup, control->snapshots->written,
						  due };
		enum tw_monitor_request request = monitor->poll(monitor, &state);
		if (request == TW_MONITOR_GO_ON)
			break;
		if (request == TW_MONITOR_END)
			return end_now(control, TW_REASON_SIGNAL, err);
		// It names no thread, as the slow call is already some way back in the history.
		struct tw_snapshot info = { .reason = TW_REASON_SLOW,
					    .time = tw_session_now(session) };
		if (!tw_snapshots_take(control->snapshots, info, 0, err) ||
		    !tw_snapshots_write(control->snapshots, err))
			return false;
	}
	return true;
}

static bool iterate(struct main_loop *loop, struct tw_error *err)
{
	struct tw_session *session = loop->session;
	struct tw_control *control = loop->control;
	wait_for_work(loop);
	if (loop->watched[WATCH_SIGNALS].revents && !handle_signal(loop, err))
		return false;
	if (!session->ending && !handle_guardian(control, err))
		return false;
	if (!session->writer || session->ending)
		return true;
	return poll_recorders(loop, err) && handle_timers(loop, err) &&
	       (session->ending || tw_snapshots_write(control->snapshots, err)) &&
	       poll_monitor(loop, err);
}

// The program may have ended while tickwise was stopped. The report of that stall then comes last.
static void note_last_stall(struct tw_control *control)
{
	struct tw_guardian *guardian = control->session->tracee.guardian;
	const struct tw_message *message;
	struct tw_error ignored;
	tw_guardian_call(guardian, TW_REQUEST_FLUSH, 0, NULL, 0);
	while (tw_guardian_queued(guardian) && tw_guardian_next(guardian, &message, &ignored))
		if (message->kind == TW_MESSAGE_EVENT && message->event.kind == TW_PTRACE_STALLED)
			tw_events_note_stall(control, &message->event);
}

bool tw_loop(struct tw_control *control, int signal_fd, bool *interrupted, struct tw_error *err)
{
	struct tw_session *session = control->session;
	struct main_loop loop = { .session = session, .control = control };
	loop.timers[TIMER_EVERY] = timer_for(session->options->every);
	loop.timers[TIMER_DURATION] = timer_for(session->options->duration);
	if (session->options->monitor)
		loop.timers[TIMER_MONITOR] = timer_for(session->options->monitor->interval);
	for (size_t i = 0; i < SLOTS; i++)
		loop.watched[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	loop.watched[WATCH_GUARDIAN].fd = session->tracee.guardian->socket;
	loop.watched[WATCH_SIGNALS].fd = signal_fd;
	while (!session->ending)
		if (!iterate(&loop, err))
			return false;
	struct tw_monitor *monitor = session->options->monitor;
	if (monitor && session->writer)
		monitor->poll(monitor,
			      &(struct tw_monitor_state){ &session->setup,
							  control->snapshots->written, false });
	note_last_stall(control);
	*interrupted = loop.interrupted;
	return true;
}
