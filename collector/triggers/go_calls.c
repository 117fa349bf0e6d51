#include "collector/triggers/go_calls.h"

#include "base/tsc.h"
#include "collector/triggers/breakpoints.h"
#include "collector/triggers/firing.h"
#include "collector/triggers/thread_calls.h"

// A goroutine may go on in any thread, so a region in Go records all threads of its process.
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
	uint64_t tsc = event ? event->tsc : tw_rdtsc();
	struct tw_snapshot info = tw_trigger_snapshot(
		task, TW_REASON_TRIGGER, tw_session_time(session, tsc), call.address, call.args);
	struct tw_held_call held = { task, event ? event->sp - sizeof(uint64_t) : 0,
				     event ? tsc : 0 };
	if (event) {
		info.duration = task->tid == call.tid
					? tw_running_time(session, task, tsc) - call.clock
					: info.time - call.began;
		info.ret = event->ret;
		info.has_ret = true;
	}
	if (!session->by_region) {
		triggers->calls_timed += event != NULL;
		info.reason = tw_times_every_call(session->options) ? TW_REASON_SLOW : info.reason;
		return !event || tw_trigger_fire(triggers, held, info, call.began, err);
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

bool tw_go_enter_call(struct tw_triggers *triggers, struct tw_task *task,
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
	call.clock = tw_running_time(session, task, event->tsc);
	call.skipped = session->by_region && tw_trigger_is_skipped(triggers);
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

bool tw_go_check_return(struct tw_triggers *triggers, struct tw_task *task,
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

bool tw_go_is_retry(const struct tw_task *task, const struct tw_ptrace_event *event,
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

bool tw_go_thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	(void)err;
	struct tw_triggers *triggers = (struct tw_triggers *)self;
	const struct tw_go_call *region = go_region_of(triggers, task->process);
	if (region && !region->skipped)
		record_process(triggers->session, task->process, true);
	return true;
}

void tw_go_process_end(struct tw_recorder *self, struct tw_process *process)
{
	tw_go_calls *calls = &((struct tw_triggers *)self)->go_calls;
	for (size_t i = calls->len; i-- > 0;)
		if (calls->items[i].pid == process->pid)
			calls->items[i] = calls->items[--calls->len];
	if (!calls->len)
		tw_vec_free(calls);
}
