#include "tests/flow/rig.h"

#include "base/cleanup.h"
#include "decoder/pt/flow.h"

#include <inttypes.h>
#include <string.h>

void rig_init(struct rig *rig, const struct tw_setup *setup)
{
	*rig = (struct rig){ .recording = { .path = "rig", .setup = *setup } };
	assert_ok(tw_space_create(&rig->space, &err));
	assert_true(tw_vec_fill(&rig->recording.cpus, RIG_CPUS));
	for (int32_t i = 0; i < RIG_THREADS; i++) {
		struct tw_thread thread = { RIG_FIRST_TID, RIG_FIRST_TID + i, "", rig->space,
					    .untraced = false };
		assert_true(tw_vec_push(&rig->recording.threads, thread));
	}
}

void rig_free(struct rig *rig)
{
	struct tw_recording *recording = &rig->recording;
	tw_vec_each(stream, &recording->streams)
		tw_vec_free(&stream->pieces);
	tw_vec_each(thread, &recording->threads)
		tw_vec_free(&thread->switches);
	tw_vec_each(cpu, &recording->cpus)
		tw_vec_free(&cpu->switches);
	tw_vec_free(&recording->streams);
	tw_vec_free(&recording->threads);
	tw_vec_free(&recording->cpus);
	for (size_t i = 0; i < rig->object_count; i++)
		tw_image_close(&rig->objects[i].image);
	tw_space_destroy(&rig->space);
}

static struct tw_image *load(struct tw_object *object)
{
	return ((struct rig_object *)object)->image;
}

struct tw_object *rig_map(struct rig *rig, uint64_t time, uint64_t address, const void *code,
			  size_t len)
{
	struct rig_object *object = &rig->objects[rig->object_count];
	object->object =
		(struct tw_object){ .name = "code", .index = rig->object_count++, .load = load };
	if (code)
		assert_ok(tw_image_open_bytes("code", code, len, &object->image, &err));
	struct tw_mapping mapping = { address, address + len, 0, &object->object };
	assert_ok(tw_space_map(rig->space, time, &mapping, &err));
	return &object->object;
}

struct tw_stream *rig_stream(struct rig *rig, uint32_t snapshot, int32_t cpu)
{
	struct tw_stream stream = { .snapshot = snapshot,
				    .tid = cpu < 0 ? RIG_FIRST_TID : -1,
				    .cpu = cpu };
	assert_true(tw_vec_push(&rig->recording.streams, stream));
	return tw_vec_last(&rig->recording.streams);
}

void rig_add_piece(struct tw_stream *stream, const uint8_t *bytes, size_t len, bool lost_before)
{
	// Long after any simulated run.
	uint64_t tsc = 100 * tw_sim_defaults().first_tsc;
	assert_true(
		tw_vec_push(&stream->pieces, (struct tw_piece){ bytes, len, tsc, lost_before }));
	stream->bytes += len;
}

void rig_switch(struct rig *rig, struct tw_switch record)
{
	assert_true(tw_vec_push(&rig->recording.cpus.items[record.cpu].switches, record));
	assert_true(tw_vec_push(&rig->recording.threads.items[record.tid - RIG_FIRST_TID].switches,
				record));
}

static void collect(struct tw_flow_cursor *cursor, tw_truth *branches)
{
	for (const struct tw_branch_batch *batch; (batch = tw_flow_next(cursor));) {
		assert_true(batch->len > 0 && batch->view);
		for (size_t i = 0; i < batch->len; i++)
			assert_true(tw_vec_push(branches, batch->items[i]));
	}
}

static void fail_at(const char *what, size_t index, const struct tw_branch *got,
		    const struct tw_branch *wanted)
{
	const struct tw_branch *both[] = { got, wanted };
	for (size_t i = 0; i < 2; i++)
		print_error("%s: kind %d gap %d, %#" PRIx64 " to %#" PRIx64 " after %" PRIu32
			    ", at %" PRId64 " in %" PRId64 "..%" PRId64 "\n",
			    i ? "wanted" : "got", both[i]->kind, both[i]->gap, both[i]->from,
			    both[i]->to, both[i]->instructions, both[i]->time, both[i]->time_min,
			    both[i]->time_max);
	fail_msg("%s at branch %zu", what, index);
}

