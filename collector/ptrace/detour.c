#include "collector/ptrace/detour.h"

#include <errno.h>
#include <stddef.h>
#include <sys/ucontext.h>
#include <sys/uio.h>
#include <unistd.h>

// CS, GS, FS and SS, as the kernel stores them for 64-bit user code.
#define USER_SEGMENTS 0x002b000000000033

enum {
	// How far above the stack pointer to search for signal frames.
	SEARCH_BYTES = 1 << 20,
	MAX_STACKS = 4,
	// Words of a signal frame, counted from its saved stack pointer.
	AT_RIP = REG_RIP - REG_RSP,
	AT_FLAGS = REG_EFL - REG_RSP,
	AT_SEGMENTS = REG_CSGSFS - REG_RSP,
};

struct frame_search {
	int32_t tid;
	int memory_fd;
	tw_detour_fn *detour;
	void *context;
	uint64_t stacks[MAX_STACKS];
	size_t stack_count;
};

// User code always runs with interrupts enabled.
static bool is_signal_frame(const uint64_t *words)
{
	return words[AT_SEGMENTS] == USER_SEGMENTS && (words[AT_FLAGS] & ~0x3ffdfdULL) == 0x202;
}

static void visit_frame(struct frame_search *search, uint64_t address, const uint64_t *words)
{
	uint64_t frame = address - offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]);
	uint64_t to = search->detour(search->context, words[AT_RIP], frame);
	if (to && pwrite(search->memory_fd, &to, sizeof(to), address + AT_RIP * sizeof(to)) < 0)
		return;
	// A handler on an alternate stack may have interrupted another on the thread's own.
	if (words[0] - address > SEARCH_BYTES && search->stack_count < MAX_STACKS)
		search->stacks[search->stack_count++] = words[0];
}

// Unlike /proc/TID/mem, process_vm_readv stops at the guard page of the next thread's stack.
static ssize_t read_stack(const struct frame_search *search, uint64_t at, void *bytes, size_t len)
{
	struct iovec local = { bytes, len }, remote = { (void *)(uintptr_t)at, len };
	ssize_t got = process_vm_readv(search->tid, &local, 1, &remote, 1, 0);
	return got >= 0 || errno == EFAULT ? got : pread(search->memory_fd, bytes, len, (off_t)at);
}

static void search_stack(struct frame_search *search, uint64_t sp)
{
	uint64_t words[4096];
	for (uint64_t at = sp & ~7ULL; at - (sp & ~7ULL) < SEARCH_BYTES;) {
		ssize_t got = read_stack(search, at, words, sizeof(words));
		ssize_t count = got / (ssize_t)sizeof(*words) - AT_SEGMENTS;
		for (ssize_t i = 0; i < count; i++)
			if (is_signal_frame(words + i))
				visit_frame(search, at + i * sizeof(*words), words + i);
		if (got < (ssize_t)sizeof(words))
			return;
		at += count * sizeof(*words);
	}
}

bool tw_detour_thread(int32_t tid, int memory_fd, struct user_regs_struct *registers,
		      tw_detour_fn *detour, void *context)
{
	struct frame_search search = { tid, memory_fd, detour, context, { registers->rsp }, 1 };
	for (size_t i = 0; i < search.stack_count; i++)
		search_stack(&search, search.stacks[i]);
	uint64_t to = detour(context, registers->rip, 0);
	if (to)
		registers->rip = to;
	return to;
}
