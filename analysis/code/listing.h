/* listing.h: the instructions of FUNC, in blocks, with what the trace says about each. */
#pragma once

#include "analysis/code/disassembly.h"
#include "analysis/code/ranges.h"

// Where an indirect jump or call went.
struct tw_indirect_target {
	size_t entry;
	struct tw_image *image; // null if no image is there; the address is then that of run time
	uint64_t address, count;
};

struct tw_listed_insn {
	uint64_t address;
	struct tw_instruction insn;
	uint64_t executions, taken;
	size_t block;
	size_t first_target, targets; // the commonest first
	bool begins_block;
};

// Instructions that run together: only the first is jumped to, and only the last is a branch.
struct tw_basic_block {
	size_t first, len;
	uint64_t instructions; // that were executed
	uint64_t stalls;       // executions that lay in a stall
	struct tw_code_cost spent;
};

// A function that FUNC covers, with its cold parts; or the copies of FUNC inlined in one.
struct tw_listing {
	struct tw_image *image;
	uint32_t symbol;
	bool only_copies;
	TW_VEC(uint32_t) cold_parts;
	TW_VEC(size_t) runs; // that pass through it
	TW_VEC(struct tw_listed_insn) entries;
	TW_VEC(struct tw_basic_block) blocks;
	TW_VEC(struct tw_indirect_target) targets;
	uint64_t instructions;
	struct tw_code_cost spent;
};

typedef TW_VEC(struct tw_listing) tw_listings;

// Lists what ran of FUNC, the costliest function first. `inlined` adds its inlined copies.
bool tw_listings_build(const struct tw_code_ranges *runs, const char *func, bool inlined,
		       tw_listings *out, struct tw_error *err);
void tw_listings_free(tw_listings *listings);
