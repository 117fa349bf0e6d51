/* line_costs.h: shares each function's own cost out among its source lines, from the branches.
 *
 * Counts of instructions are exact. Time is known from branch to branch, and is spread evenly over
 * the instructions between. */
#pragma once

#include "output/export/export.h"
#include "output/export/labels.h"

struct tw_line_cost {
	uint32_t label, line;
	uint64_t instructions;
	double time; // in tw_time
};

typedef TW_VEC(struct tw_line_cost) tw_line_costs;

// Sorted by label and line. Code that ran in a call but outside its function's symbol, such as a
// PLT entry, is on no line. Without branches, or with inlined frames, there are none.
bool tw_line_costs_build(const struct tw_export *job, const struct tw_labels *labels,
			 tw_line_costs *out, struct tw_error *err);

// The line of an address in a function. Code that was inlined from another file is on the line that
// called it, because readers would take a change of file for another function.
uint32_t tw_own_line(const struct tw_labels *labels, const struct tw_label *label,
		     uint64_t address);
