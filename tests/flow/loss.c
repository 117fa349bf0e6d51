/* loss.c: trace that is missing, repeated, shared by threads, or in code that we do not have. */
#include "base/cleanup.h"
#include "tests/flow/program.h"

#include <string.h>

static uint64_t gaps_in(const struct decoded *decoded)
{
	uint64_t gaps = 0;
	for (size_t cause = 0; cause < TW_GAP_KINDS; cause++)
		gaps += decoded->totals.gaps[cause];
	return gaps;
}

TEST(snapshots_that_overlap_count_each_branch_once)
{
	for (uint64_t seed = 1; seed <= 40; seed++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.seed = seed;
		options.psb_bytes = 300;
		tw_cleanup(scene_free) struct scene scene;
		scene_run_random(&scene, &options, 2000);
		// The first snapshot ends anywhere, and the second starts at the PSB before that.
		const uint8_t *bytes = scene.sim.bytes.data;
		size_t end = 100 + seed * 7919 % (scene.sim.bytes.len - 100), psb = end - 16;
		while (memcmp(bytes + psb, bytes, 16) != 0)
			psb--;
		rig_add_piece(rig_stream(&scene.rig, 0, -1), bytes, end, false);
		struct tw_stream *second = rig_stream(&scene.rig, 1, -1);
		rig_add_piece(second, bytes + psb, scene.sim.bytes.len - psb, false);
		second->repeated = end - psb;

		tw_cleanup(rig_free_decoded) decoded_tracks tracks =
			rig_decode_every_way(&scene.rig, 0);
		uint64_t instructions = 0;
		tw_vec_each(branch, &scene.truth)
			instructions += branch->instructions;
		assert_int_equal(tracks.items[0].totals.instructions +
					 tracks.items[1].totals.instructions,
				 instructions);
		assert_int_equal(gaps_in(&tracks.items[0]) + gaps_in(&tracks.items[1]), 0);
	}
}

TEST(lost_bytes_are_one_gap)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.psb_bytes = 200;
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, &options);
	scene_play(&scene, 2000, 0, 0);
	tw_sim_finish(&scene.sim);
	struct tw_stream *stream = rig_stream(&scene.rig, 0, -1);
	rig_add_piece(stream, scene.sim.bytes.data, 700, false);
	rig_add_piece(stream, scene.sim.bytes.data + 1500, scene.sim.bytes.len - 1500, true);

	const struct decoded *decoded = scene_decode(&scene);
	assert_int_equal(decoded->totals.gaps[TW_GAP_LOST], 1);
	assert_int_equal(gaps_in(decoded), 1);
	size_t gap = 0;
	while (decoded->branches.items[gap].kind != TW_BRANCH_GAP)
		gap++;
	size_t after = decoded->branches.len - gap - 2;
	assert_true(gap > 100 && after > 100);
	assert_matches_truth(decoded->branches.items, scene.truth.items, gap);
	assert_matches_truth(decoded->branches.items + gap + 2,
			     scene.truth.items + scene.truth.len - after, after);
}

// Leaves the loop by its indirect jump.
static void jump_out(struct scene *scene, uint64_t to)
{
	tw_sim_resume(&scene->sim, tw_sim_preempt(&scene->sim) ? SCENE_JMP_RAX : 0);
	tw_sim_play(&scene->sim, &(struct tw_branch){ SCENE_JMP_RAX, to, .instructions = 1,
						      .kind = TW_BRANCH_JUMP,
						      .flags = TW_BRANCH_INDIRECT, .len = 2 });
}

