/* span.h: one function from its entry to its exit, or one interval outside user code,
 * on a thread's timeline. */
#pragma once

#include "decoder/track.h"
#include "image/system_calls.h"

enum tw_span_flag {
	TW_SPAN_TAIL = 1 << 0,
	TW_SPAN_INLINED = 1 << 1,
	TW_SPAN_SIGNAL = 1 << 2,
	TW_SPAN_UNWOUND = 1 << 3,
	TW_SPAN_CUT_START = 1 << 4, // its entry is not here, so it does not count as a call
	TW_SPAN_CUT_END = 1 << 5,
	TW_SPAN_UNCERTAIN = 1 << 6,
	TW_SPAN_TRIGGER = 1 << 7, // set only when spans come by entry
	TW_SPAN_HAS_GAP = 1 << 8, // it lasts through a gap, so its counts are lower bounds
	// These two are not among the public flags: that edge is an estimate between its bounds.
	TW_SPAN_START_ESTIMATED = 1 << 9,
	TW_SPAN_END_ESTIMATED = 1 << 10,
	// Nor are these two. One of its gaps is an overflow; a filter's selection begins with it,
	// so that the span before it may not be its sibling.
	TW_SPAN_HAS_OVERFLOW = 1 << 11,
	TW_SPAN_BEGINS_SELECTION = 1 << 12,
	// Nor are these, of a [kernel] or an [off-cpu] span: what the branches tell of its cause.
	TW_SPAN_PAGE_FAULT = 1 << 15,
	TW_SPAN_INTERRUPT = 1 << 16,
	TW_SPAN_SYSCALL_32BIT = 1 << 17,
	TW_SPAN_SYSCALL = 1 << 18, // times the call's number plus one, in 12 bits
};

// A cut span's duration is not that of a whole call, so statistics leave it out.
#define TW_SPAN_CUT (TW_SPAN_CUT_START | TW_SPAN_CUT_END)
// Its calls and instructions are lower bounds.
#define TW_SPAN_PARTIAL (TW_SPAN_CUT | TW_SPAN_HAS_GAP)
#define TW_SPAN_PUBLIC_FLAGS 9

#define TW_SPAN_SYSCALL_LIMIT 4096

// The flags from TW_SPAN_PAGE_FAULT to the system call's number.
#define TW_SPAN_ENTRY_CAUSE (TW_SPAN_SYSCALL * TW_SPAN_SYSCALL_LIMIT - TW_SPAN_PAGE_FAULT)

static inline uint32_t tw_flags_of_syscall(int32_t number)
{
	uint32_t stored = (uint32_t)(number & ~TW_SYSCALL_32BIT) + 1;
	if (number == TW_NO_SYSCALL || stored >= TW_SPAN_SYSCALL_LIMIT)
		return 0;
	return stored * TW_SPAN_SYSCALL | (number & TW_SYSCALL_32BIT ? TW_SPAN_SYSCALL_32BIT : 0);
}

static inline int32_t tw_syscall_of_flags(uint32_t flags)
{
	int32_t stored = (int32_t)(flags / TW_SPAN_SYSCALL % TW_SPAN_SYSCALL_LIMIT);
	if (!stored)
		return TW_NO_SYSCALL;
	return (stored - 1) | (flags & TW_SPAN_SYSCALL_32BIT ? TW_SYSCALL_32BIT : 0);
}

// The name of the public flag 1 << bit.
const char *tw_span_flag_name(unsigned bit);

// Writes the public flags, as in "tail|cut-end". `between` is at most two characters.
#define TW_SPAN_FLAGS_TEXT 96
void tw_span_flags_text(uint32_t flags, const char *between, char text[TW_SPAN_FLAGS_TEXT]);

// Invariant: a span lies inside its parent and after its earlier siblings.
struct tw_span {
	uint64_t id; // unique in the recording, whatever the filter; --inline numbers them anew
	tw_time start, end;
	tw_time duration_min, duration_max;
	tw_time self;               // its duration less its children's
	tw_time unique;             // its duration less the spans of the same function inside it
	tw_time gap_time;           // of the gaps inside it
	uint64_t first_instruction; // how many of the track's decoded instructions precede it
	uint64_t instructions, self_instructions;
	uint64_t call_site; // of the call, in the image of the parent's function; 0: unknown
	uint32_t function;  // see functions.h
	uint32_t depth;     // only when spans come by entry
	uint32_t flags;
};
