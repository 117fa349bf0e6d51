/* time.c: decoded times against the simulated clock. */
#include "base/cleanup.h"
#include "tests/flow/scene.h"

#include <math.h>
#include <string.h>

#define NS ((tw_time)TW_TIME_SCALE)

TEST(a_stall_on_either_side_of_a_direct_call_stays_within_bounds)
{
	for (unsigned variant = 0; variant < 4 * SCENE_BRANCHES; variant++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.setup.pt.cyc = variant & 1;
		options.setup.pt.noretcomp = variant & 2;
		tw_cleanup(scene_free) struct scene scene;
		scene_start(&scene, &options);
		scene_play(&scene, 50, variant / 4, 80);
		scene_play(&scene, 10, variant / 4, 5000);
		assert_all_match_truth(&scene_finish(&scene)->branches, &scene.truth);
	}
}

TEST(a_stamped_branch_is_bounded_within_2_ns)
{
	for (uint8_t cbr = 12; cbr <= 50; cbr++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.cbr = options.seed = cbr;
		options.noise = 0.5;
		options.interrupt_rate = 0.01;
		options.psb_bytes = 512;
		options.setup.pt.noretcomp = true;
		tw_cleanup(scene_free) struct scene scene;
		scene_start(&scene, &options);
		scene_play(&scene, 200, 0, 0);
		const tw_truth *branches = &scene_finish(&scene)->branches;
		assert_all_match_truth(branches, &scene.truth);
		tw_vec_each(branch, branches) {
			assert_int_equal(!(branch->flags & TW_BRANCH_STAMPED),
					 branch->kind == TW_BRANCH_CALL);
			if (branch->flags & TW_BRANCH_STAMPED)
				assert_in_range(branch->time_max - branch->time_min, 0, 2 * NS);
		}
	}
}

// From a core so fast that packets share a cycle, to one whose CYCs take two bytes.
TEST(stamps_count_the_distinct_measured_times)
{
	static const double cpis[] = { 0.02, 0.1, 1, 10 };
	for (size_t i = 0; i < TW_COUNT(cpis); i++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.cpi = cpis[i];
		options.noise = 0.5;
		options.setup.pt.noretcomp = true;
		tw_cleanup(scene_free) struct scene scene;
		scene_start(&scene, &options);
		scene_play(&scene, 2000, 0, 0);
		const struct decoded *decoded = scene_finish(&scene);
		uint64_t changes = 0;
		tw_time last = decoded->branches.items[0].time;
		tw_vec_each(branch, &decoded->branches) {
			if (branch->flags & TW_BRANCH_STAMPED) {
				changes += branch->time != last;
				last = branch->time;
			}
		}
		assert_in_range(changes, 2000, 3 * 2000 + 1);
		assert_int_equal(decoded->totals.stamps, changes);
	}
}

static double mean_ns(const tw_truth *branches, uint64_t function)
{
	double sum = 0, calls = 0;
	tw_vec_each(branch, branches) {
		if (branch->kind == TW_BRANCH_CALL && branch->to == function) {
			sum += (double)(branch[1].time - branch->time);
			calls++;
		}
	}
	assert_int_equal(calls, 10000);
	return sum / calls / NS;
}

// The calls alternate with a fixed period, which would alias with any fixed rule for apportioning
// time.
TEST(means_of_10_and_50_ns_functions_are_within_a_tenth)
{
	static const struct {
		bool cyc, noretcomp;
		uint8_t threshold;
	} timings[] = { { true, true, 0 },
			{ true, false, 0 },
			{ true, true, 8 },
			{ false, false, 0 },
			{ false, true, 0 } };
	for (size_t i = 0; i < TW_COUNT(timings); i++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.setup.pt.cyc = timings[i].cyc;
		options.setup.pt.noretcomp = timings[i].noretcomp;
		options.setup.pt.cyc_threshold = timings[i].threshold;
		tw_cleanup(scene_free) struct scene scene;
		scene_start(&scene, &options);
		scene_play(&scene, 10000, 0, 0);
		const tw_truth *branches = &scene_finish(&scene)->branches;
		double brief = mean_ns(branches, SCENE_SHORT),
		       lengthy = mean_ns(branches, SCENE_LONG);
		if (fabs(brief - 10) > 1 || fabs(lengthy - 50) > 5)
			fail_msg("timing %zu gives %.2f ns and %.2f ns", i, brief, lengthy);
	}
}

