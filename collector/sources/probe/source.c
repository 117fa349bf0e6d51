/* source.c: the probes as a recorder: the `probe` source, or another source's latency probe. */
#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/ptrace/tracee.h"
#include "collector/sources/probe/drop.h"
#include "collector/sources/probe/install.h"
#include "collector/sources/probe/long_call.h"
#include "collector/sources/probe/overhead.h"
#include "collector/sources/probe/plan_cache.h"
#include "collector/sources/probe/process/inspect.h"
#include "collector/sources/probe/resources.h"
#include "collector/sources/probe/ring.h"
#include "collector/sources/probe/slow_calls.h"
#include "collector/sources/probe/store.h"
#include "collector/sources/probe/timing/durations.h"

#include <math.h>
#include <sys/eventfd.h>

#define POLL_PERIOD_MS 10
#define TIMEOUT_SECONDS 5 // how long a thread in a probe waits for the collector
#define LARGEST_RING (16ULL << 30)

static struct tw_prober *prober_of(struct tw_recorder *self)
{
	return (struct tw_prober *)self;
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
	if (!tw_arena_inherit(inherited->arena, prober->session, task, &process->arena, err))
		return false;
	tw_vec_each(installation, &inherited->installations)
		if (!tw_vec_push(&process->installations, *installation))
			return tw_fail_memory(err);
	process->may_lack_drops = prober->overhead.dropped;
	tw_overhead_count(prober, task);
	return true;
}

static void process_end(struct tw_recorder *self, struct tw_process *ended)
{
	struct tw_probed_process *process = tw_take(tw_prober_data(prober_of(self), ended));
	if (!process)
		return;
	tw_arena_release(&process->arena);
	tw_vec_free(&process->installations);
	tw_vec_free(&process->unused_stubs);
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
	if (task->process->lost_patches)
		tw_prober_report_lost_probes(prober, task->process);
	tw_prober_check_tsc(prober, task);
	tw_overhead_count(prober, task);
	thread->stopped_tsc = thread->stopped_tsc ? thread->stopped_tsc : task->exit_tsc;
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
	tw_long_call_drop(&thread->long_call);
	free(thread);
}

static bool mapped(struct tw_recorder *self, struct tw_task *task, struct tw_module *const *modules,
		   size_t count, struct tw_error *err)
{
	if (!tw_prober_unmap_unused_stubs(prober_of(self), task, err))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!tw_prober_install(prober_of(self), task, modules[i], err))
			return false;
	tw_overhead_count(prober_of(self), task);
	return tw_prober_repeat_drops(prober_of(self), task->process, err);
}

static void unmapped(struct tw_recorder *self, struct tw_process *owner,
		     const struct tw_module *module)
{
	struct tw_probed_process *process = tw_prober_data(prober_of(self), owner);
	for (size_t i = process->installations.len; i-- > 0;) {
		struct tw_installation *installation = &process->installations.items[i];
		if (installation->plan->image != module->image ||
		    installation->bias != module->bias)
			continue;
		struct tw_module stubs = { .start = installation->stubs,
					   .end = installation->stubs +
						  installation->plan->stub_bytes };
		if (installation->plan->has_dropped)
			tw_tracee_forget_patches(&prober_of(self)->session->tracee, owner, &stubs);
		// If memory runs out, they stay mapped until the detach.
		(void)tw_vec_push(&process->unused_stubs, installation->stubs);
		*installation = process->installations.items[--process->installations.len];
	}
}

static void relocate(struct tw_recorder *self, struct tw_process *owner, uint64_t *address)
{
	struct tw_probed_process *process = tw_prober_data(prober_of(self), owner);
	tw_vec_each(installation, &process->installations) {
		const struct tw_op *op =
			tw_plan_moved(installation->plan, *address - installation->bias);
		if (op && !op->on_arrival && !op->unused) {
			*address = installation->stubs + op->stub_body;
			return;
		}
	}
}

static void confining(struct tw_recorder *self, struct tw_task *task, long syscall_number)
{
	tw_prober_before_confining(prober_of(self), task, syscall_number);
}

static void resume(struct tw_recorder *self, struct tw_task *task)
{
	struct tw_probed_thread *thread = task->source_data;
	if (thread->dropped)
		return;
	thread->stopped_tsc = 0;
	if (!thread->slot)
		return;
	if (!prober_of(self)->session->stream)
		thread->saved.position = thread->slot->head & -sizeof(struct tw_probe_event);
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
	if (thread->dropped)
		return;
	thread->stopped_tsc = tw_rdtsc();
	if (thread->slot)
		stop_recording(thread->slot);
}

static bool save(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	tw_prober_check_tsc(prober_of(self), task);
	return tw_long_call_save(prober_of(self), task, capture, err);
}

// A limit can be lowered at any time, from outside too, and the program's own use grows.
static void check_limits(struct tw_prober *prober)
{
	uint64_t now = tw_rdtsc();
	if (now - prober->limits_checked < POLL_PERIOD_MS * 1e6 * prober->calibration.ticks_per_ns)
		return;
	prober->limits_checked = now;
	tw_vec_each(process, &prober->session->tracee.processes)
		tw_prober_fit_limit(prober, *process, tw_address_space_limit((*process)->pid));
}

