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
	bool started; // the threads that were there at the start have their rings
};

static struct pt_source *source_of(struct tw_recorder *self)
{
	return (struct pt_source *)self;
}

static bool mapped(struct tw_recorder *self, struct tw_task *task, struct tw_module *const *modules,
		   size_t count, struct tw_error *err)
{
	(void)task, (void)modules, (void)count, (void)err;
	source_of(self)->started = true;
	return true;
}

static bool follows_calls(const struct tw_session *session)
{
	return !session->stream && (tw_followed_function(session->options) || session->by_region);
}

static void set_period(struct pt_source *source)
{
	if (follows_calls(source->budget.session))
		source->recorder.period_ms = tw_pt_long_call_period_ms(source->budget.share);
}

// Once recording is under way, a thread that gets no ring is only listed as untraced.
static void start_thread(struct tw_recorder *self, struct tw_task *task)
{
	struct pt_source *source = source_of(self);
	struct tw_pt_thread *thread = task->source_data;
	struct tw_pt_open_error failure;
	thread->running = true;
	set_period(source);
	if (thread->history.ring.page)
		tw_pt_ring_start(&thread->history.ring);
	else if (!tw_pt_budget_allocate(&source->budget, thread, &failure))
		tw_pt_budget_mark_untraced(&source->budget, thread, failure);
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
			     .support = &budget->support,
			     .losses = &source->losses,
			     .mapped = &budget->session->tracee.mapped },
		.running = !task->paused,
	};
	// A thread needs no ring until it enters a region, but the first one proves that PT works.
	bool first = !budget->most_threads;
	if (task->paused && !first)
		return true;
	struct tw_pt_open_error failure;
	bool opened = tw_pt_budget_allocate(budget, thread, &failure);
	set_period(source);
	if (!opened && first)
		return tw_pt_explain(failure, budget->support.wanted, 1, err);
	if (!opened)
		tw_pt_budget_mark_untraced(budget, thread, failure);
	if (!source->started && budget->session->options->buffer && budget->shrank_for.memory)
		return tw_pt_explain(budget->shrank_for, budget->support.wanted,
				     budget->most_threads, err);
	return true;
}

static void stop_thread(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	struct tw_pt_thread *thread = task->source_data;
	if (!thread)
		return;
	thread->running = false;
	tw_pt_ring_stop(&thread->history.ring);
}

static void thread_free(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	struct tw_pt_thread *thread = tw_take(task->source_data);
	if (!thread)
		return;
	tw_pt_history_free(&thread->history);
	tw_pt_long_call_drop(&thread->long_call);
	free(thread);
}

// A ring that has overflowed is replaced.
static void stream_thread(struct tw_recorder *self, struct tw_task *task,
			  struct tw_capture *capture)
{
	struct tw_pt_thread *thread = task->source_data;
	bool had_ring = thread->history.ring.page;
	tw_pt_history_stream(&thread->history, capture);
	if (had_ring && !thread->history.ring.page && thread->running)
		start_thread(self, task);
}

static bool save(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	struct tw_pt_thread *thread = task->source_data;
	struct tw_session *session = source_of(self)->budget.session;
	if (thread && thread->running && session->listener)
		stream_thread(self, task, capture);
	else if (thread)
		tw_pt_long_call_save(&thread->long_call, &thread->history, session, capture);
	return !source_of(self)->losses.memory || tw_fail_memory(err);
}

static bool poll_rings(struct tw_recorder *self, struct tw_error *err)
{
	struct pt_source *source = source_of(self);
	struct tw_session *session = source->budget.session;
	tw_event_clear_wakeups(self->fd);
	tw_vec_each(task, &session->tracee.tasks) {
		struct tw_pt_thread *thread = (*task)->source_data;
		if (!thread || !thread->history.ring.page)
			continue;
		if (session->stream)
			stream_thread(self, *task, session->stream);
		else
			tw_pt_history_drain(&thread->history);
		if (follows_calls(session))
			tw_pt_long_call_poll(&thread->long_call, &thread->history, session,
					     tw_session_call_start(session, *task));
		if (!session->stream && !thread->history.ring.page && thread->running)
			start_thread(self, *task);
	}
	return !source->losses.memory || tw_fail_memory(err);
}

static void report_mappings(struct tw_recorder *self)
{
	tw_vec_each(task, &source_of(self)->budget.session->tracee.tasks) {
		struct tw_pt_thread *thread = (*task)->source_data;
		if (thread)
			tw_pt_history_drain(&thread->history);
	}
}

static bool finish(struct tw_recorder *self, struct tw_error *err)
{
	(void)err;
	struct pt_source *source = source_of(self);
	FILE *notes = source->budget.session->notes;
	tw_pt_budget_report(&source->budget);
	struct tw_writer *writer = source->budget.session->writer;
	tw_writer_omit(writer, TW_OMITTED_TRACE, TW_CAUSE_OVERRUN, source->losses.overruns);
	tw_writer_omit(writer, TW_OMITTED_SWITCHES, TW_CAUSE_OVERRUN, source->losses.switches);
	if (source->losses.overruns && source->budget.session->listener)
		tw_note(notes,
			"trace came faster than it could be decoded, which left %s gap%s; for exact counts, narrow it with --region or use --source probe",
			tw_show_count(source->losses.overruns).text,
			source->losses.overruns == 1 ? "" : "s");
	else if (source->losses.overruns)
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
	.report_mappings = report_mappings,
	.thread_end = stop_thread,
	.thread_free = thread_free,
};

static const struct tw_history_ops history_ops = {
	.in_hardware = true, .pause = stop_thread, .resume = start_thread, .save = save
};

bool tw_pt_open(struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	struct tw_pt_support support;
	if (!tw_pt_detect(options, &support, err)) {
		if (err->code == TW_UNAVAILABLE && options->source == TW_CHOOSE_PT &&
		    !options->kernel)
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
			      .period_ms = tw_streams(options) ? STREAM_PERIOD_MS : 0,
			      .finish = finish,
			      .destroy = destroy },
		.budget = { .session = session,
			    .support = support,
			    .epoll_fd = epoll_fd,
			    .share = support.fits,
			    .smallest = support.wanted,
			    .shrank_for = support.shrank_for },
	};
	if (epoll_fd < 0) {
		free(source);
		return tw_fail_errno(err, "cannot create an epoll instance");
	}
	session->setup.source = TW_SOURCE_PT;
	session->setup.conv = support.conv;
	session->setup.pt = tw_pt_choose(&support.config.pmu, options->timing, support.fits);
	session->setup.pt.kernel = options->kernel;
	session->setup.buffer_bytes = options->full ? 0 : support.fits;
	session->source = &source->recorder;
	const char *limitation = tw_pt_timing_limitation(&support.config.pmu);
	if (limitation)
		tw_note(session->notes, "%s", limitation);
	if (!support.kernel_clock)
		tw_note(session->notes, "%s", TW_PT_NO_KERNEL_CLOCK);
	if (support.meets_errata)
		tw_note(session->notes, "%s; %s", TW_PT_SINGLE_RANGE_CAUSE,
			TW_PT_SINGLE_RANGE_REMEDY);
	return true;
}
