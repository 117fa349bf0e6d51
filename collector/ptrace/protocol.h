/* protocol.h: the messages between tickwise and its guardian process (guardian/guardian.h). */
#pragma once

#include "collector/ptrace/patch.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/user.h>

#define TW_DEBUG_REGISTERS 4

// How a thread is to run.
struct tw_thread_mode {
	uint64_t breakpoints[TW_DEBUG_REGISTERS]; // 0 for none
	// A stepped thread stops when frame < RSP <= stack_top: it has left that frame.
	uint64_t frame, stack_top;
	bool stepped;
};

enum tw_request_kind {
	// These get no reply.
	TW_REQUEST_RESUME,     // after an event
	TW_REQUEST_SET_MODE,   // takes effect at once
	TW_REQUEST_RESUME_ALL, // ends a STOP_ALL or an ATTACH
	TW_REQUEST_FORGET,     // the patches from args[0] up to args[1]
	// These get a reply.
	TW_REQUEST_SEIZE_CHILD, // a child that has yet to exec
	TW_REQUEST_ATTACH,      // to all threads of a process, which stay stopped
	TW_REQUEST_STOP_ALL,
	TW_REQUEST_THREADS, // the stopped ones that share memory with `tid`, from the args[0]th on
	TW_REQUEST_GET_REGISTERS,
	TW_REQUEST_SET_REGISTERS,
	TW_REQUEST_SYSCALL, // six arguments, the number, and the address of a SYSCALL
	TW_REQUEST_PATCH,
	TW_REQUEST_TRAP,      // a breakpoint for all threads, by an INT3 at args[0]
	TW_REQUEST_STEP_OVER, // the INT3 at the thread's RIP; only while all are stopped
	TW_REQUEST_FLUSH,     // sends the steps made so far
};

#define TW_MAX_PATCHES 512

struct tw_request {
	enum tw_request_kind kind;
	int32_t tid; // or a pid, for those about memory
	union {
		uint64_t args[8];
		struct tw_thread_mode mode;
		struct user_regs_struct registers;
		struct tw_patch patches[TW_MAX_PATCHES];
	};
};

// After any of these but an exit, the thread stays stopped until it is resumed.
enum tw_ptrace_event_kind {
	TW_PTRACE_THREAD,
	TW_PTRACE_FORK,
	TW_PTRACE_EXEC,
	TW_PTRACE_STOP,
	TW_PTRACE_EXIT
};

enum tw_ptrace_event_flag {
	TW_STOP_BREAKPOINT = 1 << 0, // a new hit, not a retry after a signal
	TW_STOP_TRAP = 1 << 1,       // RIP is at our INT3, which must be stepped over
	TW_STOP_MAPPED = 1 << 2,     // a stepped thread has made memory executable
	TW_STOP_LEFT_FRAME = 1 << 3,
	TW_STOP_JUMPED = 1 << 4, // a stepped thread came here by something other than a return
	TW_FORK_SHARES_MEMORY = 1 << 5,
	TW_EXIT_BY_OWN_SIGNAL = 1 << 6, // the fatal signal was delivered to this very thread
};

struct tw_ptrace_event {
	enum tw_ptrace_event_kind kind;
	unsigned flags;
	int32_t pid, tid;
	int32_t parent_pid;
	int status; // of an exit, as from wait
	uint64_t tsc;
	uint64_t ip, sp, args[2];
	char name[16]; // at an exit; may be empty
};

// One instruction that has run, or for a system call, has entered the kernel.
struct tw_step {
	uint64_t ip, next;
	int32_t tid;
	bool is_32bit;
	uint8_t code[15];
};

enum tw_message_kind { TW_MESSAGE_REPLY, TW_MESSAGE_EVENT, TW_MESSAGE_STEPS };

#define TW_MAX_STEPS 512
#define TW_MAX_TIDS 4096

struct tw_message {
	enum tw_message_kind kind;
	uint32_t count; // of steps or tids
	int64_t error;  // of a reply: an errno, or 0
	union {
		int64_t result;
		struct user_regs_struct registers;
		int32_t tids[TW_MAX_TIDS];
		struct tw_ptrace_event event;
		struct tw_step steps[TW_MAX_STEPS];
	};
};

#define TW_REQUEST_HEAD offsetof(struct tw_request, args)
#define TW_MESSAGE_HEAD offsetof(struct tw_message, result)
