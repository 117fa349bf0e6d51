#include "collector/triggers/triggers.h"

#include "base/cleanup.h"
#include "collector/ptrace/client.h"
#include "collector/ptrace/maps.h"
#include "collector/sampler/sampler.h"
#include "collector/triggers/breakpoints.h"

#include <string.h>

enum {
	MAX_OUTER_CALLS = 15,
	FIRING_ROLES = TW_SITE_ENTRY | TW_SITE_LINE | TW_SITE_MARKER | TW_SITE_SLOW_MARKER,
	TRIGGER_ROLES = FIRING_ROLES | TW_SITE_CALL | TW_SITE_OPEN | TW_SITE_CLOSE | TW_SITE_GO |
			TW_SITE_GO_RETURN,
};

struct tw_followed_call {
	bool open;
	bool skipped;   // a region that --skip leaves out; followed only to find its end
	bool watched;   // the guardian reports when the stack pointer leaves the frame
	bool recursing; // so its entry breakpoint is off for now
	bool is_zone;
	bool has_peers;  // there are several triggers
	unsigned nested; // zones of the same name that are open inside it
	uint64_t address, args[TW_CALL_ARGS];
	uint64_t sp, return_address;
	uint64_t tsc;                    // at its entry
	uint64_t began;                  // perf time
	uint64_t clock;                  // running_time at its entry
	uint64_t overhead;               // what the source had added to the outermost call by then
	uint64_t stack_start, stack_end; // the mapping of the last stack that was watched
};

// What a task's `call` points to. With several triggers, calls of different functions nest.
struct thread_calls {
	struct tw_followed_call innermost, outer[MAX_OUTER_CALLS];
	size_t outer_count;
	uint64_t slow_began, slow_duration; // of the last call that fired for being slow
};

// Null if memory runs out.
static struct thread_calls *calls_of(struct tw_task *task)
{
	struct thread_calls *calls =
		task->call ? (struct thread_calls *)task->call : calloc(1, sizeof(*calls));
	task->call = calls ? &calls->innermost : NULL;
	return calls;
}

static bool has_open_call(const struct tw_task *task)
{
	return task->call && task->call->open;
}

// Whether the entry breakpoints are off, since they could only report recursion.
static bool ignores_entries(const struct tw_followed_call *call)
{
	return call && !call->has_peers && (call->watched || call->recursing);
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

static bool is_skipped(struct tw_triggers *triggers)
{
	bool skipped = triggers->skipped < triggers->session->options->skip;
	triggers->skipped += skipped;
	return skipped;
}

// Whether a call is slow only through that of another trigger inside it, which has fired already.
static bool is_explained(const struct tw_triggers *triggers, const struct thread_calls *calls,
			 uint64_t began, uint64_t duration)
{
	if (!tw_has_several_triggers(triggers->session->options) || !calls->slow_duration ||
	    calls->slow_began < began)
		return false;
	uint64_t rest = duration - TW_MIN(duration, calls->slow_duration);
	return rest < triggers->snapshots->min_duration ||
	       (triggers->session->options->slowest && rest <= calls->slow_duration);
}

static bool fire(struct tw_triggers *triggers, struct tw_held_call held, struct tw_snapshot info,
		 uint64_t began, struct tw_error *err)
{
	bool too_fast = info.reason == TW_REASON_SLOW &&
			tw_judged_duration(&info) < triggers->snapshots->min_duration;
	bool wanted = !too_fast && !triggers->session->ending &&
		      !triggers->session->triggers_are_off && !triggers->snapshots->wants_typical;
	if (!wanted)
		return true;
	if (info.reason == TW_REASON_SLOW) {
		struct thread_calls *calls = calls_of(held.task);
		if (!calls)
			return tw_fail_memory(err);
		if (is_explained(triggers, calls, began, tw_judged_duration(&info)))
			return true;
		calls->slow_began = began;
		calls->slow_duration = tw_judged_duration(&info);
	}
	return is_skipped(triggers) ||
	       (tw_values_capture(&triggers->names.values, held, &info, err) &&
		tw_snapshots_take(triggers->snapshots, info, began, err));
}

static struct tw_snapshot snapshot_for(const struct tw_task *task, enum tw_reason reason,
				       uint64_t time, uint64_t address,
				       const uint64_t args[TW_CALL_ARGS])
{
	struct tw_snapshot snapshot = { .reason = reason,
					.pid = task->process->pid,
					.tid = task->tid,
					.time = time,
					.address = address,
					.has_args = true,
					.has_all_args = true };
	memcpy(snapshot.args, args, sizeof(snapshot.args));
	return snapshot;
}

static bool on_slow_call(void *context, const struct tw_slow_call *call, struct tw_error *err)
{
	struct tw_triggers *triggers = context;
	struct tw_snapshot info = snapshot_for(call->task, TW_REASON_SLOW,
					       tw_session_time(triggers->session, call->end_tsc),
					       call->address, call->args);
	info.duration = call->duration_ns;
	info.ret = call->ret;
	info.has_ret = call->has_ret && !call->is_zone;
	info.has_all_args = !call->is_zone;
	struct tw_held_call held = { call->task, call->sp, call->gave_up ? 0 : call->end_tsc };
	uint64_t began = tw_session_time(triggers->session, call->start_tsc);
	uint64_t off_cpu = tw_sampler_off_cpu(triggers->session, call->task, began, info.time);
	info.off_cpu = TW_MIN(off_cpu, info.duration);
	bool fired = fire(triggers, held, info, began, err);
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
	uint64_t end = running_time(session, task, tsc - TW_MIN(overhead, tsc - task->call->tsc));
	return end - TW_MIN(task->call->clock, end);
}

static bool open_call(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, bool is_zone, struct tw_error *err)
{
	struct thread_calls *calls = calls_of(task);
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
		.has_peers = tw_has_several_triggers(triggers->session->options),
		.overhead = is_inner ? source_overhead(triggers->session, task) : 0,
		.sp = event->sp,
		.tsc = TW_MAX(event->tsc, 1),
		.began = tw_session_time(triggers->session, event->tsc),
		.clock = running_time(triggers->session, task, event->tsc),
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
	uint64_t tsc = event ? event->tsc : __rdtsc();
	call->open = false;
	triggers->recursing -= call->recursing;
	struct tw_snapshot info = snapshot_for(task, reason, tw_session_time(session, tsc),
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
	return fire(triggers, held, info, call->began, err);
}

static bool close_call(struct tw_triggers *triggers, struct tw_task *task, enum tw_reason reason,
		       const struct tw_ptrace_event *event, struct tw_error *err)
{
	bool reported = report_call(triggers, task, reason, event, err);
	struct thread_calls *calls = (struct thread_calls *)task->call;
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
				  event, err);
	}
	if (!(event->flags & TW_STOP_LEFT_FRAME))
		return true;
	// It may only have switched to a fiber, so an outermost trigger still waits for the return.
	call->watched = false;
	bool is_inner = ((struct thread_calls *)call)->outer_count;
	return !(triggers->session->by_region || is_inner) ||
	       close_call(triggers, task, TW_REASON_REGION, event, err);
}

