/* listing.h: the instructions of a function, in basic blocks, with their counts and times. */
#pragma once

#include "analysis/code/ranges.h"

// Where an indirect jump or call went.
struct tw_indirect_target {
	size_t entry;           // the index of that instruction
	struct tw_image *image; // null if no image is there; the address is then that of run time
	uint64_t address, count;
};

struct tw_listed_insn {
	uint64_t address;
	struct tw_instruction insn;
	uint64_t executions, taken;
	double taken_share; // of a conditional branch that ran; else NaN
	size_t block;
	size_t first_target, targets; // the commonest first
	bool begins_block;
};

// Only its first instruction is jumped to, and only its last is a branch. Unknown ratios are NaN.
struct tw_basic_block {
	size_t first;
	uint64_t instructions; // that were executed
	uint64_t stalls;       // executions that lay in a stall
	struct tw_code_cost cost;
	double share; // of the listing's time
	double cycles_each, ipc;
	bool stalled; // stalls are much of its time, and a visible part of the listing's
};

// A function that FUNC matches, with its cold parts; or the copies of FUNC inlined in one.
struct tw_listing {
	struct tw_image *image;
	uint32_t symbol;
	bool inlined_only;
	TW_VEC(uint32_t) cold_parts; // symbols, such as f.cold
	TW_VEC(size_t) ranges;       // that pass through it; of use only while it is built
	TW_VEC(struct tw_listed_insn) insns;
	TW_VEC(struct tw_basic_block) blocks;
	TW_VEC(struct tw_indirect_target) targets;
	uint64_t instructions;
	struct tw_code_cost cost;
	double ipc;
};

typedef TW_VEC(struct tw_listing) tw_listings;

// Lists what ran of the filter's FUNC, the costliest first. Fails with TW_NOT_FOUND if nothing did.
bool tw_listings_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		       tw_listings *out, struct tw_error *err);
void tw_listings_free(tw_listings *listings);
