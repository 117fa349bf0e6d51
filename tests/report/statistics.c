// Percentiles, histograms and confidence intervals, against values that are known by reasoning.
#include "analysis/diff/statistic.h"
#include "analysis/latency/distribution.h"
#include "base/cleanup.h"
#include "tests/support/unit.h"

#include <math.h>

#define NS ((tw_time)TW_TIME_SCALE)

TEST(percentiles_of_one_to_a_thousand)
{
	tw_cleanup(tw_distribution_free) struct tw_distribution distribution = { 0 };
	for (tw_time i = 0; i < 1000; i++)
		assert_ok(
			tw_distribution_add(&distribution, (i * 7 % 1000 + 1) * NS, 2 * NS, &err));
	assert_ok(tw_distribution_finish(&distribution, &err));
	static const tw_time expected[][2] = {
		{ 2, 500 }, { 10, 900 }, { 100, 990 }, { 1000, 999 }
	};
	tw_time time;
	for (size_t i = 0; i < TW_COUNT(expected); i++) {
		assert_true(tw_distribution_quantile(&distribution, expected[i][0], &time));
		assert_int_equal(time, expected[i][1] * NS);
	}
	assert_false(tw_distribution_quantile(&distribution, 10000, &time));
	assert_int_equal(llround(distribution.mean), 500500);
	assert_int_equal(llround(distribution.stddev), llround(sqrt(1000.0 * 1001 / 12) * NS));
	assert_int_equal(llround(distribution.uncertainty), 2 * NS);
}

TEST(every_call_is_in_the_bin_that_its_edges_name)
{
	for (uint64_t seed = 0; seed < 2000; seed++) {
		tw_cleanup(tw_distribution_free) struct tw_distribution distribution = { 0 };
		uint64_t random = seed;
		tw_time times[20], least = tw_test_random(&random) >> (8 + seed % 56);
		unsigned shift = 8 + tw_test_random(&random) % 56;
		for (size_t i = 0; i < TW_COUNT(times); i++) {
			times[i] = least + (tw_time)(tw_test_random(&random) >> shift);
			assert_ok(tw_distribution_add(&distribution, times[i], 0, &err));
		}
		assert_ok(tw_distribution_finish(&distribution, &err));
		struct tw_bins bins = tw_distribution_bins(&distribution);
		uint64_t all = 0;
		for (size_t bin = 0; bin < bins.count; all += bins.calls[bin++]) {
			uint64_t inside = 0;
			for (size_t i = 0; i < TW_COUNT(times); i++)
				inside += times[i] >= bins.edges[bin] &&
					  times[i] < bins.edges[bin + 1];
			assert_int_equal(bins.calls[bin], inside);
		}
		assert_int_equal(all, TW_COUNT(times));
	}
}

static struct tw_estimate mean_of_one_to(int last)
{
	struct tw_series series = { 0 };
	for (int i = 1; i <= last; i++)
		tw_series_add(&series, i);
	return tw_series_mean(&series);
}

// The variance of 1..n is n(n+1)/12. The other factors are from a table of Student's t.
TEST(the_margin_of_a_few_values_is_students)
{
	assert_true(isnan(mean_of_one_to(4).margin));
	assert_true(fabs(mean_of_one_to(5).margin / (4.604 * sqrt(6.0 / 12)) - 1) < 0.01);
	assert_true(fabs(mean_of_one_to(11).margin / (3.169 * sqrt(12.0 / 12)) - 1) < 0.01);
	assert_true(fabs(mean_of_one_to(31).margin / (2.750 * sqrt(32.0 / 12)) - 1) < 0.01);
	assert_true(mean_of_one_to(1001).value == 501);
}

// Noise of up to 40% that holds for 50 calls at a time, and a rare interrupt.
static struct tw_estimate noisy_run(uint64_t *seed, double cost)
{
	struct tw_series series = { 0 };
	double pace = 1;
	for (int i = 0; i < 3000; i++) {
		if (i % 50 == 0)
			pace = 1 + (double)(tw_test_random(seed) % 400) / 1000;
		tw_series_add(&series, cost * pace + (tw_test_random(seed) % 1000 ? 0 : 2000));
	}
	return tw_series_trimmed_mean(&series);
}

