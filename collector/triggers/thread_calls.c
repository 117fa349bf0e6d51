#include "collector/triggers/thread_calls.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/ptrace/client.h"
#include "collector/ptrace/maps.h"
#include "collector/triggers/breakpoints.h"
#include "collector/triggers/firing.h"

#include <string.h>

enum {
	TRIGGER_ROLES = TW_FIRING_ROLES | TW_SITE_CALL | TW_SITE_OPEN | TW_SITE_CLOSE | TW_SITE_GO |
			TW_SITE_GO_RETURN,
};

static bool has_open_call(const struct tw_task *task)
{
	return task->call && task->call->open;
}

// Whether the entry breakpoints are off, since they could only report recursion.
static bool ignores_entries(const struct tw_followed_call *call)
{
	return call && !call->several_triggers && (call->watched || call->recursing);
}

void tw_triggers_send_mode(struct tw_tracee *tracee, const struct tw_task *task)
{
	struct tw_thread_mode mode = { .stepped = task->stepped,
				       .wants_all_steps = task->wants_all_steps,
				       .starting = !task->process->loaded };
	const struct tw_followed_call *call = has_open_call(task) ? task->call : NULL;
	bool watched = call && call->watched;
	unsigned disabled = task->disarmed          ? TRIGGER_ROLES
			    : ignores_entries(call) ? TW_SITE_CALL
						    : 0;
	tw_breakpoints_fill_mode(task->process, disabled, &mode);
	if (call && !call->is_zone)
		mode.breakpoints[TW_RETURN_REGISTER] = call->return_address;
	if (watched) {
		mode.frame = call->sp;
		mode.stack_top = call->stack_end;
	}
	tw_guardian_send(tracee->guardian, TW_REQUEST_SET_MODE, task->tid, &mode, sizeof(mode));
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
// makes a call, which overwrites it. A longjmp straight to that address passes for a return.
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
	task->call->skipped = tw_trigger_is_skipped(triggers);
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

static uint64_t source_overhead(const struct tw_session *session, struct tw_task *task)
{
	const struct tw_history_ops *history = session->source->history;
	return history->call_overhead ? history->call_overhead(session->source, task) : 0;
}

// Less the time that tickwise held the thread, and what the source has added.
static uint64_t call_duration(const struct tw_session *session, struct tw_task *task, uint64_t tsc)
{
	uint64_t overhead = source_overhead(session, task);
	overhead -= TW_MIN(overhead, task->call->overhead);
	uint64_t end =
		tw_running_time(session, task, tsc - TW_MIN(overhead, tsc - task->call->tsc));
	return end - TW_MIN(task->call->clock, end);
}

static bool open_call(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, bool is_zone, struct tw_error *err)
{
	struct tw_thread_calls *calls = tw_thread_calls_of(task);
	if (!calls)
		return tw_fail_memory(err);
	struct tw_followed_call *call = &calls->innermost;
	bool is_inner = call->open;
	if (is_inner)
		calls->outer[calls->outer_count++] = *call;
	*call = (struct tw_followed_call){
		.open = true,
		.is_zone = is_zone,
		.address = event->ip,
		.several_triggers = tw_has_several_triggers(triggers->session->options),
		.overhead = is_inner ? source_overhead(triggers->session, task) : 0,
		.sp = event->sp,
		.tsc = TW_MAX(event->tsc, 1),
		.began = tw_session_time(triggers->session, event->tsc),
		.clock = tw_running_time(triggers->session, task, event->tsc),
		.stack_start = call->stack_start,
		.stack_end = call->stack_end
	};
	memcpy(call->args, event->args, sizeof(call->args));
	call->return_address = read_return_address(task, event->sp);
	if (triggers->session->by_region && !begin_region(triggers, task, err))
		return false;
	// The calls in a zone have the same stack pointer as its marker.
	if (!call->skipped && !is_inner)
		tell_source(triggers->session, task, event->sp + (is_zone ? sizeof(uint64_t) : 0));
	if (task->stepped && !is_zone)
		watch_frame(task);
	return true;
}

// `reason` is TW_REASON_TRIGGER if the call has returned, and `event` is then that stop. A region
// ends in any case.
static bool report_call(struct tw_triggers *triggers, struct tw_task *task, enum tw_reason reason,
			const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_session *session = triggers->session;
	struct tw_followed_call *call = task->call;
	uint64_t tsc = event ? event->tsc : task->exited ? task->exit_tsc : tw_rdtsc();
	call->open = false;
	triggers->recursing -= call->recursing;
	struct tw_snapshot info = tw_trigger_snapshot(task, reason, tw_session_time(session, tsc),
						      call->address, call->args);
	if (reason == TW_REASON_TRIGGER)
		info.duration = call_duration(session, task, tsc);
	info.has_args = info.has_all_args = !call->is_zone;
	info.has_ret = event && reason == TW_REASON_TRIGGER && !call->is_zone;
	info.ret = info.has_ret ? event->ret : 0;
	// A call that was abandoned has left memory that may be anything by now.
	struct tw_held_call held = { task, call->sp, info.has_ret ? tsc : 0 };
	if (session->by_region) {
		if (call->skipped)
			return true;
		task->paused = true;
		info.reason = reason == TW_REASON_TRIGGER ? TW_REASON_REGION : reason;
		if (!task->exited)
			session->source->history->pause(session->source, task);
		return tw_values_capture(&triggers->names.values, held, &info, err) &&
		       tw_snapshots_take_region(triggers->snapshots, task, info, call->began, err);
	}
	if (reason != TW_REASON_TRIGGER)
		return true;
	triggers->calls_timed++;
	if (tw_times_every_call(session->options))
		info.reason = TW_REASON_SLOW;
	return tw_trigger_fire(triggers, held, info, call->began, err);
}

static bool close_call(struct tw_triggers *triggers, struct tw_task *task, enum tw_reason reason,
		       const struct tw_ptrace_event *event, struct tw_error *err)
{
	bool reported = report_call(triggers, task, reason, event, err);
	struct tw_thread_calls *calls = (struct tw_thread_calls *)task->call;
	if (calls->outer_count)
		calls->innermost = calls->outer[--calls->outer_count];
	else if (!task->exited) // a thread that has died in the call is saved next, and keeps it
		tell_source(triggers->session, task, 0);
	return reported;
}

bool tw_triggers_thread_end(struct tw_triggers *triggers, struct tw_task *task,
			    enum tw_reason reason, struct tw_error *err)
{
	while (has_open_call(task))
		if (!close_call(triggers, task, reason, NULL, err))
			return false;
	return true;
}

bool tw_check_return(struct tw_triggers *triggers, struct tw_task *task,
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
				  event, err);
	}
	if (!(event->flags & TW_STOP_LEFT_FRAME))
		return true;
	// It may only have switched to a fiber, so an outermost trigger still waits for the return.
	call->watched = false;
	bool is_inner = ((struct tw_thread_calls *)call)->outer_count;
	return !(triggers->session->by_region || is_inner) ||
	       close_call(triggers, task, TW_REASON_REGION, event, err);
}