TEST(time_survives_mtc_wrap_dropped_mtcs_and_frequency_changes)
{
	for (uint8_t period = 0; period <= 9; period += 3) {
		struct tw_sim_options options = tw_sim_defaults();
		options.setup.pt.mtc_period = period;
		options.mtc_drop_rate = 0.9;
		options.frequency_rate = 0.002;
		options.psb_bytes = 1 << 19;
		tw_cleanup(scene_free) struct scene scene;
		scene_start(&scene, &options);
		// The counter wraps every 256 periods, of 42 ns at the least.
		scene_play(&scene, 500, 1, 42 << period);
		assert_all_match_truth(&scene_finish(&scene)->branches, &scene.truth);
	}
}

TEST(cycles_that_overshoot_each_mtc_do_not_turn_time_back)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.slowdown = -0.3;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	scene_play(&scene, 500, 0, 0);
	assert_all_match_truth(&scene_finish(&scene)->branches, &scene.truth);
}

TEST(an_overflow_that_hides_wraps_of_the_mtc_counter_widens_the_bounds)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.psb_bytes = 1024;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	scene_play(&scene, 10, 0, 0);
	tw_sim_overflow(&scene.sim, 3000 * SCENE_BRANCHES); // 200 µs; a wrap takes 85
	scene_play(&scene, 4000, 0, 0);
	assert_all_match_truth(&scene_finish(&scene)->branches, &scene.truth);
}

TEST(the_time_of_an_overflow_goes_to_the_gap)
{
	for (unsigned cyc = 0; cyc < 2; cyc++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.setup.pt.cyc = cyc;
		tw_cleanup(scene_free) struct scene scene;
		scene_start(&scene, &options);
		scene_play(&scene, 11, 0, 0);
		tw_sim_overflow(&scene.sim, 100 * SCENE_BRANCHES); // 6,633 ns
		scene_play(&scene, 200, 0, 0);
		const struct tw_branch *gap =
			&scene_finish(&scene)->branches.items[1 + 11 * SCENE_BRANCHES];
		assert_int_equal(gap->gap, TW_GAP_OVERFLOW);
		assert_in_range(gap[1].time - gap->time, 6300 * NS, 7000 * NS);
	}
}

TEST(with_only_tsc_packets_a_sleep_is_not_charged_to_the_code_before_it)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.setup.pt.cyc = options.setup.pt.mtc = false;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	scene_play(&scene, 100, 0, 0); // 6,633 ns
	uint64_t ip = tw_sim_preempt(&scene.sim);
	tw_sim_sleep(&scene.sim, 1e8);
	tw_sim_resume(&scene.sim, ip);
	const tw_truth *branches = &scene_finish(&scene)->branches;
	assert_all_match_truth(branches, &scene.truth);
	assert_in_range(branches->items[1 + 100 * SCENE_BRANCHES].time - branches->items[0].time,
			6000 * NS, 7000 * NS);
}

TEST(sleeps_of_3_and_6_seconds_across_the_wrap_of_56_bits_are_exact)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.first_tsc = (UINT64_C(1) << 56) - 4 * options.first_tsc;
	options.kernel_ns = 0;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	for (unsigned seconds = 3; seconds <= 6; seconds += 3) {
		uint64_t ip = tw_sim_preempt(&scene.sim);
		tw_sim_sleep(&scene.sim, seconds * 1e9);
		tw_sim_resume(&scene.sim, ip);
	}
	tw_sim_finish(&scene.sim);
	struct tw_stream *stream = rig_stream(&scene.rig, 0, -1);
	rig_add_piece(stream, scene.sim.bytes.data, scene.sim.bytes.len, false);
	stream->pieces.items[0].tsc = tw_sim_tsc(&scene.sim);
	const tw_truth *branches = &scene_decode(&scene)->branches;
	assert_all_match_truth(branches, &scene.truth);
	for (size_t i = 1; i <= 2; i++) {
		tw_time slept = branches->items[2 * i].time - branches->items[2 * i - 1].time;
		assert_true(llabs(slept - (tw_time)i * 3000000000 * NS) < NS);
	}
}

