#include "collector/triggers/triggers.h"

#include "base/cleanup.h"
#include "collector/ptrace/client.h"
#include "collector/ptrace/maps.h"
#include "collector/sampler/sampler.h"
#include "collector/triggers/breakpoints.h"

struct tw_followed_call {
	bool open;
	bool skipped;   // a region that --skip leaves out; followed only to find its end
	bool watched;   // the guardian reports when the stack pointer leaves the frame
	bool recursing; // so its entry breakpoint is off for now
	bool is_zone;
	unsigned nested; // zones of the same name that are open inside it
	uint64_t address, args[2];
	uint64_t sp, return_address;
	uint64_t tsc;                    // at its entry
	uint64_t began;                  // perf time
	uint64_t clock;                  // running_time at its entry
	uint64_t stack_start, stack_end; // the mapping of the last stack that was watched
};

static bool has_open_call(const struct tw_task *task)
{
	return task->call && task->call->open;
}

void tw_triggers_send_mode(struct tw_tracee *tracee, const struct tw_task *task)
{
	struct tw_thread_mode mode = { .stepped = task->stepped,
				       .starting = !task->process->loaded };
	const struct tw_followed_call *call = has_open_call(task) ? task->call : NULL;
	bool watched = call && call->watched;
	tw_breakpoints_fill_mode(task->process,
				 watched || (call && call->recursing) ? TW_SITE_CALL : 0, &mode);
	if (call && !call->is_zone)
		mode.breakpoints[TW_RETURN_REGISTER] = call->return_address;
	if (watched) {
		mode.frame = call->sp;
		mode.stack_top = call->stack_end;
	}
	tw_guardian_send(tracee->guardian, TW_REQUEST_SET_MODE, task->tid, &mode, sizeof(mode));
}

static bool is_skipped(struct tw_triggers *triggers)
{
	bool skipped = triggers->skipped < triggers->session->options->skip;
	triggers->skipped += skipped;
	return skipped;
}

static bool fire(struct tw_triggers *triggers, struct tw_snapshot info, uint64_t began,
		 struct tw_error *err)
{
	bool too_fast = info.reason == TW_REASON_SLOW &&
			tw_judged_duration(&info) < triggers->snapshots->min_duration;
	bool wanted =
		!too_fast && !triggers->session->ending && !triggers->snapshots->wants_typical;
	return !wanted || is_skipped(triggers) ||
	       tw_snapshots_take(triggers->snapshots, info, began, err);
}

static struct tw_snapshot snapshot_for(const struct tw_task *task, enum tw_reason reason,
				       uint64_t time, uint64_t address, const uint64_t args[2])
{
	return (struct tw_snapshot){ .reason = reason,
				     .pid = task->process->pid,
				     .tid = task->tid,
				     .time = time,
				     .address = address,
				     .args = { args[0], args[1] },
				     .has_args = true };
}

static bool on_slow_call(void *context, const struct tw_slow_call *call, struct tw_error *err)
{
	struct tw_triggers *triggers = context;
	struct tw_snapshot info = snapshot_for(call->task, TW_REASON_SLOW,
					       tw_session_time(triggers->session, call->end_tsc),
					       call->address, call->args);
	info.duration = call->duration_ns;
	uint64_t began = tw_session_time(triggers->session, call->start_tsc);
	uint64_t off_cpu = tw_sampler_off_cpu(triggers->session, call->task, began, info.time);
	info.off_cpu = TW_MIN(off_cpu, info.duration);
	bool fired = fire(triggers, info, began, err);
	tw_task_add_hold(call->task, call->end_tsc);
	return fired;
}

// The thread's own clock, which stands still while tickwise keeps it stopped.
static uint64_t running_time(const struct tw_session *session, const struct tw_task *task,
			     uint64_t tsc)
{
	return session->caps->has_time ? tw_session_time(session, tsc - task->held_ticks)
				       : task->instructions;
}

static uint64_t read_return_address(const struct tw_task *task, uint64_t sp)
{
	const struct tw_module *module = tw_process_module_at(task->process, task->call->address);
	bool is_32bit = module && module->image && tw_image_is_32bit(module->image);
	uint64_t address = 0;
	struct tw_error ignored;
	tw_tracee_read(task->process, sp, &address, is_32bit ? 4 : 8, &ignored);
	return address;
}

// Whether the return address is still on the stack. Code that runs after a longjmp or a catch soon
// makes a call, which overwrites it.
static bool frame_is_intact(const struct tw_task *task)
{
	return read_return_address(task, task->call->sp) == task->call->return_address;
}

// Has the guardian report when a stepped thread's stack pointer rises above the call's frame.
// Outside the stack's mapping it is on a signal stack or a fiber's, and the call goes on.
static void watch_frame(struct tw_task *task)
{
	struct tw_followed_call *call = task->call;
	if (call->sp < call->stack_start || call->sp >= call->stack_end) {
		tw_cleanup(tw_maps_free) struct tw_maps maps;
		size_t index =
			tw_maps_read(task->tid, &maps) ? tw_maps_from(&maps, call->sp) : SIZE_MAX;
		if (index >= maps.areas.len)
			return;
		call->stack_start = maps.areas.items[index].start;
		call->stack_end = maps.areas.items[index].end;
	}
	call->watched = true;
}

