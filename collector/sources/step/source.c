/* source.c: the source that has the guardian run threads as translated code, or single-step them,
 * and writes their flow as PT.
 *
 * Its clock counts the instructions of all threads together. That only puts events in order. */
#include "collector/sources/step/long_call.h"

#include "collector/ptrace/client.h"
#include "collector/sources/source.h"

#include <string.h>

#define MIN_BUFFER 1024
#define MAX_HELD_BYTES (1 << 20) // for a thread with no ring buffer
#define LONG_RUN 1000000         // single steps
// In blocks of translated code. A longer batch no longer fits in the CPU's caches.
#define MAX_BATCH (256u << 10)
#define MIN_BATCH 16
#define BATCHES_PER_LIMIT 256

struct step_source {
	struct tw_recorder recorder;
	struct tw_session *session;
	uint64_t single_steps;
};

struct step_thread {
	struct tw_step_encoder packets;
	struct tw_step_long_call long_call;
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

// 0 if a thread's encoder keeps everything until it is copied out.
static uint64_t ring_bytes_of(const struct tw_session *session)
{
	return session->stream ? 0 : session->setup.buffer_bytes;
}

// The smallest limit that we check as steps arrive, in instructions or bytes; 0 for none.
static uint64_t tightest_limit(const struct tw_record_options *options, bool has_ring)
{
	uint64_t limit = has_ring ? 0 : options->max_size;
	const struct tw_duration *timers[] = { &options->every, &options->duration };
	for (size_t i = 0; i < TW_COUNT(timers); i++) {
		uint64_t period = timers[i]->value / TW_TIME_SCALE;
		if (timers[i]->unit != TW_UNIT_NS && period && (!limit || period < limit))
			limit = period;
	}
	return limit;
}

// Not on opening: an attach may yet take over the guardian of an earlier recording.
static bool choose_engine(struct tw_recorder *self, struct tw_task *task, struct tw_process *parent,
			  struct tw_error *err)
{
	(void)task, (void)parent, (void)err;
	const struct tw_session *session = session_of(self);
	const struct tw_record_options *options = session->options;
	uint64_t ring_bytes = ring_bytes_of(session);
	uint64_t limit = tightest_limit(options, session->setup.buffer_bytes);
	uint64_t batch = limit ? TW_MAX(limit / BATCHES_PER_LIMIT, MIN_BATCH) : MAX_BATCH;
	struct tw_stepping_settings settings = {
		.translates = options->stepping == TW_STEPPING_TRANSLATE,
		.reports_batches = batch < MAX_BATCH,
		.batch = TW_MIN(batch, MAX_BATCH),
		.packet_bytes = tw_step_block_size(ring_bytes) / 4,
	};
	// A timer needs to see the clock move, so then no step may wait.
	if (settings.translates && !limit)
		settings.ring_bytes = ring_bytes;
	tw_guardian_send(session->tracee.guardian, TW_REQUEST_SET_STEPPING, 0, &settings,
			 sizeof(settings));
	return true;
}

static bool thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	struct step_thread *thread = task->source_data = calloc(1, sizeof(*thread));
	if (!thread)
		return tw_fail_memory(err);
	thread->packets.capacity = ring_bytes_of(session_of(self));
	update_stepping(self, task);
	return true;
}

static void thread_free(struct tw_recorder *self, struct tw_task *task)
{
	(void)self;
	struct step_thread *thread = task->source_data;
	if (!thread)
		return;
	tw_step_encoder_free(&thread->packets);
	tw_step_long_call_drop(&thread->long_call);
	free(thread);
}

// A region has a ring buffer only if the user has asked for just its end.
static void follow_call(struct tw_recorder *self, struct tw_task *task, uint64_t sp)
{
	const struct tw_session *session = session_of(self);
	struct step_thread *thread = task->source_data;
	if (!thread || !thread->packets.capacity || session->by_region)
		return;
	task->wants_all_steps = sp != 0;
	if (sp)
		tw_step_long_call_begin(&thread->long_call, session);
	else
		tw_step_long_call_drop(&thread->long_call);
}

static void trim_ring(struct tw_session *session, struct tw_task *task)
{
	struct step_thread *thread = task->source_data;
	size_t excess = tw_step_encoder_excess(&thread->packets);
	if (!excess)
		return;
	tw_step_long_call_copy(&thread->long_call, session, task, &thread->packets, excess);
	tw_step_encoder_drop(&thread->packets, excess);
	thread->packets.wrapped = true;
}