static bool poll_slots(struct tw_recorder *self, struct tw_error *err)
{
	struct tw_prober *prober = prober_of(self);
	struct tw_session *session = prober->session;
	eventfd_t wakeups;
	eventfd_read(self->fd, &wakeups);
	for (size_t i = 0; i < session->tracee.tasks.len; i++) {
		struct tw_task *task = session->tracee.tasks.items[i];
		struct tw_probed_thread *thread = tw_prober_data(prober, task);
		if (!thread || !thread->slot)
			continue;
		tw_prober_check_tsc(prober, task);
		tw_switches_drain(&thread->switches, &prober->calibration);
		if (prober->settings.header.streaming &&
		    !tw_prober_save_ring(prober, task, session->stream, false, err))
			return false;
		if (!tw_prober_serve_slow_call(prober, task, thread->slot, err) ||
		    !tw_long_call_poll(prober, task, err))
			return false;
	}
	check_limits(prober);
	return tw_overhead_enforce(prober, err);
}

static bool finish(struct tw_recorder *self, struct tw_error *err)
{
	struct tw_prober *prober = prober_of(self);
	struct tw_session *session = prober->session;
	tw_vec_each(owner, &session->tracee.processes) {
		struct tw_probed_process *process = tw_prober_data(prober, *owner);
		if (!process || !process->arena)
			continue;
		tw_arena_disconnect(process->arena);
		if (tw_tracee_has_lost_patches(&session->tracee, *owner))
			tw_prober_report_lost_probes(prober, *owner);
	}
	struct tw_durations durations = prober->durations;
	tw_vec_each(task, &session->tracee.tasks) {
		struct tw_slot *slot = tw_prober_slot(prober, *task);
		if (!slot)
			continue;
		stop_recording(slot);
		tw_arena_post(&slot->served, slot->posted);
		tw_arena_post(&slot->drains, slot->drains + 1);
		tw_durations_add(&durations, &slot->durations);
	}
	if (prober->filter.records)
		tw_prober_note_coverage(prober);
	tw_overhead_note(prober);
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
	tw_vec_free(&prober->overhead.tally);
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
	.confining = confining,
};

static const struct tw_recorder callbacks = {
	.follow = &follow_ops,
	.history = &(const struct tw_history_ops){ .pause = pause_thread,
						   .resume = resume,
						   .save = save,
						   .follow_call = tw_long_call_follow,
						   .call_overhead = tw_long_call_overhead },
	.timer = &tw_prober_timer,
	.poll = poll_slots,
	.finish = finish,
	.destroy = destroy,
};

static struct tw_arena_header arena_header(const struct tw_calibration *calibration, bool streaming)
{
	const struct tw_probe_costs *costs = &calibration->costs;
	double per_ps = 256 * calibration->ticks_per_ns / 1000;
	return (struct tw_arena_header){
		.threshold = UINT64_MAX,
		.timeout = TIMEOUT_SECONDS * 1e9 * calibration->ticks_per_ns,
		.streaming = streaming,
		.call_cost = (costs->between[0][1] + costs->watched[0]) * per_ps,
		.event_cost = (costs->between[0][0] + costs->between[1][1] + costs->between[0][1] +
			       costs->between[1][0]) *
			      per_ps / 4,
	};
}

static bool open_prober(struct tw_session *session, bool records, uint64_t ring_bytes,
			struct tw_recorder **out, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	if (records && options->timing == TW_TIMING_BALANCED)
		return tw_fail(
			err, TW_USAGE, "leave it out, or use --timing light",
			"the probe source cannot honour --timing balanced, a setting of Intel PT");
	struct tw_calibration calibration;
	if (!tw_calibrate(options->timing == TW_TIMING_LIGHT, &calibration, err))
		return false;
	struct tw_prober *prober = calloc(1, sizeof(*prober));
	if (!prober)
		return tw_fail_memory(err);
	prober->recorder = callbacks;
	prober->recorder.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	prober->recorder.period_ms = records ? POLL_PERIOD_MS : 0;
	prober->session = session;
	prober->filter = (struct tw_probe_filter){ options, records,
						   calloc(options->only.len + 1, sizeof(bool)) };
	prober->calibration = calibration;
	prober->settings = (struct tw_arena_settings){ arena_header(&calibration,
								    records && tw_streams(options)),
						       ring_bytes, prober->recorder.fd };
	prober->settings.header.keeps_calls = records && !tw_streams(options);
	prober->settings.header.several_triggers = tw_has_several_triggers(options);
	prober->next_function = TW_SAMPLE_FUNCTION + 1;
	if (prober->recorder.fd < 0 || !prober->filter.only_used) {
		tw_error_set_errno(err, "cannot set up the probes");
		destroy(&prober->recorder);
		return false;
	}
	*out = &prober->recorder;
	return true;
}

bool tw_probe_open(struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	if (options->buffer > LARGEST_RING)
		return tw_fail(err, TW_LIMIT, "use a smaller --buffer, or --full",
			       "a probe ring holds at most %s", tw_show_size(LARGEST_RING).text);
	uint64_t ring_bytes = TW_SMALLEST_RING;
	while (ring_bytes < (options->buffer ? options->buffer : TW_DEFAULT_BUFFER))
		ring_bytes *= 2;
	if (!open_prober(session, true, ring_bytes, &session->source, err))
		return false;

	const struct tw_calibration *calibration =
		&((struct tw_prober *)session->source)->calibration;
	struct tw_setup *setup = &session->setup;
	setup->source = TW_SOURCE_PROBE;
	setup->buffer_bytes = options->full ? 0 : ring_bytes;
	setup->conv = tw_time_conv_for_hz(llround(calibration->ticks_per_ns * 1e9));
	setup->conv.zero +=
		calibration->began.ns - tw_perf_time(&setup->conv, calibration->began.tsc);
	return true;
}

bool tw_latency_open(struct tw_session *session, struct tw_recorder **out, struct tw_error *err)
{
	return open_prober(session, false, TW_SMALLEST_RING, out, err);
}
