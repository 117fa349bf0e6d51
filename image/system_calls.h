/* system_calls.h: the names of Linux's system calls, and which one an instruction makes. */
#pragma once

#include "image/types.h"

#define TW_NO_SYSCALL (-1)
// Set in the number of a call by 32-bit code, for which the kernel has another table.
#define TW_SYSCALL_32BIT 0x10000

struct tw_syscall_name {
	char text[32];
};

// "fdatasync", or "syscall 470" if it is newer than the headers that this was built with.
struct tw_syscall_name tw_syscall_name(int32_t number);

// The number that the code just before a system call instruction gives it, or TW_NO_SYSCALL if
// that is not a constant.
int32_t tw_image_syscall_at(struct tw_image *image, uint64_t address);
