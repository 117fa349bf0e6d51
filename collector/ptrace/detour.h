/* detour.h: moves a stopped thread off code that is about to change.
 *
 * A thread resumes at its RIP, and later at the RIP saved in the signal frame of each handler that
 * it is in. All of these are redirected. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

// Where a thread that would resume at `address` must resume instead; 0 to leave it. `frame` is
// the address of the ucontext_t that holds it, or 0 for the thread's own RIP.
typedef uint64_t tw_detour_fn(void *context, uint64_t address, uint64_t frame);

// `memory_fd` is the thread's /proc/TID/mem. True if `registers` changed and must be written back.
bool tw_detour_thread(int32_t tid, int memory_fd, struct user_regs_struct *registers,
		      tw_detour_fn *detour, void *context);
