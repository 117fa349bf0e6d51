/* state.h: what the parts of the triggers share. */
#pragma once

#include "collector/ptrace/protocol.h"
#include "collector/snapshots/snapshots.h"
#include "collector/sources/source.h"
#include "collector/triggers/goroutine.h"
#include "collector/triggers/names.h"
#include "collector/triggers/sites.h"

enum {
	TW_MAX_OUTER_CALLS = 15,
	// The sites that fire when they are hit, with no call to follow.
	TW_FIRING_ROLES = TW_SITE_ENTRY | TW_SITE_LINE | TW_SITE_MARKER | TW_SITE_SLOW_MARKER,
};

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

struct tw_followed_call {
	bool open;
	bool skipped;   // a region that --skip leaves out; followed only to find its end
	bool watched;   // the guardian reports when the stack pointer leaves the frame
	bool recursing; // so its entry breakpoint is off for now
	bool is_zone;
	bool several_triggers;
	unsigned nested; // zones of the same name that are open inside it
	uint64_t address, args[TW_CALL_ARGS];
	uint64_t sp, return_address;
	uint64_t tsc;                    // at its entry
	uint64_t began;                  // perf time
	uint64_t clock;                  // tw_running_time at its entry
	uint64_t overhead;               // what the source had added to the outermost call by then
	uint64_t stack_start, stack_end; // the mapping of the last stack that was watched
};

// What a task's `call` points to. With several triggers, calls of different functions nest.
struct tw_thread_calls {
	struct tw_followed_call innermost, outer[TW_MAX_OUTER_CALLS];
	size_t outer_count;
	uint64_t slow_began, slow_duration; // of the last call that fired for being slow
};
