/* source.h: the interfaces of a recorder, which is anything that follows the traced program.
 *
 * Every recorder follows processes and threads. One of them, the source, also keeps a history for
 * each thread and copies it out for snapshots. Any may time calls of the trigger.
 *
 * A thread waits at its own events, but not during an attach, nor past its deadline.
 *
 * All callbacks run on one thread. One that fails ends the recording, and the program is detached
 * unharmed. A thread can be killed at any moment, so a failure after its death is ignored. */
#pragma once

#include "collector/session/session.h"

struct tw_step;

// Whole instructions that a stepped thread is about to run.
struct tw_running_code {
	uint64_t address;
	const uint8_t *bytes;
	size_t len;
	uint64_t clock; // CLOCK_MONOTONIC when they were read
	bool is_block;  // they have been translated, and may run from now on, or never
};

// Following processes and threads. Any callback may be null. The order is:
//   process_begin, thread_begin for each thread, mapped ... thread_end, thread_free, process_end
// An exec ends a process and its threads, and begins new ones with the same ids. A forked child
// gets no `mapped` for what it inherits.
struct tw_follow_ops {
	// Before attaching, while the program still runs: for slow work on its modules that would
	// keep it stopped later. There is no writer yet, and only the images outlive the call.
	bool (*prepare)(struct tw_recorder *self, const struct tw_process *process,
			struct tw_error *err);
	// `task` is one of its threads. `parent` is null unless it has just forked the process.
	bool (*process_begin)(struct tw_recorder *self, struct tw_task *task,
			      struct tw_process *parent, struct tw_error *err);
	// Start recording the thread, unless `task->paused`.
	bool (*thread_begin)(struct tw_recorder *self, struct tw_task *task, struct tw_error *err);
	// These modules are new, and their constructors have not run (on attach, they have). The
	// first call includes the executable, and the last one before `main` has `process->loaded`
	// set. Breakpoints are set afterwards.
	bool (*mapped)(struct tw_recorder *self, struct tw_task *task,
		       struct tw_module *const *modules, size_t count, struct tw_error *err);
	// Adds to `tracee.mapped` all the MMAP2 records that the kernel has for it.
	void (*report_mappings)(struct tw_recorder *self);
	// Updates `address` if a patch has moved that instruction. Not asked of function entries.
	void (*relocate)(struct tw_recorder *self, struct tw_process *process, uint64_t *address);
	// The module is gone from memory, and the guardian has forgotten its patches.
	void (*unmapped)(struct tw_recorder *self, struct tw_process *process,
			 const struct tw_module *module);
	// The thread is stopped at the entry of the C library's function for SYS_setrlimit,
	// SYS_prlimit64 or SYS_prctl. This comes only while a debug register is free for that.
	void (*confining)(struct tw_recorder *self, struct tw_task *task, long syscall_number);
	// From a source that sees each instruction, for all but what it has translated from files.
	bool (*running)(struct tw_recorder *self, struct tw_process *process,
			const struct tw_running_code *code, struct tw_error *err);
	// The thread has exited, and its process's memory may be gone. Its last `save` follows.
	void (*thread_end)(struct tw_recorder *self, struct tw_task *task);
	// Free all state. These come for every thread and process that began, even if that failed,
	// and also for those that still run when the recording ends.
	void (*thread_free)(struct tw_recorder *self, struct tw_task *task);
	void (*process_end)(struct tw_recorder *self, struct tw_process *process);
};

// Giving up history. The last three may be null.
struct tw_history_ops {
	// The CPU traces all that the thread runs, our injected code included, into a buffer that
	// can be read only while it is paused.
	bool in_hardware;
	// Called at the edges of a region, with the thread stopped. A source that is `in_hardware`
	// is also paused around each `save`, while the thread may run on.
	void (*pause)(struct tw_recorder *self, struct tw_task *task);
	void (*resume)(struct tw_recorder *self, struct tw_task *task);
	// Copies out what the thread has recorded since it was last saved, if anything.
	bool (*save)(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		     struct tw_error *err);
	// The stopped thread enters a trigger call that breakpoints follow. Every call at `sp` or
	// above lasts as long. With 0, that call is over.
	void (*follow_call)(struct tw_recorder *self, struct tw_task *task, uint64_t sp);
	// The TSC ticks that recording has added to that call so far.
	uint64_t (*call_overhead)(struct tw_recorder *self, struct tw_task *task);
	// Instructions that the guardian has single-stepped, in order.
	bool (*stepped)(struct tw_recorder *self, const struct tw_step *steps, size_t count,
			struct tw_error *err);
};

