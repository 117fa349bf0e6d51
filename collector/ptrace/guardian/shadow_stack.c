#include "collector/ptrace/guardian/shadow_stack.h"

#include <sys/uio.h>

enum {
	SHADOW_STACK_REGSET = 0x204, // NT_X86_SHSTK, since Linux 6.6
	MAX_DEPTH = 16,              // of calls within the runtime
};

static bool access_pointer(const struct tw_lwp *tracee, enum __ptrace_request request,
			   uint64_t *pointer)
{
	struct iovec vector = { pointer, sizeof(*pointer) };
	return tw_ptrace(request, tracee->tid, SHADOW_STACK_REGSET, (uintptr_t)&vector) == 0;
}

bool tw_shadow_stack_enabled(const struct tw_lwp *tracee)
{
	uint64_t pointer;
	return access_pointer(tracee, PTRACE_GETREGSET, &pointer);
}

void tw_shadow_stack_replace(const struct tw_lwp *tracee, uint64_t from, uint64_t to)
{
	uint64_t pointer, entry;
	if (!access_pointer(tracee, PTRACE_GETREGSET, &pointer))
		return;
	for (int i = 0; i < MAX_DEPTH; i++, pointer += sizeof(entry))
		if (tw_memory_load(tracee->memory, pointer, &entry, sizeof(entry)) &&
		    entry == from) {
			tw_memory_store(tracee->memory, pointer, &to, sizeof(to));
			return;
		}
}

void tw_shadow_stack_pop(const struct tw_lwp *tracee)
{
	uint64_t pointer;
	if (!access_pointer(tracee, PTRACE_GETREGSET, &pointer))
		return;
	pointer += sizeof(pointer);
	access_pointer(tracee, PTRACE_SETREGSET, &pointer);
}
