/* triggers.h: turns breakpoint hits and slow calls into snapshots, in the same way for all sources.
 *
 * A call is followed by a breakpoint at its entry and one at its return address. It is identified
 * by its stack pointer, and by that return address still being on the stack. So only the outermost
 * of recursive calls counts, and a call left by longjmp or an exception is dropped. Calls of
 * different triggers nest, and the return breakpoint is then the innermost one's. */
#pragma once

#include "collector/ptrace/protocol.h"
#include "collector/snapshots/snapshots.h"
#include "collector/sources/source.h"
#include "collector/triggers/goroutine.h"
#include "collector/triggers/names.h"

struct tw_triggers {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_snapshots *snapshots;
	struct tw_names names;
	uint64_t skipped;      // hits that --skip has used up
	uint64_t calls_timed;  // by breakpoints
	size_t recursing;      // threads inside a recursive call of the trigger
	tw_go_calls go_calls;  // which belong to goroutines, not to threads
	uint64_t go_hits[256]; // by a hash of the goroutine: a hash of its last --trigger-entry
	bool entered_region;
};

// Joins the session's recorders, after all that time calls. tw_names_free releases `names`.
void tw_triggers_init(struct tw_triggers *triggers, struct tw_snapshots *snapshots);

// Handles a stop of a recorded thread, and leaves it stopped.
bool tw_triggers_stop(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, struct tw_error *err);
// The thread has exited. If it was in a region, that region's snapshot gets `reason`.
bool tw_triggers_thread_end(struct tw_triggers *triggers, struct tw_task *task,
			    enum tw_reason reason, struct tw_error *err);
// A thread that recurses loses its entry breakpoint, or every inner call would stop it. Call this
// often while `recursing`: it restores the breakpoint if longjmp or an exception left the call.
void tw_triggers_check_recursing(struct tw_triggers *triggers);
// Sends the guardian the thread's debug registers, and whether to single-step it.
void tw_triggers_send_mode(struct tw_tracee *tracee, const struct tw_task *task);
