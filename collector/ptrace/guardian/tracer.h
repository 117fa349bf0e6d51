/* tracer.h: the guardian's table of tracees, one for each thread, and the basic operations on them.
 *
 * Invariant: a tracee stays stopped only between two instructions, with no signal of ours pending
 * and none of its own suppressed, so it can be detached at any time. At any other ptrace stop it is
 * restarted at once, to stop again at the next such point. */
#pragma once

#include "collector/ptrace/guardian/affinity.h"
#include "collector/ptrace/guardian/memory.h"
#include "collector/ptrace/guardian/remainder.h"
#include "collector/ptrace/guardian/sleep.h"
#include "collector/ptrace/outbox.h"
#include "collector/ptrace/protocol.h"

#include <signal.h>
#include <sys/ptrace.h>

// How long to wait for a thread that can run, but gets no CPU time on a loaded machine.
#define TW_STARVED_NS (10000 * TW_MS)

#define TW_NOT_BLOCKED (-2)
#define TW_SYSCALL_STOP (SIGTRAP | 0x80)
#define TW_TRAP_FLAG 0x100ull
#define TW_RESUME_FLAG 0x10000ull // set at a breakpoint, and cleared when the instruction has run

enum tw_lwp_state { TW_LWP_RUNNING, TW_LWP_STOPPED, TW_LWP_VFORKING };

// What a stepped tracee was last restarted to do.
enum tw_pending_operation {
	TW_PENDING_NONE,
	TW_PENDING_STEP,
	TW_PENDING_REP, // finish a REP instruction at full speed
	TW_PENDING_SYSCALL_ENTRY,
	TW_PENDING_SYSCALL_EXIT,
	TW_PENDING_HANDLER,    // enter a signal handler
	TW_PENDING_TRANSLATED, // run in the code cache, up to a trap or a system call
};

enum tw_restart_phase {
	TW_RESTART_NONE,
	TW_RESTART_DUE,    // the thread is stopped, and will go on with the call
	TW_RESTART_ISSUED, // it is on its way to the syscall-enter-stop
	TW_RESTART_PARKED, // it is in the call, and will come to the syscall-exit-stop
};

// An interrupted system call (restart.h).
struct tw_restart {
	enum tw_restart_phase phase;
	struct tw_remainder left;          // `call` is null if the kernel restarts it unaided
	struct user_regs_struct registers; // the program's own
	uint64_t interrupted_at;
	struct tw_sleep wait; // from which the timeout counts
	uint64_t deadline;    // 0 for none
};

enum tw_deferred_phase { TW_DEFERRED_NONE, TW_DEFERRED_RUNNING, TW_DEFERRED_STEPPING };

// A signal that waits until its thread has left injected code (delivery.h).
struct tw_deferred_signal {
	enum tw_deferred_phase phase;
	siginfo_t info; // zeroed if the thread leaves only to be detached
	uint64_t mask;  // the program's own
	uint64_t trap,
		return_to; // it runs into the INT3 at the first instead of reaching the second
	uint64_t stepped_from;
	unsigned steps;
};

// A running signal handler that must not return to the address in its context (handlers.h).
struct tw_handler {
	uint64_t context;  // the address of its ucontext_t; 0 until it has been entered
	uint64_t restorer; // its return address
	uint64_t origin, resume, block;
	unsigned stops_left; // until it is given up for dead; 0 for no limit
};

#define TW_MAX_HANDLERS 4

enum tw_injection_phase {
	TW_INJECTION_NONE,
	TW_INJECTION_ENTERING, // on its way to the syscall-enter-stop
	TW_INJECTION_IN_CALL,
	TW_INJECTION_BETWEEN, // stopped after a call
	TW_INJECTION_RETURNING,
};

// System calls that a thread makes for us (injected_call.h). Its `registers` stay the program's.
struct tw_injection {
	enum tw_injection_phase phase;
	struct tw_syscall call;
	int64_t result;
	uint64_t mask;     // the program's own
	int memfd;         // that one of the calls has created, or -1
	bool is_last;      // the thread returns after this call
	bool abandoned;    // nobody waits for that, so it then proceeds
	bool owes_sigstop; // which cannot be blocked, so is sent again afterwards
};