static bool is_nested(const struct tw_task *task, const struct tw_ptrace_event *event)
{
	const struct tw_followed_call *call = task->call;
	if (call->is_zone)
		return event->sp < call->sp ||
		       (call->has_peers && event->sp == call->sp && event->ip != call->address);
	// At the same depth, another overload was tail-called; the same one was called afresh.
	bool deeper = event->sp < call->sp || (event->sp == call->sp && event->ip != call->address);
	return call->watched || (deeper && frame_is_intact(task));
}

// Whether a nested entry starts a call of another trigger: not by recursion, nor by a tail call.
static bool starts_inner_call(const struct thread_calls *calls, const struct tw_ptrace_event *event)
{
	const struct tw_followed_call *call = &calls->innermost;
	for (size_t i = 0; i < calls->outer_count; i++)
		if (calls->outer[i].address == event->ip)
			return false;
	return call->has_peers && call->address != event->ip &&
	       (call->is_zone || event->sp < call->sp) && calls->outer_count < MAX_OUTER_CALLS;
}

static bool enter_call(struct tw_triggers *triggers, struct tw_task *task,
		       const struct tw_ptrace_event *event, bool is_zone, struct tw_error *err)
{
	if (has_open_call(task) && !tw_followed_function(triggers->session->options))
		return true; // tickwise_start does not nest
	while (has_open_call(task) && !is_nested(task, event))
		if (!close_call(triggers, task, TW_REASON_REGION, event, err))
			return false;
	struct tw_followed_call *call = task->call;
	if (has_open_call(task) && !starts_inner_call((struct thread_calls *)call, event)) {
		bool recursing = !call->is_zone && !call->has_peers;
		call->nested += is_zone;
		triggers->recursing += recursing && !call->recursing;
		call->recursing = recursing;
		return true;
	}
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

// A goroutine may go on in any thread, so a region in Go holds them all.
static void record_process(struct tw_session *session, const struct tw_process *process, bool on)
{
	tw_vec_each(each, &session->tracee.tasks) {
		struct tw_task *task = *each;
		if (task->process != process || !task->begun || task->paused != on)
			continue;
		task->paused = !on;
		task->resumed = tw_session_now(session);
		(on ? session->source->history->resume
		    : session->source->history->pause)(session->source, task);
		tw_triggers_send_mode(&session->tracee, task);
	}
}

static bool watch_return(struct tw_session *session, struct tw_process *process, uint64_t address,
			 struct tw_error *err)
{
	const struct tw_module *module = tw_process_module_at(process, address);
	uint64_t origin;
	if (!module || tw_breakpoints_at(process, address, &origin) & TW_SITE_GO_RETURN)
		return true;
	struct tw_site site = { address - module->bias, TW_SITE_GO_RETURN };
	bool changed;
	if (!tw_breakpoints_add(session, process, module, &(tw_sites){ &site, 1, 1 }, err) ||
	    !tw_breakpoints_arm(session, process, &changed, err))
		return false;
	tw_vec_each(task, &session->tracee.tasks)
		if (changed && (*task)->process == process)
			tw_triggers_send_mode(&session->tracee, *task);
	return true;
}

// `event` is null if a panic has ended the call.
static bool close_go_call(struct tw_triggers *triggers, struct tw_task *task,
			  struct tw_go_call *open, const struct tw_ptrace_event *event,
			  struct tw_error *err)
{
	struct tw_session *session = triggers->session;
	struct tw_go_call call = *open;
	*open = triggers->go_calls.items[--triggers->go_calls.len];
	uint64_t tsc = event ? event->tsc : __rdtsc();
	struct tw_snapshot info = snapshot_for(
		task, TW_REASON_TRIGGER, tw_session_time(session, tsc), call.address, call.args);
	struct tw_held_call held = { task, event ? event->sp - sizeof(uint64_t) : 0,
				     event ? tsc : 0 };
	if (event) {
		info.duration = task->tid == call.tid
					? running_time(session, task, tsc) - call.clock
					: info.time - call.began;
		info.ret = event->ret;
		info.has_ret = true;
	}
	if (!session->by_region) {
		triggers->calls_timed += event != NULL;
		info.reason = tw_times_every_call(session->options) ? TW_REASON_SLOW : info.reason;
		return !event || fire(triggers, held, info, call.began, err);
	}
	info.reason = TW_REASON_REGION;
	bool taken =
		call.skipped || (tw_values_capture(&triggers->names.values, held, &info, err) &&
				 tw_snapshots_take(triggers->snapshots, info, call.began, err));
	record_process(session, task->process, false);
	return taken;
}

static const struct tw_go_call *go_region_of(const struct tw_triggers *triggers,
					     const struct tw_process *process)
{
	tw_vec_each(call, &triggers->go_calls)
		if (triggers->session->by_region && call->pid == process->pid)
			return call;
	return NULL;
}

static bool enter_go_call(struct tw_triggers *triggers, struct tw_task *task,
			  const struct tw_ptrace_event *event, const struct tw_goroutine *goroutine,
			  struct tw_error *err)
{
	struct tw_session *session = triggers->session;
	struct tw_go_call call = tw_go_call_at(task, event, goroutine);
	tw_vec_each(open, &triggers->go_calls) {
		if (open->pid != call.pid || open->g != call.g || open->address != call.address)
			continue;
		if (tw_go_call_goes_on(open, task->process, goroutine))
			return true;
		if (!close_go_call(triggers, task, open, NULL, err))
			return false;
		break;
	}
	if (session->ending || go_region_of(triggers, task->process))
		return true;
	call.began = tw_session_time(session, event->tsc);
	call.clock = running_time(session, task, event->tsc);
	call.skipped = session->by_region && is_skipped(triggers);
	if (!tw_vec_push(&triggers->go_calls, call))
		return tw_fail_memory(err);
	if (session->by_region && !call.skipped) {
		triggers->entered_region = true;
		if (!tw_modules_scan(triggers->snapshots->modules, task->process, task->tid, err))
			return false;
		record_process(session, task->process, true);
	}
	return watch_return(session, task->process, call.return_address, err);
}

static bool check_go_return(struct tw_triggers *triggers, struct tw_task *task,
			    const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_goroutine goroutine;
	if (!tw_goroutine_read(task->process, event, &goroutine))
		return true;
	tw_vec_each(call, &triggers->go_calls)
		if (call->pid == task->process->pid && call->g == goroutine.g &&
		    call->return_address == event->ip &&
		    call->depth == goroutine.depth + sizeof(uint64_t))
			return close_go_call(triggers, task, call, event, err);
	return true;
}

// A goroutine that is preempted while it waits at a breakpoint comes back to it by a return, whose
// address is still below the stack pointer.
static bool is_go_retry(const struct tw_task *task, const struct tw_ptrace_event *event,
			struct tw_triggers *triggers)
{
	uint64_t hit[2 + TW_CALL_ARGS] = { event->ip, task->process->pid }, below = 0;
	tw_go_arguments(event, hit + 2);
	uint64_t *last = &triggers->go_hits[tw_hash_bytes(&event->r14, sizeof(event->r14)) %
					    TW_COUNT(triggers->go_hits)];
	uint64_t before = *last;
	*last = tw_hash_bytes(hit, sizeof(hit));
	struct tw_error ignored;
	return *last == before &&
	       tw_tracee_read(task->process, event->sp - sizeof(below), &below, sizeof(below),
			      &ignored) &&
	       below == event->ip;
}

static bool fire_at_site(struct tw_triggers *triggers, struct tw_task *task,
			 const struct tw_ptrace_event *event, unsigned roles, uint64_t origin,
			 struct tw_error *err)
{
	struct tw_snapshot info = snapshot_for(
		task, roles & (TW_SITE_ENTRY | TW_SITE_LINE) ? TW_REASON_ENTRY : TW_REASON_MARKER,
		tw_session_time(triggers->session, event->tsc), origin, event->args);
	if ((roles & TW_SITE_GO) && is_go_retry(task, event, triggers))
		return true;
	if (roles & TW_SITE_GO)
		tw_go_arguments(event, info.args);
	info.has_args = roles != TW_SITE_LINE;
	info.has_all_args = roles & TW_SITE_ENTRY;
	if (roles & TW_SITE_SLOW_MARKER) {
		info.duration = triggers->session->caps->has_time ? event->args[0] : 0;
		info.args[0] = event->args[1];
		info.args[1] = 0;
	}
	return task->paused ||
	       fire(triggers, (struct tw_held_call){ task, event->sp, event->tsc }, info, 0, err);
}

bool tw_triggers_stop(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, struct tw_error *err)
{
	uint64_t origin;
	unsigned roles = tw_breakpoints_at(task->process, event->ip, &origin);
	if (!check_return(triggers, task, event, err))
		return false;
	task->disarmed = triggers->session->triggers_are_off && !triggers->session->by_region;
	if (!(event->flags & TW_STOP_BREAKPOINT) || task->disarmed)
		return true;
	if ((roles & TW_SITE_GO_RETURN) && !check_go_return(triggers, task, event, err))
		return false;
	if ((roles & TW_SITE_CLOSE) && !leave_zone(triggers, task, event, err))
		return false;
	unsigned firing = roles & FIRING_ROLES;
	if (firing &&
	    !fire_at_site(triggers, task, event, firing | (roles & TW_SITE_GO), origin, err))
		return false;
	struct tw_goroutine goroutine;
	if ((roles & TW_SITE_CALL) && (roles & TW_SITE_GO) &&
	    tw_goroutine_read(task->process, event, &goroutine))
		return enter_go_call(triggers, task, event, &goroutine, err);
	return !(roles & (TW_SITE_CALL | TW_SITE_OPEN)) ||
	       enter_call(triggers, task, event, roles & TW_SITE_OPEN, err);
}

static void unmapped(struct tw_recorder *self, struct tw_process *process,
		     const struct tw_module *module)
{
	(void)self;
	tw_breakpoints_remove(process, module);
}

static bool thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	(void)err;
	struct tw_triggers *triggers = (struct tw_triggers *)self;
	const struct tw_go_call *region = go_region_of(triggers, task->process);
	if (region && !region->skipped)
		record_process(triggers->session, task->process, true);
	return true;
}