TEST(unknown_code_is_one_gap_that_names_its_cause_and_ends_on_the_way_back)
{
	static const enum tw_gap causes[] = { TW_GAP_MISSING_IMAGE, TW_GAP_JIT, TW_GAP_UNMAPPED };
	enum { ELSEWHERE = 0x800000 };
	for (size_t i = 0; i < TW_COUNT(causes); i++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.psb_bytes = 200;
		tw_cleanup(scene_free) struct scene scene;
		scene_start(&scene, &options);
		if (causes[i] != TW_GAP_UNMAPPED)
			rig_map(&scene.rig, 0, ELSEWHERE, NULL, 4096)->anonymous =
				causes[i] == TW_GAP_JIT;
		jump_out(&scene, ELSEWHERE);
		size_t known = scene.truth.len;
		for (unsigned n = 0; n < 3001; n++)
			tw_sim_play(&scene.sim,
				    &(struct tw_branch){ ELSEWHERE, ELSEWHERE, .instructions = 1,
							 .kind = TW_BRANCH_TAKEN });
		tw_sim_resume(&scene.sim, tw_sim_preempt(&scene.sim));
		tw_sim_play(&scene.sim,
			    &(struct tw_branch){ ELSEWHERE, SCENE_LOOP, .kind = TW_BRANCH_RETURN });
		size_t back = scene.truth.len;
		scene_play(&scene, 3, 0, 0);

		const struct decoded *decoded = scene_finish(&scene);
		assert_int_equal(decoded->totals.gaps[causes[i]], 1);
		assert_int_equal(decoded->totals.handed_over, 0);
		assert_int_equal(decoded->branches.len, known + 2 + scene.truth.len - back);
		assert_int_equal(decoded->branches.items[known].from, ELSEWHERE);
		assert_matches_truth(decoded->branches.items + known + 2, scene.truth.items + back,
				     scene.truth.len - back);
	}
}

TEST(code_follows_the_mapping_of_its_time)
{
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, NULL);
	scene_play(&scene, 3, 0, 0);
	tw_sim_preempt(&scene.sim);
	tw_sim_kernel(&scene.sim, 1000);
	rig_map(&scene.rig, tw_sim_perf_time(&scene.sim), SCENE_LOOP, "\x90\x0f\x05", 3);
	tw_sim_resume(&scene.sim, SCENE_LOOP);
	tw_sim_play(&scene.sim, &(struct tw_branch){ SCENE_LOOP + 1, .instructions = 2,
						     .kind = TW_BRANCH_SYSCALL, .len = 2 });
	assert_all_match_truth(&scene_finish(&scene)->branches, &scene.truth);
}

TEST(a_loop_of_direct_jumps_ends_in_a_gap)
{
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, NULL);
	rig_map(&scene.rig, 0, 0x500000, "\x90\xeb\xfd", 3);
	jump_out(&scene, 0x500000);
	scene_play(&scene, 1, 0, 0);
	const struct decoded *decoded = scene_finish(&scene);
	assert_int_equal(decoded->totals.gaps[TW_GAP_BAD_TRACE], 1);
	assert_in_range(decoded->branches.len, 4, 5000);
}

TEST(megabytes_without_a_psb_end_in_a_gap)
{
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, NULL);
	scene_play(&scene, 6, 0, 0);
	tw_sim_preempt(&scene.sim);
	tw_buffer_align(&scene.sim.bytes, 3 << 20);
	const struct decoded *decoded = scene_finish(&scene);
	assert_int_equal(decoded->totals.gaps[TW_GAP_BAD_TRACE], 1);
	assert_int_equal(decoded->totals.calls, 12);
}

TEST(kernel_trace_is_skipped_and_compressed_returns_outlive_it)
{
	const uint64_t kernel = 0xffffffff81000000;
	// FUP in `short`, TIP to the kernel, a TNT and a TIP there, PIP, and a TIP back.
	const uint64_t packets[][2] = { { 0xdd, SCENE_SHORT + 4 },
					{ 0xcd, kernel },
					{ 0xcd, kernel + 64 },
					{ 0xcd, SCENE_SHORT + 4 } };
	tw_cleanup(scene_free) struct scene scene;
	scene_start(&scene, NULL);
	for (size_t i = 0; i < TW_COUNT(packets); i++) {
		tw_buffer_le(&scene.sim.bytes, packets[i][0], 1);
		tw_buffer_le(&scene.sim.bytes, packets[i][1], 8);
		if (packets[i][1] == kernel)
			tw_buffer_add(&scene.sim.bytes, "\xaa\x02\x43\0\1\0\0\0\0", 9);
	}
	scene_play(&scene, 2, 0, 0);
	const struct decoded *decoded = scene_finish(&scene);
	assert_int_equal(gaps_in(decoded), 0);
	assert_int_equal(decoded->totals.instructions, 2 * 199);
	assert_int_equal(decoded->branches.items[2].kind, TW_BRANCH_INTERRUPT);
	assert_int_equal(decoded->branches.items[3].to, SCENE_SHORT + 4);
}

