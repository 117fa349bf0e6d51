#include "collector/sources/probe/source.h"

#include "base/cleanup.h"
#include "collector/sources/probe/install.h"
#include "collector/sources/probe/plan_cache.h"
#include "collector/sources/probe/ring.h"
#include "collector/sources/probe/store.h"

#include <math.h>
#include <sys/eventfd.h>
#include <x86intrin.h>

static struct tw_prober *prober_of(struct tw_recorder *self)
{
	return (struct tw_prober *)self;
}

static struct tw_slot *slot_of(const struct tw_prober *prober, struct tw_task *task)
{
	struct tw_probed_thread *thread = tw_prober_data(prober, task);
	return thread ? thread->slot : NULL;
}

static bool prepare(struct tw_recorder *self, const struct tw_process *process,
		    struct tw_error *err)
{
	struct tw_plan *plan;
	tw_vec_each(module, &process->modules)
		if (!tw_prober_plan(prober_of(self), process->pid, *module, &plan, err))
			return false;
	return true;
}

static bool process_begin(struct tw_recorder *self, struct tw_task *task, struct tw_process *parent,
			  struct tw_error *err)
{
	struct tw_prober *prober = prober_of(self);
	struct tw_probed_process *process = calloc(1, sizeof(*process));
	if (!process)
		return tw_fail_memory(err);
	tw_prober_data(prober, task->process) = process;
	struct tw_probed_process *inherited = parent ? tw_prober_data(prober, parent) : NULL;
	if (!inherited || !inherited->arena)
		return true;
	process->arena = tw_arena_share(inherited->arena);
	tw_vec_each(installation, &inherited->installations)
		if (!tw_vec_push(&process->installations, *installation))
			return tw_fail_memory(err);
	return true;
}

static void process_end(struct tw_recorder *self, struct tw_process *ended)
{
	struct tw_probed_process *process = tw_take(tw_prober_data(prober_of(self), ended));
	if (!process)
		return;
	tw_arena_release(&process->arena);
	tw_vec_free(&process->installations);
	free(process);
}

static bool thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	struct tw_prober *prober = prober_of(self);
	tw_prober_data(prober, task) = calloc(1, sizeof(struct tw_probed_thread));
	return tw_prober_data(prober, task) ? tw_prober_assign_slot(prober, task, err)
					    : tw_fail_memory(err);
}

static void thread_end(struct tw_recorder *self, struct tw_task *task)
{
	struct tw_prober *prober = prober_of(self);
	struct tw_probed_thread *thread = tw_prober_data(prober, task);
	if (!thread)
		return;
	thread->stopped_tsc = thread->stopped_tsc ? thread->stopped_tsc : __rdtsc();
	tw_switches_drain(&thread->switches, &prober->calibration);
	tw_event_close(&thread->switches.event);
}

static void thread_free(struct tw_recorder *self, struct tw_task *task)
{
	struct tw_prober *prober = prober_of(self);
	struct tw_probed_thread *thread = tw_take(tw_prober_data(prober, task));
	if (!thread)
		return;
	if (thread->slot) {
		struct tw_probed_process *process = tw_prober_data(prober, task->process);
		tw_durations_add(&prober->durations, &thread->slot->durations);
		tw_arena_free_slot(process->arena, thread->slot);
	}
	tw_switches_close(&thread->switches);
	free(thread);
}

static bool mapped(struct tw_recorder *self, struct tw_task *task, struct tw_module *const *modules,
		   size_t count, struct tw_error *err)
{
	for (size_t i = 0; i < count; i++)
		if (!tw_prober_install(prober_of(self), task, modules[i], err))
			return false;
	return true;
}

static void unmapped(struct tw_recorder *self, struct tw_process *owner,
		     const struct tw_module *module)
{
	struct tw_probed_process *process = tw_prober_data(prober_of(self), owner);
	for (size_t i = process->installations.len; i-- > 0;) {
		struct tw_installation *installation = &process->installations.items[i];
		if (installation->plan->image == module->image &&
		    installation->bias == module->bias)
			*installation = process->installations.items[--process->installations.len];
	}
}

static void relocate(struct tw_recorder *self, struct tw_process *owner, uint64_t *address)
{
	struct tw_probed_process *process = tw_prober_data(prober_of(self), owner);
	tw_vec_each(installation, &process->installations) {
		const struct tw_op *op =
			tw_plan_moved(installation->plan, *address - installation->bias);
		if (op && !op->on_arrival) {
			*address = installation->stubs + op->stub_body;
			return;
		}
	}
}

static void resume(struct tw_recorder *self, struct tw_task *task)
{
	struct tw_probed_thread *thread = task->source_data;
	thread->stopped_tsc = 0;
	if (!thread->slot)
		return;
	if (!prober_of(self)->session->stream)
		thread->saved = thread->slot->head & -sizeof(struct tw_probe_event);
	thread->slot->recording = true;
}