TEST(noise_that_lasts_is_seldom_taken_for_a_change)
{
	int false_alarms = 0, missed = 0;
	for (uint64_t run = 0, seed = 1; run < 500; run++) {
		struct tw_estimate old = noisy_run(&seed, 100);
		struct tw_change same = tw_change_between(old, noisy_run(&seed, 100), 0);
		false_alarms += same.low > 0 || same.high < 0;
		missed += !(tw_change_between(old, noisy_run(&seed, 120), 0).low > 0);
	}
	assert_in_range(false_alarms, 0, 10);
	assert_in_range(missed, 0, 10);
}

static double trimmed_mean_with_slow_calls(int one_in)
{
	struct tw_series series = { 0 };
	for (int i = 1; i <= 1024; i++)
		tw_series_add(&series, i % one_in ? 100 : 100 + 1024 * one_in);
	return tw_series_trimmed_mean(&series).value;
}

TEST(a_lone_outlier_is_left_out_but_a_recurring_one_counts)
{
	assert_true(trimmed_mean_with_slow_calls(512) == 100);
	assert_true(trimmed_mean_with_slow_calls(256) == 100 + 1024);
	assert_true(trimmed_mean_with_slow_calls(16) == 100 + 1024);
}

static void add_calls(struct tw_distribution *distribution, tw_time duration, int calls)
{
	while (calls--)
		assert_ok(tw_distribution_add(distribution, duration, 0, &err));
}

// Under steps of 10 ns, a call of 200 + n ns reads as 210 in n of ten cases, and else as 200.
TEST(a_median_is_finer_than_the_steps_of_the_clock)
{
	for (int n = 0; n < 10; n++) {
		tw_cleanup(tw_distribution_free) struct tw_distribution calls = { 0 };
		add_calls(&calls, 200 * NS, 1000 - 100 * n);
		add_calls(&calls, 210 * NS, 100 * n);
		assert_ok(tw_distribution_finish(&calls, &err));
		assert_in_range(tw_estimate_quantile(&calls, 2, 10 * NS).value, (199 + n) * NS,
				(201 + n) * NS);
	}
}

TEST(a_percentile_is_not_interpolated_towards_a_distant_tail)
{
	tw_cleanup(tw_distribution_free) struct tw_distribution calls = { 0 };
	add_calls(&calls, 100 * NS, 9950);
	add_calls(&calls, 9000 * NS, 50);
	assert_ok(tw_distribution_finish(&calls, &err));
	assert_in_range(tw_estimate_quantile(&calls, 100, 10 * NS).value, 95 * NS, 105 * NS);
	assert_true(tw_estimate_quantile(&calls, 100, 0).value == 100 * NS);
	assert_true(isnan(tw_estimate_quantile(&calls, 100000, 0).value));
}

TEST(preemptions_are_left_out_of_a_histograms_mean_but_a_slow_path_is_not)
{
	tw_cleanup(tw_distribution_free) struct tw_distribution calls = { 0 };
	add_calls(&calls, 8 * NS, 199000);
	add_calls(&calls, 2008 * NS, 1000);
	add_calls(&calls, 4000000 * NS, 60);
	assert_ok(tw_distribution_finish(&calls, &err));
	assert_true(tw_estimate_mean(&calls, tw_outlier_fence(&calls)).value == 18 * NS);
}

// The margins of 20 and of 8 make a joint one of 11.3 or of 12.7, against a difference of 12.
TEST(a_change_is_significant_if_it_exceeds_the_joint_margin)
{
	struct tw_estimate old = { 20, 8 }, new = { 8, 8 };
	assert_true(tw_change_between(old, new, 0).high < 0);
	assert_true(tw_change_between(new, old, 0).low > 0);
	old.margin = new.margin = 9;
	assert_true(tw_change_between(old, new, 0).high > 0);
	assert_true(tw_change_between(new, old, 0).low < 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_of_one_to_a_thousand),
		cmocka_unit_test(every_call_is_in_the_bin_that_its_edges_name),
		cmocka_unit_test(the_margin_of_a_few_values_is_students),
		cmocka_unit_test(noise_that_lasts_is_seldom_taken_for_a_change),
		cmocka_unit_test(a_lone_outlier_is_left_out_but_a_recurring_one_counts),
		cmocka_unit_test(a_median_is_finer_than_the_steps_of_the_clock),
		cmocka_unit_test(a_percentile_is_not_interpolated_towards_a_distant_tail),
		cmocka_unit_test(
			preemptions_are_left_out_of_a_histograms_mean_but_a_slow_path_is_not),
		cmocka_unit_test(a_change_is_significant_if_it_exceeds_the_joint_margin),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
