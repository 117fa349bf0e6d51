/* remainder.h: what is left to do of a system call that a ptrace stop has cut short.
 *
 * A stop interrupts a sleeping thread as a signal does, and so does an ignored signal, which the
 * kernel discards only for threads that are not traced. Most calls then restart by themselves. The
 * others are here: transfers, which return a partial count, and waits that fail with EINTR or
 * forget how long they have waited. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

// A stopped thread, just after its SYSCALL.
struct tw_call_site {
	int32_t pid, tid;
	int memory_fd;
	const struct user_regs_struct *registers;
};

struct tw_remainder {
	const struct tw_blocking_call *call; // its row in the table
	bool transfers;      // it goes on until all is done; else its first result stands
	uint64_t done;       // in the units of its result
	uint64_t timeout_ns; // 0 for none
	int64_t timeout_result;
	bool timeout_renews; // after each bit of progress
	bool sends;          // to a socket
	bool peeks;          // so each attempt starts from the beginning
};

// False if the call has ended as it would untraced, or restarts correctly by itself.
bool tw_remainder_find(const struct tw_call_site *site, struct tw_remainder *out);
// Sets the arguments in `next`, a copy of the registers, for the next part. False if all is done.
// It may put a few bytes on the thread's stack, below the red zone.
bool tw_remainder_next(const struct tw_call_site *site, const struct tw_remainder *remainder,
		       struct user_regs_struct *next);
// Whether the timeout is an argument of its own, in milliseconds; if so, sets it to `ns`.
bool tw_remainder_set_timeout(const struct tw_remainder *remainder, uint64_t ns,
			      struct user_regs_struct *registers);