// Timing every call of the trigger, for --slower-than and --slowest.
struct tw_timer_ops {
	// From now on, report only calls longer than this; UINT64_MAX for none. May be null.
	void (*set_threshold)(struct tw_recorder *self, uint64_t ns);
	// How many calls have been timed, slow or not.
	uint64_t (*calls_timed)(struct tw_recorder *self);
	// The TSC at the entry of the call that the thread is inside, or waits to report; or 0.
	// Other threads' snapshots then leave its history alone, as this call may turn out slow
	// too.
	uint64_t (*call_start)(struct tw_recorder *self, struct tw_task *task);
};

struct tw_slow_call {
	struct tw_task *task;
	uint64_t address;            // of the function's entry, at run time
	uint64_t start_tsc, end_tsc; // the thread has been waiting since the second
	uint64_t duration_ns;
	uint64_t args[TW_CALL_ARGS], sp; // at the entry
	uint64_t ret;
	bool is_zone, has_ret;
	bool gave_up; // the thread has waited too long, and gone on
};

// The first member of each recorder's own struct. All pointers but `follow` may be null.
struct tw_recorder {
	const struct tw_follow_ops *follow;
	const struct tw_history_ops *history;
	const struct tw_timer_ops *timer;

	// Called when `fd` (-1 for none) is readable, and every `period_ms` (0 for never): to drain
	// sideband records, fill `session->stream` and report slow calls.
	bool (*poll)(struct tw_recorder *self, struct tw_error *err);
	int fd;
	unsigned period_ms;
	// After the last snapshot, before the guardian restores the code and detaches: to release
	// waiting threads, write what covers the whole run, and print closing notes.
	bool (*finish)(struct tw_recorder *self, struct tw_error *err);
	void (*destroy)(struct tw_recorder *self);

	// Set by the triggers. A timer calls it from `poll`, and releases the thread afterwards.
	bool (*report_slow_call)(void *context, const struct tw_slow_call *call,
				 struct tw_error *err);
	void *context;
};

// Calls a callback, such as follow->unmapped, of every recorder that has it.
#define tw_notify(session, callback, ...) \
	do { \
		tw_vec_each(each_, &(session)->recorders) \
			if ((*each_)->callback) \
				(*each_)->callback(*each_, __VA_ARGS__); \
	} while (0)

// The same for a callback that can fail. It stops at the first failure, and gives false.
#define tw_try_notify(session, callback, ...) \
	({ \
		bool ok_ = true; \
		tw_vec_each(each_, &(session)->recorders) \
			ok_ = ok_ && \
			      (!(*each_)->callback || (*each_)->callback(*each_, __VA_ARGS__)); \
		ok_; \
	})

// The TSC at the entry of the thread's trigger call, by whichever timer follows it; or 0.
static inline uint64_t tw_session_call_start(const struct tw_session *session, struct tw_task *task)
{
	uint64_t start = 0;
	tw_vec_each(each, &session->recorders)
		if (!start && (*each)->timer)
			start = (*each)->timer->call_start(*each, task);
	return start;
}

// tw_tracee_syscall, hidden from a trace that would show it as the program's own.
static inline bool tw_source_syscall(struct tw_session *session, const struct tw_task *task,
				     long number, const uint64_t args[6], int64_t *result,
				     struct tw_error *err)
{
	struct tw_task *traced = tw_tracee_task(&session->tracee, task->tid);
	bool hide = session->source->history->in_hardware && task->source_data && !task->paused;
	if (hide)
		session->source->history->pause(session->source, traced);
	bool ran = tw_tracee_syscall(&session->tracee, task, number, args, result, err);
	if (hide && ran)
		session->source->history->resume(session->source, traced);
	return ran;
}

// Each checks that it works here and can honour `session->options`, and then sets the session's
// `source` and `setup` (all but its command and trigger). There is no program and no writer
// yet. TW_UNAVAILABLE from the first makes `--source auto` try the second, quoting the cause.
bool tw_pt_open(struct tw_session *session, struct tw_error *err);
bool tw_probe_open(struct tw_session *session, struct tw_error *err);
bool tw_step_open(struct tw_session *session, struct tw_error *err);

// Opens probes that only time the trigger, for a source that has time but no `timer`.
bool tw_latency_open(struct tw_session *session, struct tw_recorder **out, struct tw_error *err);
