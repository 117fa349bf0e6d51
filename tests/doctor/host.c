/* host.c: what is concluded from a machine's CPU, kernel and cores. */
#include "collector/host/cores.h"
#include "collector/sources/pt/errata.h"
#include "tests/support/unit.h"

#define MIB(n) ((uint64_t)(n) << 20)

static const struct tw_pt_ring_config alder_lake = {
	.pmu = { .has_single_range = true, .cpu = { .family = 6, .model = 0x97 } },
};

TEST(the_errata_are_met_from_linux_5_5_until_the_workaround)
{
	static const struct {
		const char *release, *details;
		bool met;
	} kernels[] = {
		{ "4.19.300", "", false },
		{ "5.4.250", "", false },
		{ "5.5", "", true },
		{ "5.10.155", "", true },
		{ "5.10.156", "", false },
		{ "5.15.79-1-lts", "", true },
		{ "5.15.80-1-lts", "", false },
		{ "5.19.17", "", true },
		{ "6.0.9", "", true },
		{ "6.0.10", "", false },
		{ "6.1.0", "", false },
		{ "7.0.0", "", false },
		{ "5.10.0-19-amd64", "#1 SMP Debian 5.10.149-2 (2022-10-21)", true },
		{ "5.10.0-21-amd64", "#1 SMP Debian 5.10.162-1 (2023-01-21)", false },
		{ "5.15.0-56-generic", "Ubuntu 5.15.0-56.62-generic 5.15.64", true },
		{ "5.15.0-91-generic", "Ubuntu 5.15.0-91.101-generic 5.15.131", false },
	};
	for (size_t i = 0; i < TW_COUNT(kernels); i++) {
		struct tw_kernel_version version =
			tw_kernel_version_parse(kernels[i].release, kernels[i].details);
		if (tw_pt_meets_single_range_errata(&alder_lake, MIB(4), version) != kernels[i].met)
			fail_msg("%s", kernels[i].release);
	}
}

TEST(the_errata_need_their_cpu_and_a_contiguous_snapshot_ring)
{
	struct tw_kernel_version old = { 5, 15, 0 };
	struct tw_pt_ring_config streaming = alder_lake, skylake = alder_lake, topa = alder_lake;
	streaming.streaming = true;
	skylake.pmu.cpu.model = 0x5e;
	topa.pmu.has_single_range = false;
	assert_true(tw_pt_meets_single_range_errata(&alder_lake, TW_PT_SMALLEST_RING, old));
	assert_false(tw_pt_meets_single_range_errata(&alder_lake, MIB(8), old));
	assert_false(tw_pt_meets_single_range_errata(&streaming, MIB(4), old));
	assert_false(tw_pt_meets_single_range_errata(&skylake, MIB(4), old));
	assert_false(tw_pt_meets_single_range_errata(&topa, MIB(4), old));
}

TEST(each_timing_can_be_told_from_its_config)
{
	struct tw_pt_pmu pmu = { .format.noretcomp = 1 << 11,
				 .has_cyc = true,
				 .mtc_periods = 0x249 };
	for (enum tw_timing timing = 0; timing < TW_TIMINGS; timing++) {
		struct tw_pt_setup setup = tw_pt_choose(&pmu, timing, MIB(4));
		assert_int_equal(tw_pt_timing(&setup), timing);
	}
}

TEST(a_core_is_picked_among_those_allowed)
{
	cpu_set_t allowed = { 0 };
	CPU_SET(5, &allowed);
	CPU_SET(16, &allowed);
	assert_int_equal(tw_first_cpu_in_list("0-7", &allowed), 5);
	assert_int_equal(tw_first_cpu_in_list("0-4,6,16", &allowed), 16);
	assert_int_equal(tw_first_cpu_in_list("17-99999", &allowed), -1);
	assert_int_equal(tw_first_cpu_in_list("", &allowed), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_errata_are_met_from_linux_5_5_until_the_workaround),
		cmocka_unit_test(the_errata_need_their_cpu_and_a_contiguous_snapshot_ring),
		cmocka_unit_test(each_timing_can_be_told_from_its_config),
		cmocka_unit_test(a_core_is_picked_among_those_allowed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