// Threads that share two CPUs.
struct machine {
	struct rig rig;
	struct program program;
	struct tw_sim cpus[RIG_CPUS];
	struct runner runners[RIG_THREADS];
	tw_truth truths[RIG_THREADS];
	double now_ns;
};

static void free_machine(struct machine *machine)
{
	rig_free(&machine->rig);
	for (size_t i = 0; i < RIG_CPUS; i++)
		tw_sim_free(&machine->cpus[i]);
	for (size_t i = 0; i < RIG_THREADS; i++) {
		runner_free(&machine->runners[i]);
		tw_vec_free(&machine->truths[i]);
	}
}

static void start_machine(struct machine *machine, const struct tw_sim_options *options)
{
	*machine = (struct machine){ .now_ns = 0 };
	rig_init(&machine->rig, &options->setup);
	program_generate(&machine->program, options->seed, &machine->rig);
	for (size_t i = 0; i < RIG_THREADS; i++)
		machine->runners[i] = (struct runner){ .program = &machine->program, .seed = i };
	for (size_t i = 0; i < RIG_CPUS; i++)
		tw_sim_start(&machine->cpus[i], options, 0);
}

static void run_timeslice(struct machine *machine, int32_t thread, int32_t cpu, size_t branches)
{
	struct tw_sim *sim = &machine->cpus[cpu];
	struct tw_switch record = { .pid = RIG_FIRST_TID,
				    .tid = RIG_FIRST_TID + thread,
				    .cpu = cpu };
	tw_sim_sleep(sim, machine->now_ns - tw_sim_ns(sim) + 10000);
	sim->truth = &machine->truths[thread];
	record.time = tw_sim_perf_time(sim);
	rig_switch(&machine->rig, record);
	runner_run(&machine->runners[thread], sim, branches);
	tw_sim_preempt(sim);
	tw_sim_kernel(sim, 3000);
	record.time = tw_sim_perf_time(sim);
	record.out = true;
	rig_switch(&machine->rig, record);
	machine->now_ns = tw_sim_ns(sim);
}

// CPU 0's bytes start at `skip`.
static decoded_tracks decode_machine(struct machine *machine, size_t skip)
{
	for (int32_t cpu = 0; cpu < RIG_CPUS; cpu++, skip = 0) {
		const struct tw_buffer *bytes = &machine->cpus[cpu].bytes;
		rig_add_piece(rig_stream(&machine->rig, 0, cpu), bytes->data + skip,
			      bytes->len - skip, false);
	}
	return rig_decode_every_way(&machine->rig, machine->cpus[0].origin);
}

TEST(threads_that_share_cpus_and_move_between_them_are_kept_apart)
{
	for (uint64_t seed = 1; seed <= 12; seed++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.seed = seed;
		options.psb_bytes = 128 << seed % 7;
		options.setup.pt.cyc = seed % 3;
		options.setup.pt.mtc = seed % 2;
		tw_cleanup(free_machine) struct machine machine;
		start_machine(&machine, &options);
		uint64_t random = seed;
		for (int32_t turn = 0; turn < 40; turn++)
			run_timeslice(&machine,
				      turn < RIG_THREADS
					      ? turn
					      : (int32_t)(tw_test_random(&random) % RIG_THREADS),
				      (int32_t)(tw_test_random(&random) % RIG_CPUS),
				      1 + tw_test_random(&random) % 300);
		tw_cleanup(rig_free_decoded) decoded_tracks tracks = decode_machine(&machine, 0);
		assert_int_equal(tracks.len, RIG_THREADS);
		for (size_t i = 0; i < RIG_THREADS; i++)
			assert_all_match_truth(&tracks.items[i].branches, &machine.truths[i]);
	}
}

