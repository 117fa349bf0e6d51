/* frames.h: a thread's call stack as its branches imply it, kept in step with the open spans.
 *
 * Invariant: frames[0] is a sentinel that no address matches. Each other frame owns the builder's
 * open spans from its `level` up to the next frame's: its own span, unless the frame is hidden, and
 * then those of the inlined functions that it is executing. */
#pragma once

#include "base/map.h"
#include "decoder/branch.h"
#include "decoder/callstack/code_cache.h"
#include "decoder/callstack/nesting.h"
#include "decoder/spans/builder.h"

// A frame with no role is an ordinary call, and can take the fast path.
enum tw_frame_role {
	TW_ROLE_PROVISIONAL = 1 << 0, // a call of a PLT entry or thunk, still to reach its function
	TW_ROLE_HIDDEN = 1 << 1,      // a call of a local label or a zone marker: it has no span
	TW_ROLE_JUMPS = 1 << 2,       // a hidden frame whose return is really a jump: a retpoline
	TW_ROLE_ZONE = 1 << 3,        // no call, but a zone of the frame below
	TW_ROLE_SIGNAL = 1 << 4,      // a signal handler
	TW_ROLE_RETURNED = 1 << 5,    // a signal handler that has only its sigreturn left
	TW_ROLE_INFERRED = 1 << 6,    // its call is not in the trace, so its callers are unknown
	TW_ROLE_UNBOUND = 1 << 7,     // in a PLT, on the way to the lazy resolver
	TW_ROLE_RESOLVER = 1 << 8,    // the lazy resolver, which stands in for the function called
	TW_ROLE_WAS_TAIL = 1 << 9,    // and that call was a tail call
	TW_ROLE_NO_TAIL_CALLS = 1 << 10, // it may be in its runtime's code: see generated.h
	TW_ROLE_KERNEL_ENTRY = 1 << 11,  // a [kernel] frame whose entry was seen: see kernel_flow.h
	TW_ROLE_UNTRACED_CALL = 1 << 12, // its callers have yet to be found: see context_switch.h
};

// Where a thread that entered the kernel is expected to resume: from `at` to `at + slack`.
struct tw_resume_address {
	uint64_t at;
	uint8_t slack;
};

struct tw_frame {
	uint64_t return_address; // 0: unknown
	uint64_t low, size;      // of the symbol that it is running in
	uint64_t bias;           // the load bias of its image
	uint64_t called; // a tw_call_bit for each call that it made, to tell where a longjmp lands
	const struct tw_inlined *inlined; // the innermost inlined function that is open
	uint32_t function;
	uint32_t level;
	uint32_t roles;
	uint32_t zone;
	struct tw_resume_address interrupted; // by a signal handler, or by an entry of the kernel
};

typedef TW_VEC(struct tw_frame) tw_frame_list;

// A frame whose call is not in the trace, as it first showed itself.
struct tw_seen_frame {
	uint64_t address; // where it was running; 0 is no frame, but the loss of the whole stack
	uint64_t return_address; // 0 unless it was seen to return
	uint32_t function;
	bool at_entry;
};

// Goroutines that have stopped with the same stack.
struct tw_parked_goroutines {
	tw_addresses returns; // innermost first, and never empty
	size_t count;
};

// See goroutines.h.
struct tw_goroutines {
	tw_addresses returns; // where the running one resumed, and has returned to since; or empty
	TW_VEC(struct tw_parked_goroutines) parked; // oldest first
};

struct tw_call_stack {
	struct tw_frame *top;
	tw_frame_list frames;
	struct tw_builder *builder;
	const struct tw_view *view;
	struct tw_code_cache *cache;
	struct tw_map syscalls; // the span flags for each system call instruction
	bool inlines;
	TW_VEC(tw_frame_list) parked; // the stacks of other fibers, oldest first
	uint16_t parked_at[1024];     // how many of those, by a hash of their last return address
	struct tw_goroutines goroutines;
	bool surveying;                    // see gaps.h
	TW_VEC(struct tw_seen_frame) seen; // by a survey, since the last gap
	struct tw_nesting nesting;         // of a survey's batch
};

void tw_stack_init(struct tw_call_stack *stack, struct tw_code_cache *cache, bool inlines,
		   struct tw_builder *builder);
void tw_stack_free(struct tw_call_stack *stack);

static inline struct tw_bounded_time tw_branch_time(const struct tw_branch *branch)
{
	return (struct tw_bounded_time){ branch->time, branch->time_min, branch->time_max };
}

// Without a real clock, times are exact counts.
static inline bool tw_is_measured(const struct tw_branch *branch)
{
	return (branch->flags & TW_BRANCH_STAMPED) | (branch->time_min == branch->time_max);
}

static inline bool tw_stack_is_empty(const struct tw_call_stack *stack)
{
	return stack->frames.len == 1;
}

