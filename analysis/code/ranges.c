#include "analysis/code/ranges.h"

#include "base/cleanup.h"
#include "decoder/timeline/branches.h"

bool tw_code_ranges_count(struct tw_timeline *timeline, const struct tw_filter *filter,
			  struct tw_code_ranges *out, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	if (summary)
		return filter->function || tw_code_ranges_add(out, &summary->ranges) ||
		       tw_fail_memory(err);
	tw_cleanup(tw_range_counter_free) struct tw_range_counter counter = { .ranges = out };
	tw_cleanup(tw_branches_close) struct tw_branch_cursor branches =
		tw_branches_open(timeline, filter, err);
	while (tw_branches_next_track(&branches))
		for (const struct tw_branch_batch *batch; (batch = tw_branches_next(&branches));)
			if (!tw_range_counter_add(&counter, &branches.before, batch))
				return tw_fail_memory(err);
	return !branches.failed;
}

void tw_code_cost_add(struct tw_code_cost *sum, const struct tw_code_cost *range, double part)
{
	sum->time += range->time * part;
	sum->time_min += part < 1 ? 0 : range->time_min;
	sum->time_max += range->time_max;
	sum->cycles += range->cycles * part;
	sum->stall_time += range->stall_time * part;
}

struct tw_range_cursor tw_range_begin(const struct tw_code_range *range)
{
	struct tw_code_address start = range->start;
	return (struct tw_range_cursor){ .image = start.image,
					 .address = start.address,
					 .left = start.image ? range->instructions : 0 };
}

bool tw_range_next(struct tw_range_cursor *cursor)
{
	if (cursor->left == 0)
		return false;
	cursor->left--;
	cursor->address += cursor->insn.len;
	return tw_image_instruction(cursor->image, cursor->address, &cursor->insn);
}