TEST(a_timeslice_on_a_cpu_whose_buffer_wrapped_is_a_gap)
{
	struct tw_sim_options options = tw_sim_defaults();
	options.psb_bytes = 256;
	tw_cleanup(free_machine) struct machine machine;
	start_machine(&machine, &options);
	const tw_truth *truth = &machine.truths[0];
	run_timeslice(&machine, 0, 1, 100);
	size_t first_timeslice = truth->len;
	run_timeslice(&machine, 0, 0, 100);
	size_t overwritten = machine.cpus[0].bytes.len, lost_until = truth->len;
	run_timeslice(&machine, 1, 0, 2000);
	run_timeslice(&machine, 0, 1, 100);

	tw_cleanup(rig_free_decoded) decoded_tracks tracks =
		decode_machine(&machine, overwritten + 100);
	assert_int_equal(tracks.items[0].track.bytes + tracks.items[1].track.bytes,
			 machine.cpus[0].bytes.len + machine.cpus[1].bytes.len - overwritten - 100);
	const tw_truth *branches = &tracks.items[0].branches;
	assert_int_equal(branches->len, first_timeslice + 1 + truth->len - lost_until);
	assert_matches_truth(branches->items, truth->items, first_timeslice);
	assert_int_equal(branches->items[first_timeslice].gap, TW_GAP_LOST);
	assert_matches_truth(branches->items + first_timeslice + 1, truth->items + lost_until,
			     truth->len - lost_until);
}

TEST(a_stay_in_the_kernel_counts_at_either_end_of_a_track)
{
	enum { STAY_NS = 3000000, PSB_NS = 90000 };
	for (int32_t cpu = -1; cpu <= 0; cpu++) {
		struct tw_sim_options options = tw_sim_defaults();
		options.psb_bytes = 2048; // about twice PSB_NS of timing packets
		tw_cleanup(free_machine) struct machine machine;
		start_machine(&machine, &options);
		struct tw_sim *sim = &machine.cpus[0];
		rig_switch(&machine.rig,
			   (struct tw_switch){ .pid = RIG_FIRST_TID, .tid = RIG_FIRST_TID });
		tw_sim_kernel(sim, STAY_NS);
		size_t only_kernel = sim->bytes.len;
		runner_run(&machine.runners[0], sim, 20);
		tw_sim_preempt(sim);
		tw_sim_kernel(sim, STAY_NS);
		// The first snapshot ends before any user code has run.
		rig_add_piece(rig_stream(&machine.rig, 0, cpu), sim->bytes.data, only_kernel,
			      false);
		rig_add_piece(rig_stream(&machine.rig, 1, cpu), sim->bytes.data, sim->bytes.len,
			      false);

		tw_cleanup(rig_free_decoded) decoded_tracks tracks =
			rig_decode_every_way(&machine.rig, 0);
		assert_int_equal(tracks.len, 2);
		const double ends[] = { STAY_NS, tw_sim_ns(sim) };
		for (size_t i = 0; i < 2; i++) {
			const struct decoded *track = &tracks.items[i];
			assert_int_equal(track->branches.items[0].kind, TW_BRANCH_IN_KERNEL);
			assert_int_equal(track->track.bytes, i ? sim->bytes.len : only_kernel);
			// A CPU's last segment is left out if it is short.
			double slack = cpu < 0 ? 400 : PSB_NS;
			assert_in_range((track->totals.last - track->totals.first) / TW_TIME_SCALE,
					ends[i] - slack, ends[i]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(snapshots_that_overlap_count_each_branch_once),
		cmocka_unit_test(lost_bytes_are_one_gap),
		cmocka_unit_test(
			unknown_code_is_one_gap_that_names_its_cause_and_ends_on_the_way_back),
		cmocka_unit_test(code_follows_the_mapping_of_its_time),
		cmocka_unit_test(a_loop_of_direct_jumps_ends_in_a_gap),
		cmocka_unit_test(megabytes_without_a_psb_end_in_a_gap),
		cmocka_unit_test(kernel_trace_is_skipped_and_compressed_returns_outlive_it),
		cmocka_unit_test(threads_that_share_cpus_and_move_between_them_are_kept_apart),
		cmocka_unit_test(a_timeslice_on_a_cpu_whose_buffer_wrapped_is_a_gap),
		cmocka_unit_test(a_stay_in_the_kernel_counts_at_either_end_of_a_track),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