// One tracee. ptrace deals in threads, which gdb and ps call LWPs.
struct tw_lwp {
	int32_t pid, tid;
	int32_t parent_tid;       // the thread that forked it, or 0
	struct tw_memory *memory; // null until its parent's clone event has been seen
	enum tw_lwp_state state;
	struct user_regs_struct registers; // while stopped
	uint64_t stopped_tsc;
	bool in_syscall;    // the stop is inside a system call
	bool at_event_stop; // PTRACE_EVENT_STOP, the only stop at which PTRACE_LISTEN works
	bool group_stopped; // by job control
	int last_signal;
	struct tw_deferred_signal deferred;
	struct tw_handler handlers[TW_MAX_HANDLERS]; // innermost last
	size_t handler_count;

	struct tw_injection injection;
	struct tw_sleep sleep;
	struct tw_restart restart;
	bool drops_sigpipe;              // the next one, which finishing its call has raised
	TW_VEC(struct tw_detours *) due; // to be made before its next instruction

	bool held; // it is to stay stopped, for its registers
	uint64_t held_at;
	bool awake_at_pause;     // when the last one began (quiesce.h)
	uint64_t released_tsc;   // when a deadline last ended its wait at an event
	uint64_t exec_serial;    // of its last exec event
	uint64_t given_gs;       // the GS base that tickwise has set
	bool inherited_gs;       // and set for its parent
	bool leaving;            // it is to be detached
	bool disarmed;           // and only its system call stands in the way
	bool waits_to_give_back; // or only that (give_back.h)
	bool waits_for_parents;  // or that (departure.h)
	bool is_parent;          // it has forked, so SIGCHLD is aimed at it

	struct tw_ptrace_event event; // to be reported at the next stop between instructions
	bool has_event;
	bool reported; // an event was sent, and tickwise has yet to resume the tracee

	struct tw_thread_mode mode;
	bool mode_changed;
	bool shows_syscalls; // it stops at each, though it is not stepped
	uint64_t debug_addresses[TW_DEBUG_REGISTERS], dr7; // as last written
	bool debug_refused;                                // and that has been reported

	enum tw_pending_operation pending;
	struct tw_step step;
	bool was_stepped;    // so the trap flag may still be set
	bool repeating;      // the last step ran one iteration of a REP instruction
	bool mask_checked;   // SIGTRAP is known to be unblocked
	bool trap_unblocked; // for tracing only: the program had SIGTRAP blocked
	bool stepping_over;  // one of our INT3s
	// A signal cut short the step over an INT3 here, so the next hit is not a new one.
	uint64_t retry_ip, retry_sp;

	// For translated code. See translated.h.
	struct tw_branch_log *log;
	unsigned steps_owed; // before it may enter the cache again
	bool verified; // the cache was compared with the code since the tracee last ran unwatched
	bool has_shadow_stack;
	bool awaits_setup; // it is new, and tickwise has yet to say whether it is to be stepped
	bool must_shrink;  // it is to wait until our memory fits its process's RLIMIT_AS
	bool returned;     // the last that it ran was a translated return
};

struct tw_tracer {
	struct tw_outbox outbox;
	struct tw_map by_tid;
	struct tw_map zombies;      // the `parent_tid` of each that is yet to be reaped (reaping.h)
	size_t reported;            // the number of such tracees
	struct tw_memory *quiesced; // its threads are to stay stopped
	uint64_t quiesced_tsc;
	struct tw_memory *dead_forker; // that of the last thread that died in a fork
	struct tw_handler dead_forker_handlers[TW_MAX_HANDLERS];
	size_t dead_forker_handler_count;
	uint64_t serial; // of the last event
	uint64_t next_deadline;
	uint64_t next_scan; // for stops whose SIGCHLD was merged with another; 0 if there are none

	struct {
		int32_t pid;
		long cpu_time_ns;   // the last digits of it, to see it change
		uint64_t active_at; // when it last did
	} client;
	// No thread waits at its events while tickwise is attaching, or since it has stalled.
	bool attaching, detaching;
	uint64_t watch_until;      // when threads cease to show their system calls (reaping.h)
	uint64_t parents_deadline; // until when threads wait for those to be detached first
	uint64_t stalled_at, unreported, released_tsc;

