/* branches.h: makes the rows of `branches`, in two steps, since the second gives the same result
 * each time that a branch runs. */
#pragma once

#include "analysis/profile/symbolizer.h"
#include "analysis/rows/fields.h"
#include "decoder/branch.h"

#define TW_BRANCH_TIMED_FIELDS 5 // those of the first step

void tw_branch_fields(bool lines, struct tw_fields *out);

// The other kinds are not branches of the program.
static inline bool tw_branch_has_row(const struct tw_branch *branch)
{
	return branch->kind <= TW_BRANCH_GAP;
}

static inline enum tickwise_branch_kind tw_branch_row_kind(const struct tw_branch *branch)
{
	if (branch->flags & TW_BRANCH_FAR_RETURN)
		return TICKWISE_BRANCH_FAR_RETURN;
	bool stops = branch->kind == TW_BRANCH_INTERRUPT && tw_is_kernel_address(branch->from) &&
		     !(branch->flags & TW_BRANCH_FOLLOWED);
	return stops ? TICKWISE_BRANCH_TRACE_OFF : (enum tickwise_branch_kind)branch->kind;
}

const char *tw_branch_kind_name(enum tickwise_branch_kind kind);

static inline void tw_branch_row_time(struct tickwise_branch_row *row, const struct tw_track *track,
				      const struct tw_branch *branch)
{
	row->snapshot = track->snapshot + 1;
	row->tid = track->thread->tid;
	row->time = branch->time;
	row->time_min = branch->time_min;
	row->time_max = branch->time_max;
}

void tw_branch_row_locate(struct tickwise_branch_row *row, struct tw_symbolizer *symbolizer,
			  enum tw_unit unit, const struct tw_view *view,
			  const struct tw_branch *branch);
