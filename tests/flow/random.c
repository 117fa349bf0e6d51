/* random.c: random programs, packet mixes and damage. TICKWISE_SEEDS multiplies their number. */
#include "base/cleanup.h"
#include "decoder/pt/packets/padding.h"
#include "recording/format/packets.h"
#include "tests/flow/program.h"

#include <string.h>

static uint64_t current_seed;

// Only the seed that fails is printed.
static int name_seed(void **state __attribute__((unused)))
{
	if (current_seed)
		print_error("with seed %llu\n", (unsigned long long)current_seed);
	return 0;
}

static bool next_seed(uint64_t count)
{
	const char *times = getenv("TICKWISE_SEEDS");
	if (++current_seed > count * (times ? strtoul(times, NULL, 10) : 1))
		current_seed = 0;
	return current_seed;
}

// Adds the bytes as AUX records of random lengths.
static void add_bytes(struct rig *rig, const uint8_t *bytes, size_t len, uint64_t seed)
{
	struct tw_stream *stream = rig_stream(rig, 0, -1);
	for (size_t at = 0, step; at < len; at += step) {
		step = 1 + tw_test_random(&seed) % (tw_test_random(&seed) % 2 ? 20 : 20000);
		rig_add_piece(stream, bytes + at, TW_MIN(step, len - at), false);
	}
}

TEST(both_engines_find_the_true_flow_within_the_true_times)
{
	for (current_seed = 0; next_seed(120);) {
		struct tw_sim_options options = program_random_options(current_seed);
		tw_cleanup(scene_free) struct scene scene;
		scene_run_random(&scene, &options, current_seed % 20 ? 4000 : 80000);
		add_bytes(&scene.rig, scene.sim.bytes.data, scene.sim.bytes.len, current_seed);
		tw_cleanup(rig_free_decoded) decoded_tracks tracks =
			rig_decode_every_way(&scene.rig, scene.sim.origin);
		assert_all_match_truth(&tracks.items[0].branches, &scene.truth);
		assert_int_equal(tracks.items[0].totals.handed_over, 0);
	}
}

static size_t psb_from(const struct tw_buffer *bytes, size_t from)
{
	static const char psb[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82";
	const uint8_t *found = memmem(bytes->data + from, bytes->len - from, psb, 16);
	return found ? (size_t)(found - bytes->data) : bytes->len;
}

static decoded_tracks decode_part(struct scene *scene, size_t start, size_t end)
{
	struct tw_stream *stream = scene->rig.recording.streams.items;
	stream->pieces.len = stream->bytes = 0;
	rig_add_piece(stream, scene->sim.bytes.data + start, end - start, false);
	return rig_decode(&scene->rig, (struct rig_request){ .detail = TW_DETAIL_BRANCHES });
}

static void assert_same_flow(const struct tw_branch *got, const struct tw_branch *wanted,
			     size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (got[i].kind != wanted[i].kind || got[i].from != wanted[i].from ||
		    got[i].to != wanted[i].to)
			fail_msg("branch %zu of %zu differs", i, count);
}

TEST(damage_costs_no_more_than_its_segment_in_either_engine)
{
	for (current_seed = 0; next_seed(300);) {
		uint64_t seed = current_seed;
		struct tw_sim_options options = program_random_options(seed);
		options.psb_bytes = 256;
		tw_cleanup(scene_free) struct scene scene;
		scene_run_random(&scene, &options, 1500);
		struct tw_buffer *bytes = &scene.sim.bytes;
		size_t first = tw_test_random(&seed) % bytes->len;
		size_t end = first + 1 + tw_test_random(&seed) % (seed % 2 ? 1 : 12);
		end = TW_MIN(end, bytes->len);
		for (size_t i = first; i < end; i++)
			bytes->data[i] = tw_test_random(&seed);
		add_bytes(&scene.rig, bytes->data, bytes->len, seed);
		tw_cleanup(rig_free_decoded) decoded_tracks all =
			rig_decode_every_way(&scene.rig, 0);
		const tw_truth *branches = &all.items[0].branches;

		// The last few before the damage may wait for a deferred TIP, or be an end.
		enum { UNSETTLED = 60 };
		tw_cleanup(rig_free_decoded) decoded_tracks before = decode_part(&scene, 0, first);
		size_t count = TW_MAX(before.items[0].branches.len, UNSETTLED) - UNSETTLED;
		assert_true(count <= branches->len);
		assert_same_flow(branches->items, before.items[0].branches.items, count);

		tw_cleanup(rig_free_decoded) decoded_tracks after =
			decode_part(&scene, psb_from(bytes, end), bytes->len);
		const tw_truth *rest = &after.items[0].branches;
		// Its first resume, and a gap right after that, may only continue what came before.
		size_t skip = rest->len > 1 && rest->items[1].kind == TW_BRANCH_GAP ? 2 : 1;
		count = TW_MAX(rest->len, skip) - skip;
		assert_true(count <= branches->len);
		if (count)
			assert_same_flow(branches->items + branches->len - count,
					 rest->items + skip, count);
	}
}

TEST(the_search_finds_what_memmem_finds)
{
	uint64_t seed = 1;
	for (unsigned round = 0; round < 5000; round++) {
		enum { SLACK = 64 };
		uint8_t bytes[300 + SLACK];
		size_t len = tw_test_random(&seed) % 300, zeros = tw_test_random(&seed) % 200;
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = i < zeros ? 0 : 0x83 + tw_test_random(&seed) % 100;
		assert_int_equal(tw_count_padding(bytes, len), TW_MIN(zeros, len));
		for (unsigned runs = 0; runs < 3; runs++) {
			size_t at = 100 * runs + tw_test_random(&seed) % 80,
			       pairs = 5 + tw_test_random(&seed) % 4;
			for (size_t i = 0; i < 2 * pairs; i++)
				bytes[at + i] = i % 2 ? 0x82 : 0x02;
		}
		assert_int_equal(tw_find_psb(bytes, len),
				 psb_from(&(struct tw_buffer){ .data = bytes, .len = len }, 0));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(both_engines_find_the_true_flow_within_the_true_times,
					  name_seed),
		cmocka_unit_test_teardown(damage_costs_no_more_than_its_segment_in_either_engine,
					  name_seed),
		cmocka_unit_test(the_search_finds_what_memmem_finds),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
