// futex.c: the runtime's only system call, one that seccomp filters hardly ever forbid.
#include "base/tsc.h"
#include "collector/sources/probe/runtime/runtime.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

static long futex(uint64_t word, int operation, uint32_t value, uint64_t timeout, uint32_t expected)
{
	register uint64_t r10 __asm__("r10") = timeout;
	register uint64_t r8 __asm__("r8") = word;
	register uint64_t r9 __asm__("r9") = expected;
	long result = SYS_futex;
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(word), "S"(operation), "d"(value), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return result;
}

bool tw_collector_alive(void)
{
	return tw_load(tw_runtime.arena->owner) & FUTEX_TID_MASK;
}

void tw_wake_collector(void)
{
	__atomic_fetch_add(&tw_runtime.arena->doorbell, 1, __ATOMIC_RELEASE);
	futex((uint64_t)&tw_runtime.arena->doorbell, FUTEX_WAKE, 1, 0, 0);
}

bool tw_await_collector(uint32_t *word, uint32_t value, uint64_t since)
{
	if (!tw_collector_alive() || tw_rdtsc() - since > tw_runtime.arena->timeout)
		return false;
	struct timespec timeout = { .tv_nsec = 20 * 1000 * 1000 };
	futex((uint64_t)word, FUTEX_WAIT, value, (uint64_t)&timeout, 0);
	return true;
}

// A requeue of zero waiters only compares the word, and fails safely if it is unmapped.
bool tw_word_equals(uint64_t address, uint32_t value)
{
	return futex(address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, value) >= 0;
}
