/* ward.h: what the guardian knows of the threads in its care. Only its own files include this.
 *
 * Invariant: a thread stays stopped only between two instructions, with no signal of ours pending
 * and none of the program's withheld, so it can be let go at any time. At other ptrace stops it is
 * sent on at once, to the next such place. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "collector/ptrace/guardian/protocol.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>

#define TW_TRAP_FLAG 0x100ull
#define TW_RESUME_FLAG 0x10000ull // set at a breakpoint, and cleared when the instruction has run
#define TW_SYSCALL_LENGTH 2
#define TW_SYSCALL_STOP (SIGTRAP | 0x80)

struct tw_undo {
	struct tw_patch patch;
	uint8_t original[TW_PATCH_MAX];
};

// An address space, and our changes to it.
struct tw_memory {
	int fd;
	size_t users;
	TW_VEC(struct tw_undo) undos;
	struct tw_map traps; // from the address of an INT3 to the byte that it hides
	struct tw_map detours;
};

enum tw_ward_state { TW_WARD_RUNNING, TW_WARD_STOPPED, TW_WARD_VFORKING };

// What a stepped thread was last sent to do.
enum tw_errand {
	TW_ERRAND_NONE,
	TW_ERRAND_INSTRUCTION,
	TW_ERRAND_REPEAT, // the rest of a REP instruction, at full speed
	TW_ERRAND_ENTER_KERNEL,
	TW_ERRAND_LEAVE_KERNEL,
	TW_ERRAND_ENTER_HANDLER,
};

struct tw_ward {
	int32_t pid, tid;
	struct tw_memory *memory; // null until the clone that made the thread has been seen
	enum tw_ward_state state;
	struct user_regs_struct registers; // while stopped
	uint64_t stopped_tsc;
	bool in_syscall;    // the stop is inside a system call
	bool at_event_stop; // the stop is one from which PTRACE_LISTEN works
	bool job_stopped;   // by job control
	int last_signal;

	struct tw_ptrace_event news; // to be sent at the next stop between instructions
	bool has_news;
	bool awaited; // tickwise has yet to resume it

	struct tw_thread_mode plan;
	bool replanned;
	uint64_t armed[TW_DEBUG_REGISTERS], control; // what the debug registers hold

	enum tw_errand errand;
	struct tw_step step;
	bool was_stepped;   // so the trap flag may be left over
	bool repeating;     // the last step ran one round of a REP instruction
	bool mask_checked;  // SIGTRAP is known to be unblocked
	bool trap_unmasked; // by us, though the program has it blocked
	bool stepping_over;
	uint64_t passed_ip, passed_sp; // an INT3 that was reported, but that a signal came before
};

struct tw_wards {
	int socket;
	struct tw_map by_tid;
	size_t running, awaited;
	bool holding, detaching;
	struct tw_message steps;
	int32_t stepping; // a thread that was sent to run one instruction, so will stop at once

	unsigned steps_in_a_row;
	int32_t pinned;
	cpu_set_t pinned_cpus, own_cpus; // to be given back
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

static inline struct tw_ward *tw_ward_of(const struct tw_map_slot *slot)
{
	return (struct tw_ward *)(uintptr_t)slot->value;
}

// ward.c: the table of threads, and sending them on their way.
struct tw_ward *tw_ward_find(const struct tw_wards *wards, int32_t tid);
struct tw_ward *tw_ward_add(struct tw_wards *wards, int32_t tid);
void tw_ward_remove(struct tw_wards *wards, struct tw_ward *ward);
void tw_ward_set_state(struct tw_wards *wards, struct tw_ward *ward, enum tw_ward_state state);
void tw_ward_set_awaited(struct tw_wards *wards, struct tw_ward *ward, bool awaited);
void tw_ward_store_registers(const struct tw_ward *ward);
void tw_ward_arm(struct tw_ward *ward, const uint64_t addresses[TW_DEBUG_REGISTERS]);
void tw_ward_flag_stop(struct tw_ward *ward, unsigned flags);
void tw_ward_report(struct tw_wards *wards, struct tw_ward *ward);
void tw_ward_continue(struct tw_wards *wards, struct tw_ward *ward, enum __ptrace_request request,
		      int signal);
// Reports a stopped thread, keeps it, runs it or lets it go, as is due.
void tw_ward_proceed(struct tw_wards *wards, struct tw_ward *ward, int signal);
void tw_wards_send(struct tw_wards *wards, const struct tw_message *message, size_t body);
void tw_wards_flush(struct tw_wards *wards);

// stops.c: what each ptrace stop means.
void tw_wards_handle(struct tw_wards *wards, int32_t tid, int status);
// Waits for one stop and handles it. False if there is nothing left to wait for.
bool tw_wards_wait(struct tw_wards *wards);
void tw_wards_hold(struct tw_wards *wards);
void tw_wards_release(struct tw_wards *wards);
void tw_wards_set_options(int32_t tid);

// stepping.c: single-stepping that the program cannot notice.
void tw_stepping_run(struct tw_wards *wards, struct tw_ward *ward, int signal);
// Given the si_code of a SIGTRAP, says whether stepping caused it.
bool tw_stepping_trapped(struct tw_wards *wards, struct tw_ward *ward, int code);
void tw_stepping_syscall_stop(struct tw_wards *wards, struct tw_ward *ward);
// The errand was cut short.
void tw_stepping_interrupted(struct tw_wards *wards, struct tw_ward *ward);
// Takes back what stepping has changed in the thread.
void tw_stepping_leave(struct tw_ward *ward);

// affinity.c: making steps cheaper.
void tw_ward_keep_near(struct tw_wards *wards, struct tw_ward *ward);
void tw_wards_unpin(struct tw_wards *wards);

// signals.c: hiding what ptrace does to signal masks and to waiting system calls.
uint64_t tw_ward_mask(const struct tw_ward *ward);
void tw_ward_set_mask(const struct tw_ward *ward, uint64_t mask);
void tw_ward_unmask_trap(struct tw_ward *ward);
void tw_ward_remask_trap(struct tw_ward *ward);
void tw_ward_mend_mask(struct tw_ward *ward);
bool tw_ward_trap_pending(const struct tw_ward *ward);
bool tw_ward_catches(const struct tw_ward *ward, int signal);
bool tw_ward_will_restart(const struct tw_ward *ward);
bool tw_ward_wait_was_broken(const struct tw_ward *ward);
void tw_ward_mend_wait(struct tw_ward *ward);

// memory.c: changes to code, and their undoing. Those that return an int give an errno.
struct tw_memory *tw_memory_open(int32_t tid, const struct tw_memory *forked_from);
void tw_memory_drop(struct tw_memory *memory);
int tw_memory_patch(struct tw_memory *memory, const struct tw_patch *patch);
int tw_memory_trap(struct tw_memory *memory, uint64_t address);
void tw_memory_show_trap(const struct tw_memory *memory, uint64_t address, bool shown);
void tw_memory_forget(struct tw_memory *memory, uint64_t start, uint64_t end);
// Undoes the changes to the thread's memory, and moves it off any that are gone.
void tw_memory_restore(struct tw_ward *ward);

// errands.c: work that is done on a stopped thread while tickwise waits.
int tw_ward_syscall(struct tw_wards *wards, struct tw_ward *ward, const uint64_t args[8],
		    int64_t *result);
void tw_ward_step_over(struct tw_wards *wards, struct tw_ward *ward);

// seize.c: taking threads into care.
int tw_wards_follow(struct tw_wards *wards, int32_t pid);
int tw_wards_attach(struct tw_wards *wards, int32_t pid);
