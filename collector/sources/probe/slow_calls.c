#include "collector/sources/probe/slow_calls.h"

#include "collector/sources/probe/long_call.h"
#include "collector/sources/probe/timing/durations.h"

#include <math.h>

// The run-time address of a function's entry, or 0.
static uint64_t address_of(const struct tw_probed_process *process, uint32_t site)
{
	tw_vec_each(installation, &process->installations) {
		const struct tw_plan *plan = installation->plan;
		uint32_t index = (site >> TW_EVENT_FUNCTION_SHIFT) - plan->first;
		if (index < plan->functions.len)
			return plan->functions.items[index].address + installation->bias;
	}
	return 0;
}

// A call must not count as slow for the time that we held its thread, as to probe a library that it
// loaded. The thread has already left out its own pauses, which may be among the holds.
static uint64_t ticks_without_holds(const struct tw_task *task, struct tw_slot *slot)
{
	uint64_t held = 0;
	tw_vec_each(hold, &task->holds)
		if (hold->end > slot->slow.start && hold->end <= slot->slow_end)
			held += hold->end - TW_MAX(hold->start, slot->slow.start);
	held -= TW_MIN(slot->paused - slot->slow.paused, held);
	uint64_t ticks = slot->slow_ticks - TW_MIN(held, slot->slow_ticks);
	tw_durations_shorten(&slot->durations, slot->slow_ticks, ticks);
	return ticks;
}

// False if the call may have ended at a jump to code with no probes, which has yet to return.
static bool has_returned(const struct tw_probed_process *process, uint32_t exit_site)
{
	tw_vec_each(installation, &process->installations)
		for (size_t i = 0;
		     installation->plan->trigger_jumps_away && i < installation->plan->ops.len;
		     i++) {
			const struct tw_op *op = &installation->plan->ops.items[i];
			if (op->on_exit == exit_site && op->kind != TW_OP_RETURN)
				return false;
		}
	return true;
}

bool tw_prober_serve_slow_call(struct tw_prober *prober, struct tw_task *task, struct tw_slot *slot,
			       struct tw_error *err)
{
	uint32_t ticket = __atomic_load_n(&slot->posted, __ATOMIC_ACQUIRE);
	if (ticket == slot->served)
		return true;
	uint64_t ticks = ticks_without_holds(task, slot);
	struct tw_slow_call call = {
		.task = task,
		.address = address_of(tw_prober_data(prober, task->process), slot->slow.site),
		.start_tsc = slot->slow.start,
		.end_tsc = slot->slow_end,
		.duration_ns = llround(ticks / prober->calibration.ticks_per_ns),
		.sp = slot->slow.sp,
		.ret = slot->slow_rax,
		.is_zone = (slot->slow.site & TW_EVENT_KIND_MASK) == TW_EVENT_ZONE_BEGIN,
		.has_ret = has_returned(tw_prober_data(prober, task->process), slot->slow_exit),
		.gave_up = tw_rdtsc() - slot->slow_end >= prober->settings.header.timeout,
	};
	memcpy(call.args, slot->slow.args, sizeof(call.args));
	prober->slow_task = task;
	bool ok = prober->recorder.report_slow_call(prober->recorder.context, &call, err);
	prober->slow_task = NULL;
	struct tw_probed_thread *thread = tw_prober_data(prober, task);
	if (thread->long_call.start == call.start_tsc)
		tw_long_call_drop(&thread->long_call);
	tw_arena_post(&slot->served, ticket);
	return ok;
}

static void set_threshold(struct tw_recorder *self, uint64_t ns)
{
	struct tw_prober *prober = (struct tw_prober *)self;
	double ticks = ns * prober->calibration.ticks_per_ns;
	uint64_t threshold = ticks < TW_LONGEST_CALL ? (uint64_t)ticks : UINT64_MAX;
	prober->settings.header.threshold = threshold;
	tw_vec_each(owner, &prober->session->tracee.processes) {
		struct tw_probed_process *process = tw_prober_data(prober, *owner);
		if (process && process->arena)
			tw_arena_header(process->arena)->threshold = threshold;
	}
}

static uint64_t calls_timed(struct tw_recorder *self)
{
	struct tw_prober *prober = (struct tw_prober *)self;
	uint64_t calls = prober->durations.calls;
	tw_vec_each(task, &prober->session->tracee.tasks) {
		struct tw_slot *slot = tw_prober_slot(prober, *task);
		calls += slot ? slot->durations.calls : 0;
	}
	return calls;
}

static uint64_t call_start(struct tw_recorder *self, struct tw_task *task)
{
	const struct tw_slot *slot = tw_prober_slot((struct tw_prober *)self, task);
	if (!slot)
		return 0;
	const struct tw_open_call *open = tw_slot_oldest_call(slot);
	if (__atomic_load_n(&slot->posted, __ATOMIC_ACQUIRE) != slot->served)
		return slot->slow.start;
	return open ? open->start : 0;
}

const struct tw_timer_ops tw_prober_timer = { .set_threshold = set_threshold,
					      .calls_timed = calls_timed,
					      .call_start = call_start };