static void stop_recording(struct tw_slot *slot)
{
	slot->recording = false;
	__atomic_store_n(&slot->limit, 0, __ATOMIC_RELEASE);
}

static void pause_thread(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	struct tw_probed_thread *thread = task->source_data;
	thread->stopped_tsc = __rdtsc();
	if (thread->slot)
		stop_recording(thread->slot);
}

static bool save(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	return tw_prober_save_ring(prober_of(self), task, capture, true, err);
}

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

static bool serve_slow_call(struct tw_prober *prober, struct tw_task *task, struct tw_slot *slot,
			    struct tw_error *err)
{
	uint32_t ticket = __atomic_load_n(&slot->posted, __ATOMIC_ACQUIRE);
	if (ticket == slot->served)
		return true;
	struct tw_slow_call call = {
		.task = task,
		.address = address_of(tw_prober_data(prober, task->process), slot->slow.site),
		.start_tsc = slot->slow.start,
		.end_tsc = slot->slow_end,
		.duration_ns = llround(slot->slow_ticks / prober->calibration.ticks_per_ns),
		.args = { slot->slow.args[0], slot->slow.args[1] },
	};
	prober->slow_task = task;
	bool ok = prober->recorder.report_slow_call(prober->recorder.context, &call, err);
	prober->slow_task = NULL;
	tw_arena_post(&slot->served, ticket);
	return ok;
}

static bool poll_slots(struct tw_recorder *self, struct tw_error *err)
{
	struct tw_prober *prober = prober_of(self);
	struct tw_session *session = prober->session;
	eventfd_t rung;
	eventfd_read(self->fd, &rung);
	for (size_t i = 0; i < session->tracee.tasks.len; i++) {
		struct tw_task *task = session->tracee.tasks.items[i];
		struct tw_probed_thread *thread = tw_prober_data(prober, task);
		if (!thread || !thread->slot)
			continue;
		tw_switches_drain(&thread->switches, &prober->calibration);
		if (prober->settings.header.streaming &&
		    !tw_prober_save_ring(prober, task, session->stream, false, err))
			return false;
		if (!serve_slow_call(prober, task, thread->slot, err))
			return false;
	}
	return true;
}

static void set_threshold(struct tw_recorder *self, uint64_t ns)
{
	struct tw_prober *prober = prober_of(self);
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
	struct tw_prober *prober = prober_of(self);
	uint64_t calls = prober->durations.calls;
	tw_vec_each(task, &prober->session->tracee.tasks) {
		struct tw_slot *slot = slot_of(prober, *task);
		calls += slot ? slot->durations.calls : 0;
	}
	return calls;
}

static bool in_call(struct tw_recorder *self, struct tw_task *task)
{
	const struct tw_slot *slot = slot_of(prober_of(self), task);
	return slot && (slot->open_count || slot->posted != slot->served);
}

static bool finish(struct tw_recorder *self, struct tw_error *err)
{
	struct tw_prober *prober = prober_of(self);
	struct tw_session *session = prober->session;
	tw_vec_each(owner, &session->tracee.processes) {
		struct tw_probed_process *process = tw_prober_data(prober, *owner);
		if (process && process->arena)
			tw_arena_disconnect(process->arena);
	}
	struct tw_durations durations = prober->durations;
	tw_vec_each(task, &session->tracee.tasks) {
		struct tw_slot *slot = slot_of(prober, *task);
		if (!slot)
			continue;
		stop_recording(slot);
		tw_arena_post(&slot->served, slot->posted);
		tw_arena_post(&slot->drains, slot->drains + 1);
		tw_durations_add(&durations, &slot->durations);
	}
	if (prober->filter.records)
		tw_prober_note_coverage(prober);
	return tw_prober_write_histogram(prober, &durations, err);
}

static void destroy(struct tw_recorder *self)
{
	struct tw_prober *prober = prober_of(self);
	tw_vec_each(plan, &prober->plans) {
		tw_plan_free(*plan);
		free(*plan);
	}
	tw_vec_free(&prober->plans);
	tw_vec_free(&prober->copied);
	tw_close_fd(&self->fd);
	free(prober->filter.only_used);
	free(prober);
}

static const struct tw_follow_ops follow_ops = {
	.prepare = prepare,
	.process_begin = process_begin,
	.thread_begin = thread_begin,
	.mapped = mapped,
	.unmapped = unmapped,
	.thread_end = thread_end,
	.thread_free = thread_free,
	.process_end = process_end,
	.relocate = relocate,
};

const struct tw_recorder tw_prober_recorder = {
	.follow = &follow_ops,
	.history = &(const struct tw_history_ops){ .pause = pause_thread,
						   .resume = resume,
						   .save = save },
	.timer = &(const struct tw_timer_ops){ .set_threshold = set_threshold,
					       .calls_timed = calls_timed,
					       .in_call = in_call },
	.poll = poll_slots,
	.finish = finish,
	.destroy = destroy,
};