// Decodes a trace as if the recording had left out some of the clock's settings.
static void expect_note(const struct tw_setup *recorded, const char *note, bool keeps_time)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.psb_bytes = 256;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	scene_play(&scene, 300, 1, 30);
	scene.rig.recording.setup = *recorded;
	const struct decoded *decoded = scene_finish(&scene);
	if (keeps_time)
		assert_all_match_truth(&decoded->branches, &scene.truth);
	else
		assert_int_equal(decoded->totals.last, 300 * 199 * TW_TIME_SCALE);

	char text[512] = "";
	FILE *notes = fmemopen(text, sizeof(text), "w");
	decoded_tracks again = rig_decode(&scene.rig, (struct rig_request){ .notes = notes });
	rig_free_decoded(&again);
	fclose(notes);
	assert_non_null(strstr(text, note));
}

TEST(missing_calibration_is_said_and_never_guessed_silently)
{
	struct tw_setup no_crystal = tw_sim_defaults().setup, no_bus = no_crystal, no_tsc = no_bus;
	no_crystal.pt.tsc_ratio_n = no_crystal.pt.tsc_ratio_d = 0;
	expect_note(&no_crystal, "--tsc-ratio", true);
	no_bus.pt.nonturbo_ratio = 0;
	expect_note(&no_bus, "--nonturbo-ratio", true);
	no_tsc.conv = (struct tw_time_conv){ 0 };
	expect_note(&no_tsc, "counted in instructions", false);
}

TEST(a_time_range_decodes_only_the_chunks_around_it)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.setup.pt.noretcomp = true;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	scene_play(&scene, 20000, 0, 0);
	const tw_truth *all = &scene_finish(&scene)->branches;
	for (size_t first = 0; first + 100 < all->len; first += all->len / 23) {
		struct rig_request request = { .detail = TW_DETAIL_BRANCHES,
					       .origin = scene.sim.origin,
					       .from = all->items[first].time,
					       .until = all->items[first + 100].time };
		tw_cleanup(rig_free_decoded) decoded_tracks tracks =
			rig_decode(&scene.rig, request);
		const tw_truth *part = &tracks.items[0].branches;
		assert_in_range(part->len, 101, all->len / 4);
		size_t at = 0;
		while (at < part->len && part->items[at].time < request.from)
			at++;
		assert_true(at + 101 <= part->len);
		assert_memory_equal(part->items + at + 1, all->items + first + 1,
				    100 * sizeof(*all->items));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stall_on_either_side_of_a_direct_call_stays_within_bounds),
		cmocka_unit_test(a_stamped_branch_is_bounded_within_2_ns),
		cmocka_unit_test(stamps_count_the_distinct_measured_times),
		cmocka_unit_test(means_of_10_and_50_ns_functions_are_within_a_tenth),
		cmocka_unit_test(time_survives_mtc_wrap_dropped_mtcs_and_frequency_changes),
		cmocka_unit_test(cycles_that_overshoot_each_mtc_do_not_turn_time_back),
		cmocka_unit_test(an_overflow_that_hides_wraps_of_the_mtc_counter_widens_the_bounds),
		cmocka_unit_test(the_time_of_an_overflow_goes_to_the_gap),
		cmocka_unit_test(
			with_only_tsc_packets_a_sleep_is_not_charged_to_the_code_before_it),
		cmocka_unit_test(sleeps_of_3_and_6_seconds_across_the_wrap_of_56_bits_are_exact),
		cmocka_unit_test(missing_calibration_is_said_and_never_guessed_silently),
		cmocka_unit_test(a_time_range_decodes_only_the_chunks_around_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
