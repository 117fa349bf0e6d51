/* syscall.h: system calls as a tracer makes and sees them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

// One that a traced thread is to make for tickwise.
struct tw_syscall {
	long number;
	uint64_t args[6];
	uint64_t instruction; // the address of a SYSCALL in the program
};

// The errors with which the kernel marks an interrupted call for a restart. Only a tracer sees
// them.
enum {
	ERESTARTSYS = 512,           // unless a handler without SA_RESTART runs
	ERESTARTNOINTR = 513,        // always
	ERESTARTNOHAND = 514,        // unless a handler runs
	ERESTART_RESTARTBLOCK = 516, // the same, through restart_syscall
};

// Whether a call of this number can give a new process a copy of the caller's memory. vfork cannot.
static inline bool tw_syscall_may_fork(long number)
{
	return number == SYS_fork || number == SYS_clone || number == SYS_clone3;
}
