#include "collector/triggers/triggers.h"

#include "collector/triggers/breakpoints.h"
#include "collector/triggers/firing.h"
#include "collector/triggers/go_calls.h"

static bool fire_at_site(struct tw_triggers *triggers, struct tw_task *task,
			 const struct tw_ptrace_event *event, unsigned roles, uint64_t origin,
			 struct tw_error *err)
{
	struct tw_snapshot info = tw_trigger_snapshot(
		task, roles & (TW_SITE_ENTRY | TW_SITE_LINE) ? TW_REASON_ENTRY : TW_REASON_MARKER,
		tw_session_time(triggers->session, event->tsc), origin, event->args);
	if ((roles & TW_SITE_GO) && tw_go_is_retry(task, event, triggers))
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
	       tw_trigger_fire(triggers, (struct tw_held_call){ task, event->sp, event->tsc }, info,
			       0, err);
}

bool tw_triggers_stop(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, struct tw_error *err)
{
	uint64_t origin;
	unsigned roles = tw_breakpoints_at(task->process, event->ip, &origin);
	if (!tw_check_return(triggers, task, event, err))
		return false;
	task->disarmed = triggers->session->triggers_are_off && !triggers->session->by_region;
	if (!(event->flags & TW_STOP_BREAKPOINT) || task->disarmed)
		return true;
	if ((roles & TW_SITE_GO_RETURN) && !tw_go_check_return(triggers, task, event, err))
		return false;
	if ((roles & TW_SITE_CLOSE) && !tw_leave_zone(triggers, task, event, err))
		return false;
	unsigned firing = roles & TW_FIRING_ROLES;
	if (firing &&
	    !fire_at_site(triggers, task, event, firing | (roles & TW_SITE_GO), origin, err))
		return false;
	struct tw_goroutine goroutine;
	if ((roles & TW_SITE_CALL) && (roles & TW_SITE_GO) &&
	    tw_goroutine_read(task->process, event, &goroutine))
		return tw_go_enter_call(triggers, task, event, &goroutine, err);
	return !(roles & (TW_SITE_CALL | TW_SITE_OPEN)) ||
	       tw_enter_call(triggers, task, event, roles & TW_SITE_OPEN, err);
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

void tw_triggers_init(struct tw_triggers *triggers, struct tw_snapshots *snapshots)
{
	static const struct tw_follow_ops follow = { .thread_begin = tw_go_thread_begin,
						     .unmapped = unmapped,
						     .process_end = tw_go_process_end };
	static const struct tw_timer_ops timer = { .calls_timed = calls_timed,
						   .call_start = tw_outermost_call_start };
	struct tw_session *session = snapshots->session;
	*triggers =
		(struct tw_triggers){ .recorder = { .follow = &follow, .timer = &timer, .fd = -1 },
				      .session = session,
				      .snapshots = snapshots,
				      .names = { .session = session, .values.session = session } };
	tw_session_add_recorder(session, &triggers->recorder);
	tw_vec_each(each, &session->recorders) {
		(*each)->report_slow_call = tw_trigger_on_slow_call;
		(*each)->context = triggers;
	}
}
