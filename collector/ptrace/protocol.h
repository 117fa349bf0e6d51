/* protocol.h: the messages between tickwise and its guardian process (guardian/guardian.h). */
#pragma once

#include "collector/ptrace/patch.h"
#include "collector/ptrace/syscall.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/user.h>
#include <time.h>

#define TW_DEBUG_REGISTERS 4

#define TW_MS 1000000ull
// No thread is released before tickwise has had this long to handle its event.
#define TW_SHORTEST_HOLD_NS (20 * TW_MS)

// The clock of events and deadlines, in nanoseconds.
static inline uint64_t tw_guardian_clock(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * TW_MS + now.tv_nsec;
}

static inline struct timespec tw_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / (1000 * TW_MS)), (long)(ns % (1000 * TW_MS)) };
}

#define TW_GUARDIAN_NAME "tw-guardian"
// A guardian that outlives its recording keeps a socket to itself at this descriptor, with one
// message in it. The tickwise that reads the message may use that guardian.
#define TW_HANDOVER_FD 2

// How a thread is to run.
struct tw_thread_mode {
	uint64_t breakpoints[TW_DEBUG_REGISTERS]; // 0 for none
	// A stepped thread stops when frame < RSP <= stack_top: it has left that frame.
	uint64_t frame, stack_top;
	bool stepped;
	bool wants_all_steps; // whatever `ring_bytes` says
	bool starting;        // its program is being loaded, so it may be held for longer
};

// How stepped threads are run, and how what they run is sent.
struct tw_stepping_settings {
	bool translates;       // else they are single-stepped
	bool reports_batches;  // a thread has an event after each batch, so it cannot get ahead
	uint32_t batch;        // the blocks of translated code that a thread runs between stops
	uint32_t packet_bytes; // roughly the most in one step
	uint64_t ring_bytes;   // only so much of a thread's newest packets is wanted; 0 for all
};

// The name of the memory for translated code, in the program's maps.
#define TW_TRANSLATION_MEMFD "tickwise-translation"

// In place of an injected mmap's descriptor; its offset is then the address of a name. The thread
// creates a memfd, maps it and closes it before it runs again. The file comes with the reply.
#define TW_NEW_MEMFD (1ull << 32)

enum tw_request_kind {
	// These get no reply.
	TW_REQUEST_RESUME,       // after an event
	TW_REQUEST_RELEASE,      // ends the stop that GET_REGISTERS began
	TW_REQUEST_SET_MODE,     // takes effect before the thread's next instruction
	TW_REQUEST_FORGET,       // the patches from args[0] up to args[1]
	TW_REQUEST_TIMEOUT,      // args[0] is where the probes' timeout is, and args[1] its value
	TW_REQUEST_SET_STEPPING, // before any thread is stepped; always the same
	// These get a reply.
	TW_REQUEST_SEIZE_CHILD, // a child that has yet to exec
	TW_REQUEST_ATTACH,      // to all threads of a process; args[0] is tickwise's pid
	TW_REQUEST_READY,       // ends an ATTACH: from now on, threads wait at their events
	TW_REQUEST_THREADS,     // those of a process, from the args[0]th on
	TW_REQUEST_GET_REGISTERS,
	TW_REQUEST_SET_REGISTERS,
	TW_REQUEST_RELEASED_AT, // the TSC when a deadline last ended the thread's stop, or 0
	TW_REQUEST_SYSCALL,
	TW_REQUEST_PATCH,        // one, at once
	TW_REQUEST_LOST_PATCHES, // 1 if patched code has its original bytes again, else 0
	// Many patches are sent in parts, and then written or undone in one pause.
	TW_REQUEST_STAGE_PATCHES,
	TW_REQUEST_STAGE_DETOURS, // in rising order
	TW_REQUEST_STAGE_RANGES,  // in rising order
	TW_REQUEST_COMMIT,        // args[0] is a thread that has just loaded that code, or 0
	TW_REQUEST_REVERT,        // the patches in the staged ranges
	TW_REQUEST_TRAP,          // a breakpoint for all threads, by an INT3 at args[0]
	TW_REQUEST_STEP_OVER,     // like RESUME, for a thread at such an INT3
	TW_REQUEST_FLUSH,         // sends the steps made so far
};

#define TW_MAX_PATCHES 512

