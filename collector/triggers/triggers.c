#include "collector/triggers/triggers.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/client.h"
#include "collector/ptrace/tracee.h"
#include "collector/session/modules.h"
#include "collector/triggers/breakpoints.h"

#include <x86intrin.h>

// Waking from a breakpoint takes microseconds and more, so shorter calls are left to the trace.
#define SHORTEST_TIMED_NS 10000000

struct tw_followed_call {
	bool open;
	bool skipped; // a region that is followed only to know where it ends
	bool watched; // the guardian reports when the stack pointer leaves the frame
	bool muted;   // it has called itself, so its entry has no breakpoint for now
	bool is_zone;
	unsigned nested; // zones of the same name that are open inside it
	uint64_t address, args[2];
	uint64_t sp, return_address;
	uint64_t began;                  // perf time
	uint64_t clock;                  // the thread's own
	uint64_t stack_start, stack_end; // the mapping of the last stack that was watched
};

static bool has_open_call(const struct tw_task *task)
{
	return task->call && task->call->open;
}

void tw_triggers_send_plan(struct tw_run *run, const struct tw_task *task)
{
	struct tw_thread_mode plan = { .stepped = task->stepped };
	const struct tw_followed_call *call = has_open_call(task) ? task->call : NULL;
	bool watched = call && call->watched;
	tw_breakpoints_plan(task->process, watched || (call && call->muted) ? TW_SITE_CALL : 0,
			    &plan);
	if (call && !call->is_zone)
		plan.breakpoints[TW_RETURN_REGISTER] = call->return_address;
	if (watched) {
		plan.frame = call->sp;
		plan.stack_top = call->stack_end;
	}
	tw_guardian_send(run->session.guardian, TW_REQUEST_SET_MODE, task->tid, &plan,
			 sizeof(plan));
}

static struct tw_recorder *latency_probe(struct tw_run *run)
{
	return run->session.latency ? run->session.latency : run->session.source;
}

void tw_triggers_set_threshold(struct tw_run *run, uint64_t ns)
{
	struct tw_recorder *probe = latency_probe(run);
	if (probe->ops->set_threshold)
		probe->ops->set_threshold(probe, ns);
}

uint64_t tw_triggers_calls_timed(struct tw_run *run)
{
	struct tw_recorder *probe = latency_probe(run);
	return probe->ops->calls_timed ? probe->ops->calls_timed(probe) : run->calls_timed;
}

bool tw_triggers_in_call(struct tw_run *run, struct tw_task *task)
{
	struct tw_recorder *probe = latency_probe(run);
	return has_open_call(task) || (probe->ops->in_call && probe->ops->in_call(probe, task));
}

static bool is_skipped(struct tw_run *run)
{
	bool skipped = run->skipped < run->session.options->skip;
	run->skipped += skipped;
	return skipped;
}

static bool fire(struct tw_run *run, struct tw_snapshot facts, uint64_t began, struct tw_error *err)
{
	bool wanted = facts.reason == TW_REASON_SLOW
			      ? tw_snapshots_want(run, facts.duration)
			      : !run->ending && !run->snapshots.wants_typical;
	return !wanted || is_skipped(run) || tw_snapshots_take(run, facts, began, err);
}

static struct tw_snapshot facts_of(const struct tw_task *task, enum tw_reason reason, uint64_t time,
				   uint64_t address, const uint64_t args[2])
{
	return (struct tw_snapshot){ .reason = reason,
				     .pid = task->process->pid,
				     .tid = task->tid,
				     .time = time,
				     .address = address,
				     .args = { args[0], args[1] },
				     .has_args = true };
}

bool tw_session_slow_call(struct tw_session *session, const struct tw_slow_call *call,
			  struct tw_error *err)
{
	struct tw_run *run = tw_run_of(session);
	struct tw_snapshot facts =
		facts_of(call->task, TW_REASON_SLOW, tw_run_time(run, call->end_tsc), call->address,
			 call->args);
	facts.duration = call->duration_ns;
	bool fired = fire(run, facts, tw_run_time(run, call->start_tsc), err);
	tw_session_held(session, call->task, call->end_tsc, __rdtsc());
	return fired;
}

// A clock that stands still while we hold the thread.
static uint64_t own_clock(const struct tw_run *run, const struct tw_task *task, uint64_t tsc)
{
	return tw_run_unit(run) == TW_UNIT_NS ? tw_run_time(run, tsc) - task->held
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

// Whatever runs after a longjmp or a catch soon calls something, which overwrites the slot.
static bool frame_is_intact(const struct tw_task *task)
{
	return read_return_address(task, task->call->sp) == task->call->return_address;
}

// A stack pointer outside this mapping is on a signal stack or a fiber's, and the call goes on.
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

static bool begin_region(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	task->call->skipped = is_skipped(run);
	if (task->call->skipped)
		return true;
	task->paused = false;
	run->entered_region = true;
	return tw_modules_refresh(run, task->process, task->tid, err) &&
	       tw_recorder_try(run->session.source, resume, task, err);
}

static bool open_call(struct tw_run *run, struct tw_task *task, const struct tw_ptrace_event *event,
		      bool is_zone, struct tw_error *err)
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
					   .began = tw_run_time(run, event->tsc),
					   .clock = own_clock(run, task, event->tsc),
					   .stack_start = call->stack_start,
					   .stack_end = call->stack_end };
	call->return_address = read_return_address(task, event->sp);
	if (run->by_region && !begin_region(run, task, err))
		return false;
	if (task->stepped && !is_zone)
		watch_frame(task);
	return true;
}

