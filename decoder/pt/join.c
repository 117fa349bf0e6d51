#include "decoder/pt/join.h"

// Leaves room for the instructions of any one segment.
#define MOST_CARRIED (1u << 30)

static void count_time_in_instructions(struct tw_join *join, struct tw_branch *branches, size_t len)
{
	for (struct tw_branch *branch = branches; branch < branches + len; branch++) {
		join->clock += branch->instructions;
		branch->time = join->track->start + (tw_time)join->clock * TW_TIME_SCALE;
		branch->time_min = branch->time_max = branch->time;
		branch->flags |= TW_BRANCH_STAMPED;
	}
}

// Within their bounds, or through damage, a segment may start before the one before it ended.
static void keep_order(struct tw_join *join, struct tw_branch *branches, size_t len)
{
	tw_time latest = join->last.time;
	for (size_t i = 0; i < len && branches[i].time < latest; i++) {
		branches[i].time = latest;
		branches[i].time_max = TW_MAX(branches[i].time_max, latest);
	}
}

static bool deliver(struct tw_join *join, struct tw_branch *branches, size_t len,
		    struct tw_error *err)
{
	if (!len)
		return true;
	branches[0].instructions += join->carried;
	join->carried = 0;
	if (join->counts_instructions)
		count_time_in_instructions(join, branches, len);
	else
		keep_order(join, branches, len);
	if (!join->begun)
		join->totals.first = branches[0].time;
	join->begun = true;
	join->last = branches[len - 1];
	join->totals.last = join->last.time;
	join->batch.items = branches;
	join->batch.len = len;
	return join->detail == TW_DETAIL_TOTALS || !join->sink->branches ||
	       join->sink->branches(join->sink->context, &join->batch, err);
}

static bool is_holding_end(const struct tw_join *join)
{
	return join->begun && join->last.kind == TW_BRANCH_END;
}

// A branch of our own making, where and when the last one was.
static bool deliver_made_up(struct tw_join *join, enum tw_branch_kind kind, enum tw_gap cause,
			    struct tw_error *err)
{
	struct tw_branch branch = { .from = is_holding_end(join) ? join->last.from : 0,
				    .time = join->last.time,
				    .time_min = join->last.time_min,
				    .time_max = join->last.time_max,
				    .kind = kind,
				    .gap = cause };
	if (kind == TW_BRANCH_JUMP)
		branch.to = branch.from;
	if (kind == TW_BRANCH_GAP)
		join->totals.gaps[cause]++;
	return deliver(join, &branch, 1, err);
}

static bool is_in_gap(const struct tw_join *join, enum tw_gap cause)
{
	return join->begun && join->last.kind == TW_BRANCH_GAP && join->last.gap == cause;
}

// Sets how many of a segment's first branches only repeat what is known.
static bool meet(struct tw_join *join, const struct tw_branch_run *run,
		 const struct tw_branch *branches, size_t len, size_t *repeated,
		 struct tw_error *err)
{
	bool lost = join->lost, running = is_holding_end(join);
	join->lost = false;
	if (!join->begun)
		return true;
	if (!lost && running && run->from_psb && branches[0].to == join->last.from) {
		*repeated = 1;
		return join->carried < MOST_CARRIED ||
		       deliver_made_up(join, TW_BRANCH_JUMP, TW_GAP_NONE, err);
	}
	if (join->last.kind == TW_BRANCH_GAP) {
		bool relapses = len > 1 && branches[0].kind == TW_BRANCH_RESUME &&
				branches[1].kind == TW_BRANCH_GAP && !branches[1].instructions &&
				is_in_gap(join, branches[1].gap);
		if (relapses && !lost)
			*repeated = 2;
		return !lost || is_in_gap(join, TW_GAP_LOST) ||
		       deliver_made_up(join, TW_BRANCH_GAP, TW_GAP_LOST, err);
	}
	if (!lost && branches[0].kind == TW_BRANCH_GAP)
		return !running || deliver_made_up(join, TW_BRANCH_GAP, branches[0].gap, err);
	return !(lost || running || run->from_psb) ||
	       deliver_made_up(join, TW_BRANCH_GAP, TW_GAP_LOST, err);
}

static bool join_run(struct tw_join *join, const struct tw_branch_run *run,
		     struct tw_branch *branches, size_t len, struct tw_error *err)
{
	size_t repeated = 0;
	if (!len)
		return true;
	if (run->opens_segment && !meet(join, run, branches, len, &repeated, err))
		return false;
	if (!repeated && branches[0].kind == TW_BRANCH_GAP && is_in_gap(join, branches[0].gap))
		repeated = 1;
	for (size_t i = 0; i < repeated; i++)
		join->totals.gaps[branches[i].gap] -= branches[i].kind == TW_BRANCH_GAP;

	struct tw_branch *end = &branches[len - 1];
	bool ends = end->kind == TW_BRANCH_END;
	join->batch.view = run->view;
	join->batch.cycles_per_ns = run->cycles_per_ns;
	if (!deliver(join, branches + repeated, len - repeated - ends, err))
		return false;
	if (ends) {
		keep_order(join, end, 1);
		join->last = *end;
		join->carried += end->instructions;
	}
	return true;
}

bool tw_join_chunk(struct tw_join *join, struct tw_branch_buffer *buffer, uint64_t position,
		   struct tw_error *err)
{
	if (buffer->failed)
		return tw_fail_memory(err);
	tw_totals_add(&join->totals, &buffer->totals);
	join->last_packet = TW_MAX(join->last_packet, buffer->totals.last);
	join->batch.position = position;
	for (size_t i = 0; i < buffer->runs.len && buffer->branches.len; i++) {
		const struct tw_branch_run *run = &buffer->runs.items[i];
		size_t end = i + 1 < buffer->runs.len ? run[1].first : buffer->branches.len;
		if (!join_run(join, run, buffer->branches.items + run->first, end - run->first,
			      err))
			return false;
	}
	return true;
}

bool tw_join_finish(struct tw_join *join, struct tw_error *err)
{
	struct tw_totals *totals = &join->totals;
	if (join->lost && join->begun && !is_in_gap(join, TW_GAP_LOST) &&
	    !deliver_made_up(join, TW_BRANCH_GAP, TW_GAP_LOST, err))
		return false;
	if (is_holding_end(join) && !deliver_made_up(join, TW_BRANCH_END, TW_GAP_NONE, err))
		return false;
	if (!join->begun)
		totals->first = totals->last = join->track->start;
	if (join->counts_instructions) {
		totals->user_time = (tw_time)totals->instructions * TW_TIME_SCALE;
		totals->stamps = totals->instructions;
	} else if (join->begun && join->last.kind == TW_BRANCH_GAP) {
		totals->last = TW_MAX(totals->last, join->last_packet);
	}
	return true;
}