static void process_end(struct tw_recorder *self, struct tw_process *process)
{
	tw_go_calls *calls = &((struct tw_triggers *)self)->go_calls;
	for (size_t i = calls->len; i-- > 0;)
		if (calls->items[i].pid == process->pid)
			calls->items[i] = calls->items[--calls->len];
	if (!calls->len)
		tw_vec_free(calls);
}

static uint64_t calls_timed(struct tw_recorder *self)
{
	return ((struct tw_triggers *)self)->calls_timed;
}

static uint64_t call_start(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	const struct thread_calls *calls = (struct thread_calls *)task->call;
	if (calls && calls->outer_count)
		return calls->outer[0].tsc;
	return has_open_call(task) ? task->call->tsc : 0;
}

void tw_triggers_init(struct tw_triggers *triggers, struct tw_snapshots *snapshots)
{
	static const struct tw_follow_ops follow = { .thread_begin = thread_begin,
						     .unmapped = unmapped,
						     .process_end = process_end };
	static const struct tw_timer_ops timer = { .calls_timed = calls_timed,
						   .call_start = call_start };
	struct tw_session *session = snapshots->session;
	*triggers =
		(struct tw_triggers){ .recorder = { .follow = &follow, .timer = &timer, .fd = -1 },
				      .session = session,
				      .snapshots = snapshots,
				      .names = { .session = session, .values.session = session } };
	session->recorders.items[session->recorders.len++] = &triggers->recorder;
	tw_vec_each(each, &session->recorders) {
		(*each)->report_slow_call = on_slow_call;
		(*each)->context = triggers;
	}
}
