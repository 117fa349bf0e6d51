#include "collector/snapshots/live.h"

#include "base/cleanup.h"

#define SAVE_PERIOD_MS 2000
// A source that runs only when we do holds back a little of each thread's trace.
#define DRAIN_PERIOD_MS 250

struct live_recorder {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_capture stream;
	unsigned unsaved_ms;
	uint64_t threads; // that have begun
};

static bool notify_listener(struct tw_session *session, struct tw_live_record record,
			    struct tw_error *err)
{
	return session->listener->receive(session->listener, &record, err);
}

static bool pass_on_holds(struct tw_session *session, struct tw_task *task, struct tw_error *err)
{
	size_t first = task->holds.len;
	while (first && task->holds.items[first - 1].end > task->holds_passed_on)
		first--;
	for (size_t i = first; i < task->holds.len && session->caps->has_time; i++) {
		const struct tw_hold *ticks = &task->holds.items[i];
		struct tw_live_record record = {
			.kind = TW_LIVE_HOLD,
			.stamp = { task->process->pid, task->tid,
				   tw_session_time(session, ticks->start) },
			.hold_end = tw_session_time(session, ticks->end),
		};
		task->holds_passed_on = ticks->end;
		if (!notify_listener(session, record, err))
			return false;
	}
	return true;
}

// A thread keeps all of a trigger call, as far as the file will have room for it.
static void forget_old_history(struct tw_session *session, struct tw_task *task, uint64_t added)
{
	struct tw_capture *backlog = session->backlog;
	struct tw_capture_part *part = tw_capture_find(backlog, task);
	uint64_t ring = session->setup.buffer_bytes;
	if (!part || part->bytes <= ring + ring / 4 || session->firing == task)
		return;
	bool follows = !session->triggers_are_off && !session->by_region;
	uint64_t call = follows ? tw_session_call_start(session, task) : 0;
	uint64_t forgotten = tw_capture_forget(backlog, part, ring, call ? call : UINT64_MAX);
	uint64_t most = TW_MAX(tw_session_long_call_room(session), ring);
	forgotten = tw_capture_forget(backlog, part, most, UINT64_MAX) ?: forgotten;
	if (forgotten) {
		task->kept_since = forgotten;
		task->ring_bytes = ring;
	}
	if (call && part->bytes > 2 * ring)
		backlog->unspilled += added;
}

bool tw_live_pass_on(struct tw_session *session, struct tw_error *err)
{
	struct tw_capture *stream = session->stream;
	tw_vec_each(part, &stream->parts) {
		struct tw_task *task = tw_tracee_task(&session->tracee, part->tid);
		struct tw_stamp thread = { part->pid, part->tid, 0 };
		if (!task)
			continue;
		if (!pass_on_holds(session, task, err))
			return false;
		tw_vec_each(fragment, &part->fragments)
			if (!tw_fragment_pass_on(fragment, thread, session->listener, err))
				return false;
		uint64_t added = part->bytes;
		tw_capture_append(session->backlog, part, tw_session_now(session));
		forget_old_history(session, task, added);
	}
	for (size_t cause = 0; cause < TW_CAUSES; cause++)
		tw_writer_omit(session->writer, TW_OMITTED_TRACE, cause, stream->lost_trace[cause]);
	bool complete = !stream->error;
	tw_capture_free(stream);
	return complete || tw_fail_memory(err);
}

bool tw_live_drain(struct tw_session *session, struct tw_task *task, struct tw_error *err)
{
	const struct tw_history_ops *history = session->source->history;
	struct tw_live_record last = { .kind = task->exited || task->paused ? TW_LIVE_END
									    : TW_LIVE_FLUSH,
				       .stamp = tw_session_stamp(session, task) };
	return history->save(session->source, task, session->stream, err) &&
	       pass_on_holds(session, task, err) && tw_live_pass_on(session, err) &&
	       ((history->in_hardware && last.kind == TW_LIVE_FLUSH) ||
		notify_listener(session, last, err));
}

bool tw_live_drain_all(struct tw_session *session, struct tw_error *err)
{
	struct tw_recorder *source = session->source;
	tw_vec_each(task, &session->tracee.tasks)
		if (session->ending && source->history->in_hardware && !(*task)->paused)
			source->history->pause(source, *task);
	tw_vec_each(task, &session->tracee.tasks)
		if ((*task)->begun && !(*task)->paused && !tw_live_drain(session, *task, err))
			return false;
	return true;
}

static bool save_summary(const struct live_recorder *live, struct tw_error *err)
{
	struct tw_session *session = live->session;
	tw_cleanup(tw_buffer_free) struct tw_buffer summary = { 0 };
	struct tw_run_state run = { tw_session_now(session), live->threads, session->summed_regions,
				    session->last.reason };
	return session->listener->summarize(session->listener, &run, &summary, err) &&
	       tw_writer_summary(session->writer, run.time, &summary, err);
}

static bool poll_live(struct tw_recorder *self, struct tw_error *err)
{
	struct live_recorder *live = (struct live_recorder *)self;
	struct tw_session *session = live->session;
	if (session->source->history->stepped && !tw_live_drain_all(session, err))
		return false;
	if ((live->unsaved_ms += DRAIN_PERIOD_MS) < SAVE_PERIOD_MS)
		return true;
	live->unsaved_ms = 0;
	return tw_live_pass_on(session, err) && save_summary(live, err);
}

static bool finish(struct tw_recorder *self, struct tw_error *err)
{
	struct live_recorder *live = (struct live_recorder *)self;
	return notify_listener(live->session, (struct tw_live_record){ .kind = TW_LIVE_END },
			       err) &&
	       save_summary(live, err);
}

static bool thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	(void)task, (void)err;
	((struct live_recorder *)self)->threads++;
	return true;
}

static void destroy(struct tw_recorder *self)
{
	tw_capture_free(&((struct live_recorder *)self)->stream);
	free(self);
}

bool tw_live_open(struct tw_session *session, struct tw_error *err)
{
	static const struct tw_follow_ops follow = { .thread_begin = thread_begin };
	struct live_recorder *live = malloc(sizeof(*live));
	if (!live)
		return tw_fail_memory(err);
	*live = (struct live_recorder){ .recorder = { .follow = &follow,
						      .poll = poll_live,
						      .fd = -1,
						      .period_ms = DRAIN_PERIOD_MS,
						      .finish = finish,
						      .destroy = destroy },
					.session = session };
	session->stream = &live->stream;
	session->listener = session->options->listener;
	tw_session_add_recorder(session, &live->recorder);
	return true;
}
