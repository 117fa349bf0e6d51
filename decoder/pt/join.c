#include "decoder/pt/join.h"

// Leaves room for the instructions of any one segment.
#define MAX_CARRIED (1u << 30)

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

static void output(struct tw_join *join, struct tw_branch *branches, size_t len)
{
	if (!len)
		return;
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
	join->batches.items[join->batches.len++] = join->batch;
}

static bool is_holding_end(const struct tw_join *join)
{
	return join->begun && join->last.kind == TW_BRANCH_END;
}

// Outputs an event that is not in the trace, at the address and time of the last one.
static void insert(struct tw_join *join, enum tw_branch_kind kind, enum tw_gap cause)
{
	uint64_t ip = is_holding_end(join) ? join->last.from : 0;
	struct tw_branch *branch = &join->inserted.items[join->inserted.len++];
	*branch = (struct tw_branch){ .from = ip,
				      .to = kind == TW_BRANCH_JUMP ? ip : 0,
				      .time = join->last.time,
				      .time_min = join->last.time_min,
				      .time_max = join->last.time_max,
				      .kind = kind,
				      .gap = cause };
	join->totals.gaps[cause] += kind == TW_BRANCH_GAP;
	output(join, branch, 1);
}

// Starts the track with the stay in the kernel that its trace begins in.
static void begin_in_kernel(struct tw_join *join)
{
	join->last.time = join->last.time_min = join->last.time_max = join->stay.from;
	insert(join, TW_BRANCH_IN_KERNEL, TW_GAP_NONE);
}

static bool stayed_in_kernel(const struct tw_join *join)
{
	return !join->counts_instructions && tw_kernel_time_is_long(&join->stay);
}

static bool is_in_gap(const struct tw_join *join, enum tw_gap cause)
{
	return join->begun && join->last.kind == TW_BRANCH_GAP && join->last.gap == cause;
}

// Connects a segment to the one before it. Returns how many of its first branches only repeat what
// is known.
static size_t connect_segment(struct tw_join *join, const struct tw_branch_run *run,
			      const struct tw_branch *branches, size_t len)
{
	bool lost = join->lost, running = is_holding_end(join);
	join->lost = false;
	if (!join->begun) {
		join->batch.view = run->view;
		if (stayed_in_kernel(join) && branches[0].kind == TW_BRANCH_RESUME &&
		    !run->from_psb)
			begin_in_kernel(join);
		return 0;
	}
	if (!lost && running && run->from_psb && branches[0].to == join->last.from) {
		if (join->carried >= MAX_CARRIED)
			insert(join, TW_BRANCH_JUMP, TW_GAP_NONE);
		return 1;
	}
	if (join->last.kind == TW_BRANCH_GAP) {
		if (lost && !is_in_gap(join, TW_GAP_LOST))
			insert(join, TW_BRANCH_GAP, TW_GAP_LOST);
		// A resume that leads straight back into the same kind of gap does not end it. Each
		// overflow, though, is an event of its own.
		bool same_gap = !lost && len > 1 && branches[0].kind == TW_BRANCH_RESUME &&
				branches[1].kind == TW_BRANCH_GAP && !branches[1].instructions &&
				branches[1].gap != TW_GAP_OVERFLOW &&
				is_in_gap(join, branches[1].gap);
		return same_gap ? 2 : 0;
	}
	if (!lost && branches[0].kind == TW_BRANCH_GAP) {
		if (running)
			insert(join, TW_BRANCH_GAP, branches[0].gap);
	} else if (lost || running || run->from_psb) {
		insert(join, TW_BRANCH_GAP, TW_GAP_LOST);
	}
	return 0;
}

static void join_run(struct tw_join *join, const struct tw_branch_run *run,
		     struct tw_branch *branches, size_t len)
{
	size_t repeated = run->opens_segment ? connect_segment(join, run, branches, len) : 0;
	if (!repeated && branches[0].kind == TW_BRANCH_GAP && is_in_gap(join, branches[0].gap))
		repeated = 1;
	for (size_t i = 0; i < repeated; i++)
		join->totals.gaps[branches[i].gap] -= branches[i].kind == TW_BRANCH_GAP;

	struct tw_branch *end = &branches[len - 1];
	bool ends = end->kind == TW_BRANCH_END;
	join->batch.view = run->view;
	join->batch.cycles_per_ns = run->cycles_per_ns;
	output(join, branches + repeated, len - repeated - ends);
	if (ends) {
		keep_order(join, end, 1);
		join->last = *end;
		join->carried += end->instructions;
	}
}

bool tw_join_chunk(struct tw_join *join, struct tw_branch_buffer *buffer, uint64_t position)
{
	// An event may be inserted before each run, and one at the track's end.
	size_t runs = buffer->branches.len ? buffer->runs.len : 0;
	join->batches.len = join->inserted.len = 0;
	if (buffer->failed || !tw_vec_reserve(&join->inserted, runs + 1) ||
	    !tw_vec_reserve(&join->batches, 2 * runs + 1))
		return false;
	tw_totals_add(&join->totals, &buffer->totals);
	join->last_packet = TW_MAX(join->last_packet, buffer->totals.last);
	join->batch.position = position;
	join->kernel_bytes += buffer->ends.bytes;
	// Before the first branch, a loss needs no gap: the track starts after it.
	if (!join->begun && join->lost) {
		join->stay = (struct tw_kernel_time){ 0 };
		join->lost = false;
	}
	tw_kernel_time_append(&join->stay, &buffer->ends.lead);
	if (!join->begun && buffer->runs.len)
		join->batch.view = buffer->runs.items[0].view;
	for (size_t i = 0; i < runs; i++) {
		const struct tw_branch_run *run = &buffer->runs.items[i];
		size_t end = i + 1 < runs ? run[1].first : buffer->branches.len;
		if (end > run->first)
			join_run(join, run, buffer->branches.items + run->first, end - run->first);
	}
	if (buffer->ends.has_flow)
		join->stay = buffer->ends.tail;
	return true;
}

void tw_join_finish(struct tw_join *join)
{
	struct tw_totals *totals = &join->totals;
	if (join->lost && join->begun && !is_in_gap(join, TW_GAP_LOST))
		insert(join, TW_BRANCH_GAP, TW_GAP_LOST);
	else if (is_holding_end(join))
		insert(join, TW_BRANCH_END, TW_GAP_NONE);
	else if (!join->begun && stayed_in_kernel(join))
		begin_in_kernel(join);
	if (join->begun && join->last.kind != TW_BRANCH_GAP && join->last.kind != TW_BRANCH_END &&
	    stayed_in_kernel(join))
		totals->last = TW_MAX(totals->last, join->stay.until);
	if (!join->begun)
		totals->first = totals->last = join->track->start;
	if (join->counts_instructions) {
		totals->user_time = (tw_time)totals->instructions * TW_TIME_SCALE;
		totals->stamps = totals->instructions;
	} else if (join->begun && join->last.kind == TW_BRANCH_GAP) {
		totals->last = TW_MAX(totals->last, join->last_packet);
	}
}

void tw_join_free(struct tw_join *join)
{
	tw_vec_free(&join->batches);
	tw_vec_free(&join->inserted);
}