struct tw_request {
	enum tw_request_kind kind;
	int32_t tid; // or a pid, for those about memory
	// The serial number of the last event that tickwise has taken up. A request that was made
	// in ignorance of an exec is refused.
	uint64_t seen;
	union {
		uint64_t args[2];
		struct tw_syscall syscall;
		struct tw_thread_mode mode;
		struct tw_stepping_settings stepping;
		struct user_regs_struct registers;
		struct tw_patch patches[TW_MAX_PATCHES];
	};
};

// After the first four, the thread stays stopped until it is resumed or its deadline passes.
enum tw_ptrace_event_kind {
	TW_PTRACE_THREAD,
	TW_PTRACE_FORK,
	TW_PTRACE_EXEC,
	TW_PTRACE_STOP,
	TW_PTRACE_EXIT,
	// No thread waited for tickwise for args[0] nanoseconds, and args[1] stops went unreported.
	TW_PTRACE_STALLED,
	TW_PTRACE_GAVE_UP, // too many messages were unread, so the guardian has detached
};

enum tw_ptrace_event_flag {
	TW_STOP_BREAKPOINT = 1 << 0, // a new hit, not a retry after a signal
	TW_STOP_TRAP = 1 << 1,       // RIP is at our INT3, which must be stepped over
	TW_STOP_MAPPED = 1 << 2,     // a stepped thread has made memory executable
	TW_STOP_LEFT_FRAME = 1 << 3,
	TW_STOP_JUMPED = 1 << 4, // a stepped thread came here by something other than a return
	TW_FORK_SHARES_MEMORY = 1 << 5,
	TW_EXIT_BY_OWN_SIGNAL = 1 << 6,      // the fatal signal was delivered to this very thread
	TW_EVENT_NOT_HELD = 1 << 7,          // the thread did not wait for tickwise
	TW_STOP_NO_DEBUG_REGISTERS = 1 << 8, // the kernel refused them; `status` is its errno
	TW_STOP_JIT_LOGGED = 1 << 9,    // a stepped thread has written to a jitdump or a perf map
	TW_EXIT_LOST_PATCHES = 1 << 10, // as for TW_REQUEST_LOST_PATCHES
};

struct tw_ptrace_event {
	enum tw_ptrace_event_kind kind;
	unsigned flags;
	int32_t pid, tid;
	int32_t parent_pid;
	int status; // of an exit, as from wait
	uint64_t serial;
	uint64_t tsc, clock;           // of the stop; and tw_guardian_clock when it was reported
	uint64_t ip, sp, args[6], ret; // the System V ABI's argument registers, and RAX
	uint64_t rbx, r14;             // Go's second argument, and its goroutine
	char name[16];                 // at an exit; may be empty
};

enum tw_step_kind {
	TW_STEP_INSTRUCTION, // one that has run, or for a system call, has entered the kernel
	TW_STEP_PACKETS,     // many; their TNT and TIP packets fill the next slots of the message
	TW_STEP_OVERWRITTEN, // many, which a ring buffer would no longer hold
	TW_STEP_CODE, // none, but volatile code at `ip` was translated; its bytes fill the next
		      // slots
};

// How a thread got from `ip` to `next`.
struct tw_step {
	uint64_t ip, next;
	uint64_t clock; // tw_guardian_clock when its code was read
	int32_t tid;
	uint8_t kind; // enum tw_step_kind
	bool is_32bit;
	uint16_t packet_bytes;
	union {
		uint8_t code[15];
		uint32_t instructions;
	};
};

// The slots that a step takes in a message, with its packets.
static inline size_t tw_step_slots(size_t packet_bytes)
{
	return 1 + (packet_bytes + sizeof(struct tw_step) - 1) / sizeof(struct tw_step);
}

enum tw_message_kind {
	TW_MESSAGE_REPLY,
	TW_MESSAGE_EVENT,
	TW_MESSAGE_STEPS,
	TW_MESSAGE_LINGERING, // the last one, if `count` threads cannot be detached yet
};

#define TW_MAX_STEPS 2048
#define TW_MAX_TIDS 4096

struct tw_message {
	enum tw_message_kind kind;
	uint32_t count; // of steps or tids
	int64_t error;  // of a reply: an errno, or 0
	union {
		int64_t result;
		struct tw_pause pause;
		struct user_regs_struct registers;
		int32_t tids[TW_MAX_TIDS];
		struct tw_ptrace_event event;
		struct tw_step steps[TW_MAX_STEPS];
	};
};

#define TW_REQUEST_HEAD offsetof(struct tw_request, args)
#define TW_MESSAGE_HEAD offsetof(struct tw_message, result)
