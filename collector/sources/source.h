/* source.h: what the session asks of a source of trace.
 *
 * The session follows the program through the guardian, writes names and mappings, runs the
 * triggers and decides on snapshots. A source only fills a ring per thread and copies it out.
 * All callbacks come on one thread, and any may be null but `time` and `save`. One that fails ends
 * the recording with its error; the program is let go unharmed. A thread can be killed at any
 * moment, so a callback that fails after its process has died is not counted as a failure.
 *
 * The order, for a program that is launched or attached to:
 *   process_begin, thread_begin for each thread, mapped ... thread_end ... process_end
 * An exec is the end of a process and its threads, and the beginning of new ones with the same
 * ids. A forked child gets no `mapped` for what it inherits. */
#pragma once

#include "collector/session/process.h"
#include "recording/format/metadata.h"

struct tw_capture;
struct tw_session;
struct tw_recorder;
struct tw_step;

struct tw_recorder_ops {
	// The perf time of a TSC reading.
	uint64_t (*time)(struct tw_recorder *self, uint64_t tsc);

	// The modules of a program that is about to be attached to and still runs, for work that
	// would keep it stopped later. There is no writer yet, and only the images last.
	bool (*foresee)(struct tw_recorder *self, const struct tw_process *process,
			struct tw_error *err);
	// All threads of the process are stopped, and `task` is one of them, good for
	// tw_tracee_syscall. `parent` is null unless the process is a fresh fork of it.
	bool (*process_begin)(struct tw_recorder *self, struct tw_task *task,
			      struct tw_process *parent, struct tw_error *err);
	// The thread is stopped. Start recording it, unless `task->paused`.
	bool (*thread_begin)(struct tw_recorder *self, struct tw_task *task, struct tw_error *err);
	// These modules are new, and their constructors have not run (on attach, they have). `task`
	// is stopped; other threads may run. The first call holds the program, and the last one
	// before `main` has `process->loaded` set. Breakpoints are planted afterwards.
	bool (*mapped)(struct tw_recorder *self, struct tw_task *task,
		       struct tw_module *const *modules, size_t count, struct tw_error *err);
	// It is gone from memory, and the guardian has forgotten the patches in it.
	void (*unmapped)(struct tw_recorder *self, struct tw_process *process,
			 const struct tw_module *module);
	// The thread runs no more, and its process's memory may be gone. Its last `save` follows.
	void (*thread_end)(struct tw_recorder *self, struct tw_task *task);
	// Release everything. These come for every thread and process that began, even if that
	// failed, and also for those that still run when the recording ends.
	void (*thread_free)(struct tw_recorder *self, struct tw_task *task);
	void (*process_end)(struct tw_recorder *self, struct tw_process *process);

	// Around a region. The thread is stopped at a breakpoint.
	bool (*resume)(struct tw_recorder *self, struct tw_task *task, struct tw_error *err);
	bool (*pause)(struct tw_recorder *self, struct tw_task *task, struct tw_error *err);

	// A snapshot freezes each of its threads, the firing one first, then saves each, then thaws
	// each. Only the firing thread is held meanwhile. Paused and ended threads are only saved.
	bool (*freeze)(struct tw_recorder *self, struct tw_task *task, struct tw_error *err);
	// Hands over what the ring has gained since it was last saved, if anything.
	bool (*save)(struct tw_recorder *self, struct tw_task *task, struct tw_capture *capture,
		     struct tw_error *err);
	bool (*thaw)(struct tw_recorder *self, struct tw_task *task, struct tw_error *err);

	// Called when `fd` is readable, and every `period_ms`. Drain sideband here, fill
	// `session->stream` if there is one, and report slow calls.
	bool (*service)(struct tw_recorder *self, struct tw_error *err);

	// Instructions that the guardian has stepped, in order.
	bool (*stepped)(struct tw_recorder *self, const struct tw_step *steps, size_t count,
			struct tw_error *err);

	// Where the instruction at an address runs now, if a patch has moved it. Not asked about
	// the entries of functions.
	uint64_t (*relocate)(struct tw_recorder *self, struct tw_process *process,
			     uint64_t address);

	// Of the latency probe. From now on, report only calls longer than this; UINT64_MAX: none.
	void (*set_threshold)(struct tw_recorder *self, uint64_t ns);
	// Of the latency probe: how many calls it has timed, slow or not.
	uint64_t (*calls_timed)(struct tw_recorder *self);
	// Of the latency probe: whether the thread is inside a call, or waits to report one.
	// Another thread's snapshot then leaves its ring alone, as the call may turn out slow too.
	bool (*in_call)(struct tw_recorder *self, struct tw_task *task);

	// After the last snapshot, before the guardian restores the code and detaches: release
	// waiting threads, write what covers the whole run, and give closing notes.
	bool (*finish)(struct tw_recorder *self, struct tw_error *err);
	void (*destroy)(struct tw_recorder *self);
};

// The first member of a source's own structure.
struct tw_recorder {
	const struct tw_recorder_ops *ops;
	int fd;             // to poll, perhaps an epoll; -1 for none
	unsigned period_ms; // 0 for none
};

// Each checks that it can work here and can honour `session->options`, and fills in
// `session->setup` but for its command and trigger. There is no program and no writer yet.
// TW_UNAVAILABLE from the first makes `--source auto` go on to the second, quoting the cause.
// The session itself refuses --only and --except for all but `probe`.
bool tw_pt_open(struct tw_session *session, struct tw_recorder **out, struct tw_error *err);
bool tw_probe_open(struct tw_session *session, struct tw_recorder **out, struct tw_error *err);
bool tw_step_open(struct tw_session *session, struct tw_recorder **out, struct tw_error *err);

// The probe that times every call of --trigger, for --slower-than and --slowest under `pt` and
// `probe`. It is opened after the source, and gets each process, thread and mapping callback,
// `relocate`, `service`, `finish` and `destroy` after the source does. It may give null, if the
// source does this job too and has the two latency callbacks. The trigger gets no breakpoint.
bool tw_latency_open(struct tw_session *session, struct tw_recorder **out, struct tw_error *err);
