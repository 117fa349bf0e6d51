/* goroutine.h: tells which goroutine a stopped thread runs, and how deep in its stack it is.
 *
 * Go moves a stack to grow it, and a goroutine from thread to thread. So neither the stack pointer
 * nor the thread identifies a call, but these two do. */
#pragma once

#include "collector/ptrace/tracee.h"

struct tw_goroutine {
	uint64_t g;        // the address of its runtime.g
	uint64_t depth;    // from the top of its stack to the stack pointer
	uint64_t top;      // of its stack, for now
	uint64_t saved_pc; // where it last left its stack
};

// At the entry of a Go function or just after its return. False if no goroutine is running there,
// as in assembly code that C has called.
bool tw_goroutine_read(const struct tw_process *process, const struct tw_ptrace_event *event,
		       struct tw_goroutine *out);

// The address in a Go function past its check for room on the stack. A call reaches that once, and
// its entry again each time that the check fails.
uint64_t tw_go_past_stack_check(struct tw_image *image, uint64_t entry);

// A call of a trigger or a region that has not returned.
struct tw_go_call {
	int32_t pid, tid; // where it began
	uint64_t g, depth;
	uint64_t address, return_address, args[TW_CALL_ARGS];
	uint64_t began, clock; // perf time, and the thread's own
	bool skipped;
};

typedef TW_VEC(struct tw_go_call) tw_go_calls;

// Describes the call that a thread is entering, all but its times.
struct tw_go_call tw_go_call_at(const struct tw_task *task, const struct tw_ptrace_event *event,
				const struct tw_goroutine *goroutine);
// Whether a goroutine that enters the call's function is still inside that call: it recurses, or
// starts over with a larger stack. Otherwise a panic has ended the call.
bool tw_go_call_goes_on(const struct tw_go_call *call, const struct tw_process *process,
			const struct tw_goroutine *goroutine);
// Go passes integers in RAX, RBX, RCX, RDI, RSI and R8.
void tw_go_arguments(const struct tw_ptrace_event *event, uint64_t out[TW_CALL_ARGS]);