// `reason` is TW_REASON_TRIGGER if the call has returned. A region ends in any case.
static bool close_call(struct tw_run *run, struct tw_task *task, enum tw_reason reason,
		       uint64_t tsc, struct tw_error *err)
{
	struct tw_followed_call *call = task->call;
	call->open = false;
	run->muted_calls -= call->muted;
	struct tw_snapshot facts =
		facts_of(task, reason, tw_run_time(run, tsc), call->address, call->args);
	uint64_t duration = own_clock(run, task, tsc) - call->clock;
	if (reason == TW_REASON_TRIGGER &&
	    (tw_run_unit(run) != TW_UNIT_NS || duration >= SHORTEST_TIMED_NS))
		facts.duration = duration;
	facts.has_args = !call->is_zone;
	if (run->by_region) {
		if (call->skipped)
			return true;
		task->paused = true;
		facts.reason = reason == TW_REASON_TRIGGER ? TW_REASON_REGION : reason;
		return (task->exited || tw_recorder_try(run->session.source, pause, task, err)) &&
		       tw_snapshots_take_region(run, task, facts, call->began, err);
	}
	if (reason != TW_REASON_TRIGGER)
		return true;
	run->calls_timed++;
	if (tw_times_every_call(run->session.options))
		facts.reason = TW_REASON_SLOW;
	return fire(run, facts, call->began, err);
}

bool tw_triggers_thread_end(struct tw_run *run, struct tw_task *task, enum tw_reason reason,
			    struct tw_error *err)
{
	return !has_open_call(task) || close_call(run, task, reason, __rdtsc(), err);
}

static bool check_return(struct tw_run *run, struct tw_task *task,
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
		return close_call(run, task, returned ? TW_REASON_TRIGGER : TW_REASON_REGION,
				  event->tsc, err);
	}
	if (!(event->flags & TW_STOP_LEFT_FRAME))
		return true;
	// It may only have switched to a fiber, so a trigger still waits for the return.
	call->watched = false;
	return !run->by_region || close_call(run, task, TW_REASON_REGION, event->tsc, err);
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

static bool enter(struct tw_run *run, struct tw_task *task, const struct tw_ptrace_event *event,
		  bool is_zone, struct tw_error *err)
{
	struct tw_followed_call *call = has_open_call(task) ? task->call : NULL;
	if (call && !tw_spanned_name(run->session.options))
		return true; // tickwise_start does not nest
	if (call && is_nested(task, event)) {
		call->nested += is_zone;
		run->muted_calls += !call->is_zone && !call->muted;
		call->muted = !call->is_zone;
		return true;
	}
	if (call && !close_call(run, task, TW_REASON_REGION, event->tsc, err))
		return false;
	return run->ending || open_call(run, task, event, is_zone, err);
}

static bool leave_zone(struct tw_run *run, struct tw_task *task,
		       const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_followed_call *call = task->call;
	if (!has_open_call(task) || !call->is_zone)
		return true;
	if (call->nested && event->sp < call->sp) {
		call->nested--;
		return true;
	}
	return close_call(run, task, TW_REASON_TRIGGER, event->tsc, err);
}

void tw_triggers_check_muted(struct tw_run *run)
{
	tw_vec_each(each, &run->session.tasks) {
		struct tw_task *task = *each;
		if (!has_open_call(task) || !task->call->muted || frame_is_intact(task))
			continue;
		task->call->muted = false;
		run->muted_calls--;
		tw_triggers_send_plan(run, task);
	}
}

static bool reach(struct tw_run *run, struct tw_task *task, const struct tw_ptrace_event *event,
		  unsigned roles, uint64_t origin, struct tw_error *err)
{
	struct tw_snapshot facts = facts_of(
		task, roles & (TW_SITE_ENTRY | TW_SITE_LINE) ? TW_REASON_ENTRY : TW_REASON_MARKER,
		tw_run_time(run, event->tsc), origin, event->args);
	facts.has_args = roles != TW_SITE_LINE;
	if (roles & TW_SITE_SLOW_MARKER) {
		facts.duration = tw_run_unit(run) == TW_UNIT_NS ? event->args[0] : 0;
		facts.args[0] = event->args[1];
		facts.args[1] = 0;
	}
	return task->paused || fire(run, facts, 0, err);
}

bool tw_triggers_stop(struct tw_run *run, struct tw_task *task, const struct tw_ptrace_event *event,
		      struct tw_error *err)
{
	uint64_t origin;
	unsigned roles = tw_breakpoints_at(task->process, event->ip, &origin);
	if (!check_return(run, task, event, err))
		return false;
	if (!(event->flags & TW_STOP_BREAKPOINT))
		return true;
	if ((roles & TW_SITE_CLOSE) && !leave_zone(run, task, event, err))
		return false;
	unsigned firing =
		roles & (TW_SITE_ENTRY | TW_SITE_LINE | TW_SITE_MARKER | TW_SITE_SLOW_MARKER);
	if (firing && !reach(run, task, event, firing, origin, err))
		return false;
	return !(roles & (TW_SITE_CALL | TW_SITE_OPEN)) ||
	       enter(run, task, event, roles & TW_SITE_OPEN, err);
}