static bool is_nested(const struct tw_task *task, const struct tw_ptrace_event *event)
{
	const struct tw_followed_call *call = task->call;
	if (call->is_zone)
		return event->sp < call->sp || (call->several_triggers && event->sp == call->sp &&
						event->ip != call->address);
	// At the same depth, another overload was tail-called; the same one was called afresh.
	bool deeper = event->sp < call->sp || (event->sp == call->sp && event->ip != call->address);
	return call->watched || (deeper && frame_is_intact(task));
}

// Whether a nested entry starts a call of another trigger: not by recursion, nor by a tail call.
static bool starts_inner_call(const struct tw_thread_calls *calls,
			      const struct tw_ptrace_event *event)
{
	const struct tw_followed_call *call = &calls->innermost;
	for (size_t i = 0; i < calls->outer_count; i++)
		if (calls->outer[i].address == event->ip)
			return false;
	return call->several_triggers && call->address != event->ip &&
	       (call->is_zone || event->sp < call->sp) && calls->outer_count < TW_MAX_OUTER_CALLS;
}

bool tw_enter_call(struct tw_triggers *triggers, struct tw_task *task,
		   const struct tw_ptrace_event *event, bool is_zone, struct tw_error *err)
{
	if (has_open_call(task) && !tw_followed_function(triggers->session->options))
		return true; // tickwise_start does not nest
	while (has_open_call(task) && !is_nested(task, event))
		if (!close_call(triggers, task, TW_REASON_REGION, event, err))
			return false;
	struct tw_followed_call *call = task->call;
	if (has_open_call(task) && !starts_inner_call((struct tw_thread_calls *)call, event)) {
		bool recursing = !call->is_zone && !call->several_triggers;
		call->nested += is_zone;
		triggers->recursing += recursing && !call->recursing;
		call->recursing = recursing;
		return true;
	}
	return triggers->session->ending || open_call(triggers, task, event, is_zone, err);
}

bool tw_leave_zone(struct tw_triggers *triggers, struct tw_task *task,
		   const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_followed_call *call = task->call;
	if (!has_open_call(task) || !call->is_zone)
		return true;
	if (call->nested && event->sp < call->sp) {
		call->nested--;
		return true;
	}
	return close_call(triggers, task, TW_REASON_TRIGGER, event, err);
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

uint64_t tw_outermost_call_start(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	const struct tw_thread_calls *calls = (struct tw_thread_calls *)task->call;
	if (calls && calls->outer_count)
		return calls->outer[0].tsc;
	return has_open_call(task) ? task->call->tsc : 0;
}