static bool begin_region(struct tw_triggers *triggers, struct tw_task *task, struct tw_error *err)
{
	task->call->skipped = is_skipped(triggers);
	if (task->call->skipped)
		return true;
	task->paused = false;
	task->resumed = tw_session_now(triggers->session);
	triggers->entered_region = true;
	if (!tw_modules_scan(triggers->snapshots->modules, task->process, task->tid, err))
		return false;
	triggers->session->source->history->resume(triggers->session->source, task);
	return true;
}

static void tell_source(struct tw_session *session, struct tw_task *task, uint64_t sp)
{
	if (session->source->history->follow_call)
		session->source->history->follow_call(session->source, task, sp);
}

// Less the time that tickwise held the thread, and what the source has added.
static uint64_t call_duration(const struct tw_session *session, struct tw_task *task, uint64_t tsc)
{
	const struct tw_history_ops *history = session->source->history;
	uint64_t overhead =
		history->call_overhead ? history->call_overhead(session->source, task) : 0;
	uint64_t end = running_time(session, task, tsc - TW_MIN(overhead, tsc - task->call->tsc));
	return end - TW_MIN(task->call->clock, end);
}

static bool open_call(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, bool is_zone, struct tw_error *err)
{
	if (!task->call)
		task->call = calloc(1, sizeof(*task->call));
	struct tw_followed_call *call = task->call;
	if (!call)
		return tw_fail_memory(err);
	*call = (struct tw_followed_call){ .open = true,
					   .is_zone = is_zone,
					   .address = event->ip,
					   .args = { event->args[0], event->args[1] },
					   .sp = event->sp,
					   .tsc = TW_MAX(event->tsc, 1),
					   .began = tw_session_time(triggers->session, event->tsc),
					   .clock = running_time(triggers->session, task,
								 event->tsc),
					   .stack_start = call->stack_start,
					   .stack_end = call->stack_end };
	call->return_address = read_return_address(task, event->sp);
	if (triggers->session->by_region && !begin_region(triggers, task, err))
		return false;
	// The calls in a zone have the same stack pointer as its marker.
	if (!call->skipped)
		tell_source(triggers->session, task, event->sp + (is_zone ? sizeof(uint64_t) : 0));
	if (task->stepped && !is_zone)
		watch_frame(task);
	return true;
}

// `reason` is TW_REASON_TRIGGER if the call has returned. A region ends in any case.
static bool report_call(struct tw_triggers *triggers, struct tw_task *task, enum tw_reason reason,
			uint64_t tsc, struct tw_error *err)
{
	struct tw_session *session = triggers->session;
	struct tw_followed_call *call = task->call;
	call->open = false;
	triggers->recursing -= call->recursing;
	struct tw_snapshot info = snapshot_for(task, reason, tw_session_time(session, tsc),
					       call->address, call->args);
	if (reason == TW_REASON_TRIGGER)
		info.duration = call_duration(session, task, tsc);
	info.has_args = !call->is_zone;
	if (session->by_region) {
		if (call->skipped)
			return true;
		task->paused = true;
		info.reason = reason == TW_REASON_TRIGGER ? TW_REASON_REGION : reason;
		if (!task->exited)
			session->source->history->pause(session->source, task);
		return tw_snapshots_take_region(triggers->snapshots, task, info, call->began, err);
	}
	if (reason != TW_REASON_TRIGGER)
		return true;
	triggers->calls_timed++;
	if (tw_times_every_call(session->options))
		info.reason = TW_REASON_SLOW;
	return fire(triggers, info, call->began, err);
}

static bool close_call(struct tw_triggers *triggers, struct tw_task *task, enum tw_reason reason,
		       uint64_t tsc, struct tw_error *err)
{
	bool reported = report_call(triggers, task, reason, tsc, err);
	// A thread that has died in the call is saved next, and keeps it.
	if (!task->exited)
		tell_source(triggers->session, task, 0);
	return reported;
}

bool tw_triggers_thread_end(struct tw_triggers *triggers, struct tw_task *task,
			    enum tw_reason reason, struct tw_error *err)
{
	return !has_open_call(task) || close_call(triggers, task, reason, __rdtsc(), err);
}

static bool check_return(struct tw_triggers *triggers, struct tw_task *task,
			 const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_followed_call *call = task->call;
	if (!has_open_call(task) || call->is_zone)
		return true;
	// A 32-bit function may pop an argument too.
	bool at_return = event->ip == call->return_address && event->sp > call->sp &&
			 event->sp <= call->sp + sizeof(uint64_t);
	if (at_return) {
		bool returned = !(event->flags & TW_STOP_JUMPED) && frame_is_intact(task);
		return close_call(triggers, task, returned ? TW_REASON_TRIGGER : TW_REASON_REGION,
				  event->tsc, err);
	}
	if (!(event->flags & TW_STOP_LEFT_FRAME))
		return true;
	// It may only have switched to a fiber, so a trigger still waits for the return.
	call->watched = false;
	return !triggers->session->by_region ||
	       close_call(triggers, task, TW_REASON_REGION, event->tsc, err);
}

