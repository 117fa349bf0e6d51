/* stage.h: plays made-up branches through the stack and the span builder, with no trace at all.
 *
 * The branches run among real functions, a to h, in the test program's own image. That
 * is mapped at a kernel address too, where it also has a few functions with the kernel's names. */
#pragma once

#include "decoder/callstack/tracker.h"
#include "decoder/spans/order.h"
#include "decoder/timeline/spans.h"

enum { STAGE_FUNCTIONS = 8, STAGE_CALL_BYTES = 5, STAGE_SITES = 8 };

struct stage {
	TW_VEC(struct tw_branch) branches;
	struct tw_thread thread;
	size_t split; // if not 0, the branches come in two batches, and the second starts here
	bool replays; // a second pass reads the log of the first
	tw_time from, until; // an `until` of 0 is the end

	TW_VEC(struct tw_span) spans;
	tw_costs *sums; // if set, spans in any order are added to these instead
	struct tw_functions *functions;
};

// The address of a function, from 0, and of one of its call sites.
uint64_t stage_entry(unsigned function);
uint64_t stage_site(unsigned function, unsigned site);

// The address in the kernel of one of a to h, or of a function with one of the kernel's names.
uint64_t stage_kernel_entry(const char *name);

// Adds a branch that is stamped with a time in nanoseconds.
void stage_add(struct stage *stage, int64_t ns, enum tw_branch_kind kind, uint64_t from,
	       uint64_t to);
// Fills `spans`. With `twice`, it takes the two passes of a long track.
bool stage_play(struct stage *stage, enum tw_order order, bool twice, struct tw_error *err);
// Plays by entry, compares a line for each span, and frees the stage.
void stage_expect(struct stage *stage, const char *timeline);
void stage_free(struct stage *stage);
