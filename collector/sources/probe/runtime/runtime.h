/* runtime.h: the C part of the code that is injected into a traced program.
 *
 * It runs on the program's threads at any point, so it uses no library, no writable data of its own
 * and no vector registers, and it leaves errno alone. A signal handler may re-enter it at any
 * instruction: that may spoil a measurement, but must never cause a store to a wrong address. */
#pragma once

#include "collector/sources/probe/runtime/shared.h"

#pragma GCC visibility push(hidden)

extern const struct tw_runtime tw_runtime;

#define tw_load(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define tw_store(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

// The program's registers, as a hook has pushed them.
struct tw_saved_registers {
	uint64_t r11, r10, r9, r8, rdi, slot, rbp, flags, rsi, rdx, rcx, rax;
};

// Hooks call these three. The first gives false if the event must be dropped.
bool tw_raise_ring_limit(struct tw_slot *slot);
void tw_watch_entry(struct tw_slot *slot, uint32_t site, const uint64_t *sp,
		    const struct tw_saved_registers *registers);
void tw_watch_exit(struct tw_slot *slot, uint32_t site, uint64_t sp,
		   const struct tw_saved_registers *registers);

bool tw_collector_alive(void);
void tw_wake_collector(void);
// Sleeps briefly while `word` holds `value`. False if the collector is dead, or if the wait that
// began at TSC `since` has timed out.
bool tw_await_collector(uint32_t *word, uint32_t value, uint64_t since);
// False if the word differs, or is no longer mapped. This makes a system call.
bool tw_word_equals(uint64_t address, uint32_t value);

#pragma GCC visibility pop