// Whether a branch of one kind may follow one of another.
static bool may_follow(unsigned before, unsigned kind)
{
	bool was_outside = before == TW_BRANCH_SYSCALL || before == TW_BRANCH_INTERRUPT ||
			   before == TW_BRANCH_GAP || before == TW_BRANCH_IN_KERNEL;
	if (kind == TW_BRANCH_IN_KERNEL)
		return before == TW_BRANCH_GAP;
	return before != TW_BRANCH_END &&
	       (kind == TW_BRANCH_GAP || (kind == TW_BRANCH_RESUME) == was_outside);
}

static void check_track(struct decoded *decoded, const struct tw_track *track,
			const struct tw_totals *totals)
{
	decoded->totals = *totals;
	uint64_t instructions = 0, gaps[TW_GAP_KINDS] = { 0 };
	tw_time time = track->start;
	unsigned before = TW_BRANCH_GAP;
	tw_vec_each(branch, &decoded->branches) {
		if (branch->time < time || branch->time_min > branch->time ||
		    branch->time_min < track->start || branch->time_max < branch->time ||
		    !may_follow(before, branch->kind))
			fail_at("the order is broken", branch - decoded->branches.items, branch,
				branch - (branch > decoded->branches.items));
		time = branch->time;
		before = branch->kind;
		instructions += branch->instructions;
		gaps[branch->gap] += branch->kind == TW_BRANCH_GAP;
	}
	if (decoded->branches.len) {
		assert_int_equal(instructions, totals->instructions);
		assert_memory_equal(gaps, totals->gaps, sizeof(gaps));
		assert_int_equal(totals->first, decoded->branches.items[0].time);
		assert_true(totals->last >= time);
	}
}

decoded_tracks rig_decode(struct rig *rig, struct rig_request request)
{
	struct tw_decode_options options = { request.engine, TW_MAX(request.jobs, 1),
					     request.notes };
	tw_cleanup(tw_flow_close) struct tw_flow *flow = NULL;
	assert_ok(tw_flow_open(&rig->recording, &options, &flow, &err));
	tw_time shift =
		request.origin
			? (tw_time)((tw_flow_tracks(flow)->origin - request.origin) * TW_TIME_SCALE)
			: 0;

	size_t count = tw_flow_tracks(flow)->len;
	const struct tw_track *tracks = tw_flow_tracks(flow)->items;
	tw_cleanup(tw_vec_free) TW_VEC(struct tw_time_range) ranges = { 0 };
	for (size_t i = 0; i < count; i++) {
		struct tw_time_range range = { &tracks[i], request.from - shift,
					       request.until ? request.until - shift : TW_TIME_MAX,
					       0 };
		assert_true(tw_vec_push(&ranges, range));
	}
	decoded_tracks decoded = { 0 };
	struct tw_error failure;
	struct tw_flow_cursor cursor =
		tw_flow_cursor_open(flow, ranges.items, count, request.detail, &failure);
	while (tw_flow_next_track(&cursor)) {
		assert_true(tw_vec_push(&decoded, (struct decoded){ .track = *cursor.track }));
		collect(&cursor, &tw_vec_last(&decoded)->branches);
		check_track(tw_vec_last(&decoded), cursor.track, &cursor.totals);
	}
	assert_false(cursor.failed);
	assert_int_equal(decoded.len, count);
	tw_vec_each(track, &decoded) {
		tw_vec_each(branch, &track->branches) {
			branch->time += shift;
			branch->time_min += shift;
			branch->time_max += shift;
		}
	}
	return decoded;
}

void rig_free_decoded(decoded_tracks *tracks)
{
	tw_vec_each(track, tracks)
		tw_vec_free(&track->branches);
	tw_vec_free(tracks);
}