static inline struct tw_code_info tw_stack_code_at(struct tw_call_stack *stack, uint64_t address)
{
	return *tw_code_cache_get(stack->cache, stack->view, address);
}

// Direct calls within 256 bytes of each other never share a bit, wherever the image was loaded.
static inline uint64_t tw_call_bit(uint64_t return_address)
{
	return 1ULL << (return_address / 4 % 64);
}

static inline bool tw_frame_holds(const struct tw_frame *frame, uint64_t address)
{
	return address - frame->low < frame->size;
}

// Whether a jump leads out of the frame's symbol, or calls it again through a pointer.
static inline bool tw_frame_is_left(const struct tw_frame *frame, const struct tw_branch *jump)
{
	return !tw_frame_holds(frame, jump->to) ||
	       (jump->flags & TW_BRANCH_INDIRECT && jump->to == frame->low);
}

static inline void tw_frame_move(struct tw_frame *frame, const struct tw_code_info *info)
{
	frame->low = info->low;
	frame->size = info->size;
}

static inline struct tw_frame tw_frame_for(const struct tw_code_info *info, uint64_t return_address,
					   uint32_t roles)
{
	return (struct tw_frame){ .return_address = return_address,
				  .low = info->low,
				  .size = info->size,
				  .bias = info->bias,
				  .function = info->function,
				  .roles = roles };
}

// The frame of code that is found running, with no call of it seen.
static inline struct tw_frame tw_frame_found_at(const struct tw_code_info *info,
						uint64_t return_address)
{
	bool trampoline = info->kind != TW_CODE_FUNCTION && info->kind != TW_CODE_UNOWNED_COLD;
	struct tw_frame frame =
		tw_frame_for(info, return_address, trampoline ? TW_ROLE_PROVISIONAL : 0);
	frame.called = UINT64_MAX;
	return frame;
}

static inline bool tw_frame_is_call(const struct tw_frame *frame)
{
	return !(frame->roles & (TW_ROLE_HIDDEN | TW_ROLE_ZONE));
}

static inline bool tw_frame_is_kernel_entry(const struct tw_frame *frame)
{
	return frame->function == TW_FUNCTION_KERNEL && tw_frame_is_call(frame);
}

// Pushes a frame and, unless it is hidden, opens its span.
void tw_stack_push(struct tw_call_stack *stack, struct tw_frame frame, uint32_t flags,
		   uint64_t call_site);
// Pushes a frame whose call was not seen.
void tw_stack_push_seen(struct tw_call_stack *stack, const struct tw_seen_frame *seen);
// Ends frames until `count` are left, the sentinel included.
void tw_stack_pop_to(struct tw_call_stack *stack, size_t count, uint32_t flags);

static inline void tw_stack_pop(struct tw_call_stack *stack, uint32_t flags)
{
	tw_stack_pop_to(stack, stack->frames.len - 1, flags);
}

// Ends the hidden frames and zones on top, to get at the call that they lie in.
void tw_stack_pop_to_call(struct tw_call_stack *stack);
// The stack is lost: every frame ends as cut, and a new segment begins.
void tw_stack_cut(struct tw_call_stack *stack);
// Execution starts at `info` with nothing known of the stack. Unless a function begins there, the
// first branch will add its frame.
void tw_stack_begin(struct tw_call_stack *stack, const struct tw_code_info *info);
// Opens frames again that were ended earlier, as cut.
void tw_stack_restore(struct tw_call_stack *stack, const struct tw_frame *frames, size_t count,
		      uint32_t flags);
// For a survey: the bottom frame has returned to an address.
void tw_stack_note_return(struct tw_call_stack *stack, uint64_t address);
// Code runs at `address` although the stack is empty: adds its function, as called before the
// stack segment began.
void tw_stack_infer_caller(struct tw_call_stack *stack, uint64_t address, bool by_return);
// Control goes on in another function in place of the top frame.
void tw_stack_replace(struct tw_call_stack *stack, const struct tw_code_info *info, uint32_t flags);

// Undoes the span of a call that has only just begun, so that it can be reopened at a later time.
bool tw_stack_postpone(struct tw_call_stack *stack, struct tw_open_span *call);
void tw_stack_reopen(struct tw_call_stack *stack, const struct tw_open_span *call);

// Makes `copy` the innermost open inlined function of the top frame, whose next instruction is at
// `address` in `image`.
void tw_stack_inline(struct tw_call_stack *stack, struct tw_image *image,
		     const struct tw_inlined *copy, uint64_t address);
// These end as cut the top frame's inlined functions that do not hold a run-time address, and open
// as cut those that do.
void tw_stack_cut_inlined(struct tw_call_stack *stack, uint64_t address);
void tw_stack_restore_inlined(struct tw_call_stack *stack, uint64_t address);
