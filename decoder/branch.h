/* branch.h: one executed branch, or one break in a thread's execution, with its time.
 *
 * Invariant: within a track, `time` never runs backwards and time_min <= time <= time_max. */
#pragma once

#include "decoder/track.h"

enum tw_branch_kind {
	TW_BRANCH_CALL, // `from + len` is its return address
	TW_BRANCH_RETURN,
	TW_BRANCH_JUMP,
	TW_BRANCH_TAKEN,
	TW_BRANCH_NOT_TAKEN, // `to` is the next instruction
	TW_BRANCH_SYSCALL,   // the instruction at `from` ran and left user space; `to` is 0
	TW_BRANCH_INTERRUPT, // user space was left before `from` ran; `to` is 0
	TW_BRANCH_RESUME,    // execution is known from `to` on: begins a track, and ends each break
	TW_BRANCH_GAP, // execution is unknown until the next resume; `from` is the last IP, or 0
	// The rest are not branches of the program, and `branches` does not list them.
	TW_BRANCH_TX_BEGIN,
	TW_BRANCH_TX_COMMIT,
	TW_BRANCH_TX_ABORT, // rolled back; an interrupt and a resume at the handler follow
	TW_BRANCH_END,      // a track that ends in user space ends before `from`
	// A track may begin with this: the thread is in the kernel, and was before the trace began.
	TW_BRANCH_IN_KERNEL,
};

enum tw_branch_flag {
	TW_BRANCH_INDIRECT = 1 << 0,
	TW_BRANCH_STAMPED = 1 << 1, // a timing packet gives its time
	// These two are only on a system call or an interrupt, and only if the kernel is followed.
	TW_BRANCH_FOLLOWED = 1 << 2,   // the next resume is its target; if not, tracing went off
	TW_BRANCH_FAR_RETURN = 1 << 3, // the instruction is an IRET, a SYSRET or the like
};

// Addresses are run-time addresses. Kernel trace is skipped, unless the setup `follows_kernel`.
// Then each far transfer into, inside or out of the kernel is a TW_BRANCH_SYSCALL, each interrupt
// or fault a TW_BRANCH_INTERRUPT, and a resume gives its target. Where the thread loses its CPU,
// the trace ends in mid-function with an interrupt that is not followed.
struct tw_branch {
	uint64_t from, to;
	tw_time time; // when it retired, as estimated by instruction count between the bounds
	tw_time time_min, time_max;
	uint32_t instructions; // run since the event before, this branch included
	uint8_t kind;          // enum tw_branch_kind
	uint8_t flags;         // enum tw_branch_flag
	uint8_t len;           // of the instruction at `from`
	uint8_t gap;           // enum tw_gap
};

// How much of the execution flow to decode.
enum tw_detail {
	TW_DETAIL_TOTALS, // no batches
	// What can change a stack: all but the direct jumps and conditionals that stay in one
	// tw_symbol. A call to the next instruction is still a call here.
	TW_DETAIL_CALLS,
	TW_DETAIL_BRANCHES,
};

// Consecutive branches of one track. Never empty.
struct tw_branch_batch {
	const struct tw_branch *items;
	size_t len;
	const struct tw_view *view; // the mappings for all of its addresses
	uint64_t position;          // of its chunk, counted like tw_track.position
	double cycles_per_ns;       // of the core about then; 0: unknown
};
