/* source.c: the source that has the guardian single-step threads, and writes their flow as PT.
 *
 * Its clock counts the instructions of all threads together. That only puts events in order. */
#include "collector/sources/step/packets.h"

#include "collector/sources/source.h"

#define MIN_BUFFER 1024
#define LONG_RUN 1000000 // instructions

struct step_source {
	struct tw_recorder recorder;
	struct tw_session *session;
};

static struct tw_session *session_of(struct tw_recorder *self)
{
	return ((struct step_source *)self)->session;
}

static void update_stepping(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	task->stepped = !task->paused;
}

static bool thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	struct tw_step_encoder *packets = task->source_data = calloc(1, sizeof(*packets));
	if (!packets)
		return tw_fail_memory(err);
	packets->capacity = session_of(self)->setup.buffer_bytes;
	update_stepping(self, task);
	return true;
}

static void thread_free(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	if (task->source_data)
		tw_step_encoder_free(task->source_data);
	free(task->source_data);
}

// Moves all blocks but the last `kept` to the capture.
static void copy_out(struct tw_session *session, struct tw_task *task, struct tw_capture *capture,
		     size_t kept)
{
	struct tw_step_encoder *packets = task->source_data;
	size_t count = packets->blocks.len - packets->first - kept;
	for (size_t i = packets->first; i < packets->first + count; i++) {
		const struct tw_buffer *bytes = &packets->blocks.items[i].bytes;
		tw_capture_trace(capture, task, session->instructions, bytes->data, bytes->len,
				 packets->wrapped && i == packets->first);
	}
	session->unsaved_bytes -= packets->bytes;
	packets->wrapped = false;
	tw_step_encoder_drop(packets, count);
}

static bool stepped(struct tw_recorder *self, const struct tw_step *steps, size_t count,
		    struct tw_error *err)
{
	struct tw_session *session = session_of(self);
	if (session->instructions <= LONG_RUN && session->instructions + count > LONG_RUN &&
	    !session->options->region)
		tw_note(session->notes,
			"a million instructions stepped so far; --region FUNC runs the rest of a program at full speed");
	for (const struct tw_step *step = steps; step < steps + count; step++) {
		struct tw_task *task = tw_tracee_task(&session->tracee, step->tid);
		if (!task || !task->stepped)
			continue;
		struct tw_step_encoder *packets = task->source_data;
		uint64_t before = packets->bytes;
		task->instructions += tw_step_encoder_add(packets, step, session->instructions++);
		session->unsaved_bytes += packets->bytes - before;
		if (packets->failed)
			return tw_fail_memory(err);
		if (session->stream && packets->bytes)
			copy_out(session, task, session->stream, 1);
	}
	return true;
}

static bool save(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	struct tw_step_encoder *packets = task->source_data;
	if (!packets)
		return true;
	tw_step_encoder_stop(packets);
	if (packets->wrapped) {
		task->kept_since = packets->blocks.items[packets->first].tsc;
		task->ring_bytes = packets->capacity;
	}
	copy_out(session_of(self), task, capture, 0);
	return !packets->failed || tw_fail_memory(err);
}

static void destroy(struct tw_recorder *self)
{
	free(self);
}

static const struct tw_follow_ops follow_ops = { .thread_begin = thread_begin,
						 .thread_free = thread_free };
static const struct tw_history_ops history_ops = {
	.pause = update_stepping, .resume = update_stepping, .save = save, .stepped = stepped
};

static bool check_options(const struct tw_record_options *options, struct tw_error *err)
{
	if (options->timing != TW_TIMING_PRECISE)
		return tw_fail(
			err, TW_USAGE, "leave it out",
			"the step source counts instructions, so it cannot honour --timing %s",
			tw_timing_name(options->timing));
	if (options->full && options->buffer)
		return tw_fail(err, TW_USAGE, "leave out one of them",
			       "with --full, the step source has no buffer");
	if (options->buffer && options->buffer < MIN_BUFFER)
		return tw_fail(err, TW_USAGE, "give 1K or more", "a buffer of %s is too small",
			       tw_show_size(options->buffer).text);
	return true;
}

bool tw_step_open(struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	if (!check_options(options, err))
		return false;
	struct step_source *source = malloc(sizeof(*source));
	if (!source)
		return tw_fail_memory(err);
	*source = (struct step_source){
		{ .follow = &follow_ops, .history = &history_ops, .fd = -1, .destroy = destroy },
		session
	};
	// Stepping is so slow that a whole run or region fits in memory. Only waiting for a trigger
	// needs a ring buffer.
	bool waits = (options->trigger || options->trigger_entry) && !options->full;
	session->setup = (struct tw_setup){ .source = TW_SOURCE_STEP,
					    .conv = { .mult = 1 },
					    .pt = { .tsc = true, .noretcomp = true },
					    .buffer_bytes = options->buffer };
	if (waits && !options->buffer)
		session->setup.buffer_bytes = TW_DEFAULT_BUFFER;
	session->instructions = 1;
	session->source = &source->recorder;
	return true;
}