// Moves all blocks but the last `kept` to the capture.
static void copy_out(struct tw_session *session, struct tw_task *task, struct tw_capture *capture,
		     size_t kept)
{
	struct tw_step_encoder *packets = &((struct step_thread *)task->source_data)->packets;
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

// Either engine reports a system call as a single step.
static void count_single_step(struct step_source *source, const struct tw_step *step)
{
	const struct tw_record_options *options = source->session->options;
	if (!memcmp(step->code, "\x0f\x05", 2) || ++source->single_steps != LONG_RUN)
		return;
	if (options->stepping == TW_STEPPING_TRANSLATE)
		tw_note(source->session->notes,
			"a million instructions could not be translated, and were single-stepped: that happens in 32-bit code, and under a seccomp filter, a shadow stack or a tight ulimit");
	else if (!options->region)
		tw_note(source->session->notes,
			"a million instructions stepped so far; --region FUNC runs the rest of a program at full speed");
}

static bool keep_code(struct tw_session *session, struct tw_process *process,
		      const struct tw_step *step, struct tw_error *err)
{
	struct tw_running_code code = { step->ip, (const uint8_t *)(step + 1), step->packet_bytes,
					step->clock, .is_block = true };
	if (step->kind == TW_STEP_INSTRUCTION) {
		struct tw_instruction instruction;
		if (step->is_32bit || !tw_instruction_decode(step->code, sizeof(step->code),
							     step->ip, 64, &instruction))
			return true;
		code = (struct tw_running_code){ step->ip, step->code, instruction.len, step->clock,
						 .is_block = false };
	}
	return tw_try_notify(session, follow->running, process, &code, err);
}

static bool stepped(struct tw_recorder *self, const struct tw_step *steps, size_t count,
		    struct tw_error *err)
{
	struct tw_session *session = session_of(self);
	for (const struct tw_step *step = steps; step < steps + count;
	     step += tw_step_slots(step->packet_bytes)) {
		struct tw_task *task = tw_tracee_task(&session->tracee, step->tid);
		bool has_code = step->kind == TW_STEP_CODE || step->kind == TW_STEP_INSTRUCTION;
		if (task && has_code && !keep_code(session, task->process, step, err))
			return false;
		if (!task || !task->stepped || step->kind == TW_STEP_CODE)
			continue;
		struct tw_step_encoder *packets =
			&((struct step_thread *)task->source_data)->packets;
		packets->code_changes = task->process->code_changes;
		uint64_t before = packets->bytes;
		task->instructions += tw_step_encoder_add(packets, step, session->instructions);
		if (step->kind == TW_STEP_INSTRUCTION)
			count_single_step((struct step_source *)self, step);
		session->instructions += step->kind == TW_STEP_INSTRUCTION ? 1 : step->instructions;
		trim_ring(session, task);
		session->unsaved_bytes += packets->bytes - before;
		if (packets->failed)
			return tw_fail_memory(err);
		if (session->stream && packets->bytes)
			copy_out(session, task, session->stream, 1);
		else if (!packets->capacity && packets->bytes > MAX_HELD_BYTES)
			copy_out(session, task, session->backlog, 1);
	}
	return true;
}

static bool save(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	struct tw_session *session = session_of(self);
	struct step_thread *thread = task->source_data;
	if (!thread)
		return true;
	struct tw_step_encoder *packets = &thread->packets;
	struct tw_step_long_call *call = &thread->long_call;
	tw_step_encoder_stop(packets);
	bool has_start = call->capture.bytes && tw_session_ends_call(session, task);
	if (has_start)
		packets->wrapped = tw_step_long_call_save(call, task, capture);
	else if (call->capture.bytes) // the call goes on, and this snapshot empties the ring
		tw_step_long_call_copy(call, session, task, packets,
				       packets->blocks.len - packets->first);
	if (packets->wrapped && !has_start) {
		task->kept_since = packets->blocks.items[packets->first].tsc;
		task->ring_bytes = packets->capacity;
	}
	copy_out(session, task, capture, 0);
	return !packets->failed || tw_fail_memory(err);
}

static void destroy(struct tw_recorder *self)
{
	free(self);
}

static const struct tw_follow_ops follow_ops = { .process_begin = choose_engine,
						 .thread_begin = thread_begin,
						 .thread_free = thread_free };
static const struct tw_history_ops history_ops = { .pause = update_stepping,
						   .resume = update_stepping,
						   .save = save,
						   .follow_call = follow_call,
						   .stepped = stepped };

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
	*source = (struct step_source){ .recorder = { .follow = &follow_ops,
						      .history = &history_ops,
						      .fd = -1,
						      .destroy = destroy },
					.session = session };
	// A run or a region is kept whole. Only a wait for a trigger needs a ring buffer.
	bool waits = (options->trigger || options->trigger_entry) && !options->full;
	session->setup = (struct tw_setup){ .source = TW_SOURCE_STEP,
					    .conv = { .mult = 1 },
					    .pt = { .tsc = true, .noretcomp = true },
					    .buffer_bytes = options->buffer };
	if ((waits || options->summary) && !options->buffer)
		session->setup.buffer_bytes = TW_DEFAULT_BUFFER;
	session->instructions = 1;
	session->source = &source->recorder;
	return true;
}