static bool is_nested(const struct tw_task *task, const struct tw_ptrace_event *event)
{
	const struct tw_followed_call *call = task->call;
	if (call->is_zone)
		return event->sp < call->sp;
	// At the same depth, another overload was tail-called; the same one was called afresh.
	bool deeper = event->sp < call->sp || (event->sp == call->sp && event->ip != call->address);
	return call->watched || (deeper && frame_is_intact(task));
}

static bool enter_call(struct tw_triggers *triggers, struct tw_task *task,
		       const struct tw_ptrace_event *event, bool is_zone, struct tw_error *err)
{
	struct tw_followed_call *call = has_open_call(task) ? task->call : NULL;
	if (call && !tw_followed_function(triggers->session->options))
		return true; // tickwise_start does not nest
	if (call && is_nested(task, event)) {
		call->nested += is_zone;
		triggers->recursing += !call->is_zone && !call->recursing;
		call->recursing = !call->is_zone;
		return true;
	}
	if (call && !close_call(triggers, task, TW_REASON_REGION, event->tsc, err))
		return false;
	return triggers->session->ending || open_call(triggers, task, event, is_zone, err);
}

static bool leave_zone(struct tw_triggers *triggers, struct tw_task *task,
		       const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_followed_call *call = task->call;
	if (!has_open_call(task) || !call->is_zone)
		return true;
	if (call->nested && event->sp < call->sp) {
		call->nested--;
		return true;
	}
	return close_call(triggers, task, TW_REASON_TRIGGER, event->tsc, err);
}

void tw_triggers_check_recursing(struct tw_triggers *triggers)
{
	tw_vec_each(each, &triggers->session->tracee.tasks) {
		struct tw_task *task = *each;
		if (!has_open_call(task) || !task->call->recursing || frame_is_intact(task))
			continue;
		task->call->recursing = false;
		triggers->recursing--;
		tw_triggers_send_mode(&triggers->session->tracee, task);
	}
}

static bool fire_at_site(struct tw_triggers *triggers, struct tw_task *task,
			 const struct tw_ptrace_event *event, unsigned roles, uint64_t origin,
			 struct tw_error *err)
{
	struct tw_snapshot info = snapshot_for(
		task, roles & (TW_SITE_ENTRY | TW_SITE_LINE) ? TW_REASON_ENTRY : TW_REASON_MARKER,
		tw_session_time(triggers->session, event->tsc), origin, event->args);
	info.has_args = roles != TW_SITE_LINE;
	if (roles & TW_SITE_SLOW_MARKER) {
		info.duration = triggers->session->caps->has_time ? event->args[0] : 0;
		info.args[0] = event->args[1];
		info.args[1] = 0;
	}
	return task->paused || fire(triggers, info, 0, err);
}

bool tw_triggers_stop(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, struct tw_error *err)
{
	uint64_t origin;
	unsigned roles = tw_breakpoints_at(task->process, event->ip, &origin);
	if (!check_return(triggers, task, event, err))
		return false;
	if (!(event->flags & TW_STOP_BREAKPOINT))
		return true;
	if ((roles & TW_SITE_CLOSE) && !leave_zone(triggers, task, event, err))
		return false;
	unsigned firing =
		roles & (TW_SITE_ENTRY | TW_SITE_LINE | TW_SITE_MARKER | TW_SITE_SLOW_MARKER);
	if (firing && !fire_at_site(triggers, task, event, firing, origin, err))
		return false;
	return !(roles & (TW_SITE_CALL | TW_SITE_OPEN)) ||
	       enter_call(triggers, task, event, roles & TW_SITE_OPEN, err);
}

static void unmapped(struct tw_recorder *self, struct tw_process *process,
		     const struct tw_module *module)
{
	(void)self;
	tw_breakpoints_remove(process, module);
}

static uint64_t calls_timed(struct tw_recorder *self)
{
	return ((struct tw_triggers *)self)->calls_timed;
}

static uint64_t call_start(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	return has_open_call(task) ? task->call->tsc : 0;
}

void tw_triggers_init(struct tw_triggers *triggers, struct tw_snapshots *snapshots)
{
	static const struct tw_follow_ops follow = { .unmapped = unmapped };
	static const struct tw_timer_ops timer = { .calls_timed = calls_timed,
						   .call_start = call_start };
	struct tw_session *session = snapshots->session;
	*triggers =
		(struct tw_triggers){ .recorder = { .follow = &follow, .timer = &timer, .fd = -1 },
				      .session = session,
				      .snapshots = snapshots,
				      .names.session = session };
	session->recorders.items[session->recorders.len++] = &triggers->recorder;
	tw_vec_each(each, &session->recorders) {
		(*each)->report_slow_call = on_slow_call;
		(*each)->context = triggers;
	}
}
