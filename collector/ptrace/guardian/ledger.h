/* ledger.h: what injected system calls have taken from a process, so that it can be given back.
 *
 * The guardian makes each entry as the call returns, so none is missed when tickwise dies. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "collector/ptrace/syscall.h"

struct tw_ledger_range {
	uint64_t start, end;
	bool executable;
	bool is_translation; // it has no stubs, and a forked child does not inherit it
};

struct tw_ledger {
	TW_VEC(struct tw_ledger_range) mappings; // they do not overlap
	TW_VEC(int) descriptors;
	uint64_t syscall_instruction;  // the address of one
	struct tw_map stub_references; // the keys are addresses of words that point into stubs
	bool pinned;         // a thread may yet run the injected code, so all must stay mapped
	bool still_patched;  // the reason for that: some jumps to it could not be undone
	int32_t waiting_tid; // a thread that stays traced until all this is given back
	bool waiter_sleeps;  // it was in a system call
};

void tw_ledger_add(struct tw_ledger *ledger, const struct tw_syscall *call, int64_t result);
// For a forked child. False when memory runs out.
bool tw_ledger_copy(struct tw_ledger *to, const struct tw_ledger *from);
// Moves what is due to another ledger of the same process.
void tw_ledger_hand_over(struct tw_ledger *to, struct tw_ledger *from);
void tw_ledger_free(struct tw_ledger *ledger);
// Whether it lists anything that may be given back.
bool tw_ledger_is_due(const struct tw_ledger *ledger);
// Our mapping at an address, or null.
const struct tw_ledger_range *tw_ledger_at(const struct tw_ledger *ledger, uint64_t address);
// The same, if it is code.
const struct tw_ledger_range *tw_ledger_code_at(const struct tw_ledger *ledger, uint64_t address);