static void assert_identical(const tw_truth *got, const tw_truth *wanted)
{
	// A wrong flow also moves the times before it, so it is reported first.
	for (size_t i = 0; i < TW_MIN(got->len, wanted->len); i++)
		if (got->items[i].kind != wanted->items[i].kind ||
		    got->items[i].to != wanted->items[i].to ||
		    got->items[i].instructions != wanted->items[i].instructions)
			fail_at("the flows differ", i, &got->items[i], &wanted->items[i]);
	for (size_t i = 0; i < TW_MIN(got->len, wanted->len); i++)
		if (memcmp(&got->items[i], &wanted->items[i], sizeof(struct tw_branch)) != 0)
			fail_at("the walks differ", i, &got->items[i], &wanted->items[i]);
	assert_int_equal(got->len, wanted->len);
}

// `calls` must be `all` without some direct jumps and conditionals.
static void assert_summary(const tw_truth *calls, const tw_truth *all)
{
	size_t next = 0;
	uint32_t instructions = 0;
	tw_vec_each(branch, all) {
		struct tw_branch kept = *branch;
		kept.instructions = instructions += branch->instructions;
		if (next < calls->len && !memcmp(&calls->items[next], &kept, sizeof(kept))) {
			next++;
			instructions = 0;
		} else if (branch->kind < TW_BRANCH_JUMP || branch->kind > TW_BRANCH_NOT_TAKEN ||
			   branch->flags & TW_BRANCH_INDIRECT) {
			fail_at("a call is missing", next,
				&calls->items[TW_MIN(next, calls->len - 1)], &kept);
		}
	}
	assert_int_equal(next, calls->len);
}

decoded_tracks rig_decode_every_way(struct rig *rig, uint64_t origin)
{
	static const struct rig_request others[] = {
		{ .engine = TW_ENGINE_LIBIPT, .detail = TW_DETAIL_BRANCHES },
		{ .engine = TW_ENGINE_FAST, .detail = TW_DETAIL_BRANCHES, .jobs = 3 },
		{ .engine = TW_ENGINE_FAST, .detail = TW_DETAIL_CALLS },
		{ .engine = TW_ENGINE_FAST, .detail = TW_DETAIL_TOTALS },
	};
	decoded_tracks all = rig_decode(
		rig, (struct rig_request){ .detail = TW_DETAIL_BRANCHES, .origin = origin });
	for (size_t way = 0; way < TW_COUNT(others); way++) {
		struct rig_request request = others[way];
		request.origin = origin;
		tw_cleanup(rig_free_decoded) decoded_tracks other = rig_decode(rig, request);
		assert_int_equal(other.len, all.len);
		for (size_t i = 0; i < all.len; i++) {
			if (request.detail == TW_DETAIL_BRANCHES)
				assert_identical(&other.items[i].branches, &all.items[i].branches);
			if (request.detail == TW_DETAIL_CALLS)
				assert_summary(&other.items[i].branches, &all.items[i].branches);
			other.items[i].totals.handed_over = all.items[i].totals.handed_over;
			assert_memory_equal(&other.items[i].totals, &all.items[i].totals,
					    sizeof(struct tw_totals));
		}
	}
	return all;
}

void assert_matches_truth(const struct tw_branch *branches, const struct tw_branch *truth,
			  size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct tw_branch *got = &branches[i], *wanted = &truth[i];
		bool is_gap = wanted->kind == TW_BRANCH_GAP;
		if (got->kind != wanted->kind || got->gap != wanted->gap || got->to != wanted->to ||
		    (!is_gap && (got->from != wanted->from || got->len != wanted->len ||
				 got->instructions != wanted->instructions ||
				 (got->flags ^ wanted->flags) & TW_BRANCH_INDIRECT)))
			fail_at("the flow is wrong", i, got, wanted);
		// A gap is timed like the last thing that is known.
		if (wanted->time < got->time_min || (!is_gap && wanted->time > got->time_max))
			fail_at("the true time is out of bounds", i, got, wanted);
	}
}

void assert_all_match_truth(const tw_truth *branches, const tw_truth *truth)
{
	assert_matches_truth(branches->items, truth->items, TW_MIN(branches->len, truth->len));
	assert_int_equal(branches->len, truth->len);
}
