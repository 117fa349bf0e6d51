#include "collector/triggers/firing.h"

#include "collector/sampler/sampler.h"

#include <string.h>

struct tw_thread_calls *tw_thread_calls_of(struct tw_task *task)
{
	struct tw_thread_calls *calls =
		task->call ? (struct tw_thread_calls *)task->call : calloc(1, sizeof(*calls));
	task->call = calls ? &calls->innermost : NULL;
	return calls;
}

bool tw_trigger_is_skipped(struct tw_triggers *triggers)
{
	bool skipped = triggers->skipped < triggers->session->options->skip;
	triggers->skipped += skipped;
	return skipped;
}

// Whether a call is slow only through that of another trigger inside it, which has fired already.
static bool is_slow_by_inner_call(const struct tw_triggers *triggers,
				  const struct tw_thread_calls *calls, uint64_t began,
				  uint64_t duration)
{
	if (!tw_has_several_triggers(triggers->session->options) || !calls->slow_duration ||
	    calls->slow_began < began)
		return false;
	uint64_t rest = duration - TW_MIN(duration, calls->slow_duration);
	return rest < triggers->snapshots->min_duration ||
	       (triggers->session->options->slowest && rest <= calls->slow_duration);
}

bool tw_trigger_fire(struct tw_triggers *triggers, struct tw_held_call held,
		     struct tw_snapshot info, uint64_t began, struct tw_error *err)
{
	bool too_fast = info.reason == TW_REASON_SLOW &&
			tw_judged_duration(&info) < triggers->snapshots->min_duration;
	bool wanted = !too_fast && !triggers->session->ending &&
		      !triggers->session->triggers_are_off && !triggers->snapshots->wants_typical;
	if (!wanted)
		return true;
	if (info.reason == TW_REASON_SLOW) {
		struct tw_thread_calls *calls = tw_thread_calls_of(held.task);
		if (!calls)
			return tw_fail_memory(err);
		if (is_slow_by_inner_call(triggers, calls, began, tw_judged_duration(&info)))
			return true;
		calls->slow_began = began;
		calls->slow_duration = tw_judged_duration(&info);
	}
	return tw_trigger_is_skipped(triggers) ||
	       (tw_values_capture(&triggers->names.values, held, &info, err) &&
		tw_snapshots_take(triggers->snapshots, info, began, err));
}

struct tw_snapshot tw_trigger_snapshot(const struct tw_task *task, enum tw_reason reason,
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

bool tw_trigger_on_slow_call(void *context, const struct tw_slow_call *call, struct tw_error *err)
{
	struct tw_triggers *triggers = context;
	struct tw_snapshot info = tw_trigger_snapshot(
		call->task, TW_REASON_SLOW, tw_session_time(triggers->session, call->end_tsc),
		call->address, call->args);
	info.duration = call->duration_ns;
	info.ret = call->ret;
	info.has_ret = call->has_ret && !call->is_zone;
	info.has_all_args = !call->is_zone;
	struct tw_held_call held = { call->task, call->sp, call->gave_up ? 0 : call->end_tsc };
	uint64_t began = tw_session_time(triggers->session, call->start_tsc);
	uint64_t off_cpu = tw_sampler_off_cpu(triggers->session, call->task, began, info.time);
	info.off_cpu = TW_MIN(off_cpu, info.duration);
	bool fired = tw_trigger_fire(triggers, held, info, began, err);
	tw_task_add_hold(call->task, call->end_tsc);
	return fired;
}

uint64_t tw_running_time(const struct tw_session *session, const struct tw_task *task, uint64_t tsc)
{
	return session->caps->has_time ? tw_session_time(session, tsc - task->held_ticks)
				       : task->instructions;
}
