/* source.c: the `pt` source, which gives each thread an Intel PT ring of its own.
 *
 * With a ring for each CPU, siblings would overwrite the history of the very call that blocked. */
#include "collector/sources/pt/budget.h"

#include "base/cleanup.h"
#include "collector/sources/source.h"

#include <errno.h>
#include <sys/epoll.h>

// A streaming ring wakes us only at its watermark, which a quiet thread may never reach.
#define STREAM_PERIOD_MS 200

struct pt_source {
	struct tw_recorder recorder;
	struct tw_pt_budget budget;
	struct tw_pt_losses losses;
	bool kernel_clock;
	bool under_way; // the threads that were there at the start have their rings
};

static struct pt_source *source_of(struct tw_recorder *self)
{
	return (struct pt_source *)self;
}

static bool mapped(struct tw_recorder *self, struct tw_task *task, struct tw_module *const *modules,
		   size_t count, struct tw_error *err)
{
	(void)task, (void)modules, (void)count, (void)err;
	source_of(self)->under_way = true;
	return true;
}

// Once recording is under way, a thread that gets no ring is only listed as untraced.
static void start_thread(struct tw_recorder *self, struct tw_task *task)
{
	struct pt_source *source = source_of(self);
	struct tw_pt_thread *thread = task->source_data;
	struct tw_pt_refusal refusal;
	thread->running = true;
	if (thread->history.ring.page)
		tw_pt_ring_start(&thread->history.ring);
	else if (!tw_pt_budget_equip(&source->budget, thread, &refusal))
		tw_pt_budget_give_up(&source->budget, thread, refusal);
}

static bool thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	struct pt_source *source = source_of(self);
	struct tw_pt_budget *budget = &source->budget;
	struct tw_pt_thread *thread = task->source_data = malloc(sizeof(*thread));
	if (!thread)
		return tw_fail_memory(err);
	*thread = (struct tw_pt_thread){
		.history = { .task = task,
			     .conv = &budget->session->setup.conv,
			     .kernel_clock = source->kernel_clock,
			     .losses = &source->losses,
			     .streaming = budget->plan.streaming },
		.running = !task->paused,
	};
	// A thread that never enters a region needs no ring, but one shows that PT is to be had.
	bool first = !budget->most_threads;
	if (task->paused && !first)
		return true;
	struct tw_pt_refusal refusal;
	bool equipped = tw_pt_budget_equip(budget, thread, &refusal);
	if (!equipped && first)
		return tw_pt_explain(refusal, budget->wanted, 1, err);
	if (!equipped)
		tw_pt_budget_give_up(budget, thread, refusal);
	if (!source->under_way && budget->session->options->buffer && budget->shrank_for.memory)
		return tw_pt_explain(budget->shrank_for, budget->wanted, budget->most_threads, err);
	return true;
}

static void stop_thread(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	struct tw_pt_thread *thread = task->source_data;
	if (!thread)
		return;
	thread->running = false;
	if (thread->history.ring.page)
		tw_pt_ring_stop(&thread->history.ring);
}

static void thread_free(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	struct tw_pt_thread *thread = tw_take(task->source_data);
	if (thread)
		tw_pt_history_clear(&thread->history);
	free(thread);
}

static bool save(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	struct tw_pt_thread *thread = task->source_data;
	if (thread)
		tw_pt_history_save(&thread->history, capture);
	return !source_of(self)->losses.memory || tw_fail_memory(err);
}

static bool poll_rings(struct tw_recorder *self, struct tw_error *err)
{
	struct pt_source *source = source_of(self);
	struct tw_session *session = source->budget.session;
	// A perf event is readable only once for each wake-up, and the session's poll has used that
	// up. So this only clears hang-ups, and cannot say which rings to look at.
	struct epoll_event ready[64];
	while (epoll_wait(self->fd, ready, TW_COUNT(ready), 0) == TW_COUNT(ready))
		continue;
	tw_vec_each(task, &session->tracee.tasks) {
		struct tw_pt_thread *thread = (*task)->source_data;
		if (!thread || !thread->history.ring.page)
			continue;
		if (session->stream)
			tw_pt_history_stream(&thread->history, session->stream);
		else
			tw_pt_history_drain(&thread->history);
		if (!thread->history.ring.page && thread->running)
			start_thread(self, *task);
	}
	return !source->losses.memory || tw_fail_memory(err);
}

static bool finish(struct tw_recorder *self, struct tw_error *err)
{
	(void)err;
	struct pt_source *source = source_of(self);
	FILE *notes = source->budget.session->notes;
	tw_pt_budget_report(&source->budget);
	if (source->losses.overruns)
		tw_note(notes,
			"trace came faster than it could be written, which left %s gap%s; try a larger --buffer, --timing light or a faster disk",
			tw_show_count(source->losses.overruns).text,
			source->losses.overruns == 1 ? "" : "s");
	if (source->losses.switches)
		tw_note(notes,
			"some context switches were lost, so [off-cpu] may show as [kernel]; try a larger --buffer");
	if (source->losses.partial)
		tw_note(notes,
			"some trace is missing, as this CPU cannot trace while it hosts a virtual machine");
	return true;
}

static void destroy(struct tw_recorder *self)
{
	tw_close_fd(&self->fd);
	free(self);
}

static const struct tw_follow_ops follow_ops = {
	.thread_begin = thread_begin,
	.mapped = mapped,
	.thread_end = stop_thread,
	.thread_free = thread_free,
};

static const struct tw_history_ops history_ops = { .pause = stop_thread,
						   .resume = start_thread,
						   .save = save };

bool tw_pt_open(struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	struct tw_pt_support trial;
	if (!tw_pt_detect(options, &trial, err)) {
		if (err->code == TW_UNAVAILABLE && options->source == TW_CHOOSE_PT)
			tw_error_remedy(
				err,
				"%s. These work here: --source probe (functions, in nanoseconds) and --source step (every branch, in instructions)",
				err->remedy);
		return false;
	}
	struct pt_source *source = malloc(sizeof(*source));
	if (!source)
		return tw_fail_memory(err);
	int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	*source = (struct pt_source){
		.recorder = { .follow = &follow_ops,
			      .history = &history_ops,
			      .poll = poll_rings,
			      .fd = epoll_fd,
			      .period_ms = options->full ? STREAM_PERIOD_MS : 0,
			      .finish = finish,
			      .destroy = destroy },
		.budget = { .session = session,
			    .plan = trial.plan,
			    .epoll_fd = epoll_fd,
			    .wanted = trial.wanted,
			    .share = trial.fits,
			    .smallest = trial.wanted,
			    .shrank_for = trial.shrank_for },
		.kernel_clock = trial.kernel_clock,
	};
	if (epoll_fd < 0) {
		free(source);
		return tw_fail_errno(err, "cannot create an epoll instance");
	}
	session->setup.source = TW_SOURCE_PT;
	session->setup.conv = trial.conv;
	session->setup.pt = tw_pt_choose(&trial.plan.pmu, options->timing, trial.fits);
	session->setup.buffer_bytes = options->full ? 0 : trial.fits;
	session->caps = (struct tw_recording_caps){ .has_time = true, .in_hardware = true };
	session->source = &source->recorder;
	const char *shortfall = tw_pt_timing_shortfall(&trial.plan.pmu);
	if (shortfall)
		tw_note(session->notes, "%s", shortfall);
	if (!trial.kernel_clock)
		tw_note(session->notes, "%s", TW_PT_NO_KERNEL_CLOCK);
	return true;
}