	struct tw_step_queue steps;
	TW_VEC(int32_t) awaiting_memory; // stopped tracees, for provision.h
	uint64_t shrunk_at;              // when that last gave memory back, to fit a limit
	int32_t stepping; // a tracee that is running a single step, so will stop at once
	struct tw_affinity affinity;
};

static inline long tw_ptrace(enum __ptrace_request request, int32_t tid, uint64_t address,
			     uint64_t data)
{
	return ptrace(request, tid, address, data);
}

static inline bool tw_registers_are_32bit(const struct user_regs_struct *registers)
{
	return registers->cs == 0x23;
}

static inline struct tw_lwp *tw_lwp_of(const struct tw_map_slot *slot)
{
	return (struct tw_lwp *)(uintptr_t)slot->value;
}

// Whether it is in a system call that it cannot leave without a stop.
static inline bool tw_lwp_is_parked(const struct tw_lwp *tracee)
{
	return tracee->restart.phase == TW_RESTART_PARKED ||
	       tracee->injection.phase != TW_INJECTION_NONE ||
	       (tracee->pending == TW_PENDING_SYSCALL_EXIT && tracee->sleep.exact);
}

static inline bool tw_lwp_has_breakpoint_at(const struct tw_lwp *tracee, uint64_t ip)
{
	for (size_t i = 0; ip && i < TW_DEBUG_REGISTERS; i++)
		if (tracee->mode.breakpoints[i] == ip)
			return true;
	return false;
}

// Whether it stops at system calls though it is neither stepped nor parked.
static inline bool tw_lwp_stops_at_syscalls(const struct tw_lwp *tracee)
{
	return tracee->handler_count || tracee->shows_syscalls;
}

static inline void tw_tracer_wake_at(struct tw_tracer *tracer, uint64_t time)
{
	tracer->next_deadline = TW_MIN(tracer->next_deadline, time);
}

struct tw_lwp *tw_tracer_find(const struct tw_tracer *tracer, int32_t tid);
// Finds the tracee, or adds it as running. Null when memory runs out.
struct tw_lwp *tw_tracer_add(struct tw_tracer *tracer, int32_t tid);
void tw_tracer_remove(struct tw_tracer *tracer, struct tw_lwp *tracee);
void tw_tracer_set_state(struct tw_tracer *tracer, struct tw_lwp *tracee, enum tw_lwp_state state);
void tw_tracer_set_reported(struct tw_tracer *tracer, struct tw_lwp *tracee, bool reported);
void tw_tracer_restart(struct tw_tracer *tracer, struct tw_lwp *tracee,
		       enum __ptrace_request request, int signal);

void tw_lwp_store_registers(const struct tw_lwp *tracee);
// Whether an interruption would need to know since when the tracee has slept.
bool tw_lwp_needs_sleep_sample(const struct tw_lwp *tracee);
// Samples its sleep if that is needed.
void tw_lwp_sample_sleep(struct tw_lwp *tracee);
void tw_lwp_interrupt(struct tw_lwp *tracee);
// The same, if its sleep has just been sampled.
void tw_lwp_interrupt_sampled(struct tw_lwp *tracee);
// The number of the system call that it is blocked in, -1 for none, or TW_NOT_BLOCKED.
long tw_lwp_current_syscall(const struct tw_lwp *tracee);
// Updates `is_parent`, and gives it.
bool tw_lwp_check_children(struct tw_lwp *tracee);
// Sets the debug registers; null clears them. Returns 0, or an errno with all of them cleared.
int tw_lwp_set_breakpoints(struct tw_lwp *tracee, const uint64_t *addresses);
// Keeps a new thread, which tickwise has not set up, from writing to its parent's ring buffer.
void tw_lwp_drop_inherited_gs(struct tw_lwp *tracee);
void tw_lwp_forget_detours(struct tw_lwp *tracee);
// Adds TW_STOP_* flags to the tracee's next event.
void tw_lwp_flag_stop(struct tw_lwp *tracee, unsigned flags);

// These send to tickwise: the steps so far, then also a message, an event or the tracee's event.
void tw_tracer_flush(struct tw_tracer *tracer);
void tw_tracer_send(struct tw_tracer *tracer, const struct tw_message *message, size_t body);
void tw_tracer_send_event(struct tw_tracer *tracer, struct tw_ptrace_event *event);
void tw_tracer_report(struct tw_tracer *tracer, struct tw_lwp *tracee);
