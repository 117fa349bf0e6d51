/* cores.c: the traces of P-cores and E-cores, and packets that do not fit the code. */
#include "base/cleanup.h"
#include "tests/encoder/emit.h"
#include "tests/flow/program.h"

TEST(each_core_overflows_at_its_reported_rate_and_decodes_exactly)
{
	static const struct {
		enum tw_sim_core core;
		bool precise;
		double overflows; // in 512 KiB
		size_t branches;
	} cases[] = { { TW_SIM_P_CORE, true, 29, 200000 },
		      { TW_SIM_E_CORE, true, 1256, 30000 },
		      { TW_SIM_E_CORE, false, 653, 60000 } };
	for (size_t i = 0; i < TW_COUNT(cases); i++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.setup.pt.cyc = options.setup.pt.noretcomp = cases[i].precise;
		tw_sim_use_profile(&options, cases[i].core);
		tw_cleanup(scene_free) struct scene scene;
		scene_run_random(&scene, &options, cases[i].branches);
		const struct decoded *decoded = scene_finish(&scene);
		assert_all_match_truth(&decoded->branches, &scene.truth);
		assert_int_equal(decoded->totals.handed_over, 0);
		// Within three standard deviations of a Poisson count.
		double expected = cases[i].overflows * (double)scene.sim.bytes.len / (512 << 10);
		assert_true(expected > 12);
		assert_in_range(decoded->totals.gaps[TW_GAP_OVERFLOW],
				expected - 3 * sqrt(expected), expected + 3 * sqrt(expected));
	}
}

// The loop's returns give TIPs, and the conditional after them a TNT bit.
static void start_without_compression(struct scene *scene, bool defer_tips)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.setup.pt.noretcomp = true;
	options.defer_tips = defer_tips;
	options.psb_bytes = 1 << 19;
	scene_start(scene, &options);
}

// Checks that what follows the only gap is the end of the truth. Returns how many branches that is.
static size_t count_after_mismatch(struct scene *scene)
{
	const struct decoded *decoded = scene_finish(scene);
	assert_int_equal(decoded->totals.gaps[TW_GAP_BAD_TRACE], 1);
	size_t gap = 0;
	while (decoded->branches.items[gap].kind != TW_BRANCH_GAP)
		gap++;
	size_t after = TW_MAX(decoded->branches.len, gap + 2) - gap - 2;
	assert_matches_truth(decoded->branches.items + decoded->branches.len - after,
			     scene->truth.items + scene->truth.len - after, after);
	return after;
}

// Sends a TIP to where the program is not, and one back. The first leads to a conditional.
static void add_mismatch(struct scene *scene)
{
	tw_emit_ip(&scene->sim, TW_EMIT_TIP, SCENE_JNE);
	tw_emit_ip(&scene->sim, TW_EMIT_TIP, SCENE_LOOP);
}

TEST(a_mismatch_costs_the_trace_up_to_the_next_ip)
{
	tw_cleanup(scene_free) struct scene scene;
	start_without_compression(&scene, false);
	scene_play(&scene, 10, 0, 0);
	add_mismatch(&scene);
	scene_play(&scene, 100, 0, 0);
	assert_true(count_after_mismatch(&scene) >= 99 * SCENE_BRANCHES);
}

TEST(decoding_never_resumes_at_a_deferred_tip)
{
	// The mismatch comes at each point of a TNT and of the MTC period.
	for (size_t rounds = 1; rounds <= 40; rounds++) {
		tw_cleanup(scene_free) struct scene scene;
		start_without_compression(&scene, true);
		scene_play(&scene, rounds, 0, 0);
		tw_sim_resume(&scene.sim, tw_sim_preempt(&scene.sim));
		tw_emit_bit(&scene.sim, true); // where a return needs a TIP,
		tw_emit_flush(&scene.sim);
		tw_emit_bit(&scene.sim, true); // and none follows this TNT
		scene_play(&scene, 30, 0, 0);
		tw_sim_resume(&scene.sim, tw_sim_preempt(&scene.sim));
		scene_play(&scene, 20, 0, 0);
		assert_true(count_after_mismatch(&scene) >= 20 * SCENE_BRANCHES);
	}
}

TEST(an_mtc_may_overtake_a_deferred_tip)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.setup.pt.noretcomp = options.defer_tips = true;
	options.setup.pt.cyc = false;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	scene_play(&scene, 2, 0, 0);
	struct tw_buffer tips = scene.sim.deferred;
	assert_true(tips.len > 0);
	scene.sim.deferred = (struct tw_buffer){ 0 };
	tw_sim_kernel(&scene.sim, 1000);
	tw_buffer_add(&scene.sim.bytes, tips.data, tips.len);
	tw_buffer_free(&tips);
	scene_play(&scene, 2, 0, 0);
	assert_all_match_truth(&scene_finish(&scene)->branches, &scene.truth);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_core_overflows_at_its_reported_rate_and_decodes_exactly),
		cmocka_unit_test(a_mismatch_costs_the_trace_up_to_the_next_ip),
		cmocka_unit_test(decoding_never_resumes_at_a_deferred_tip),
		cmocka_unit_test(an_mtc_may_overtake_a_deferred_tip),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
