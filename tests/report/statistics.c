// Percentiles, histograms and confidence intervals, against values that are known by reasoning.
#include "analysis/diff/series.h"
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_of_one_to_a_thousand),
		cmocka_unit_test(every_call_is_in_the_bin_that_its_edges_name),
		cmocka_unit_test(the_margin_of_a_few_values_is_students),
		cmocka_unit_test(noise_that_lasts_is_seldom_taken_for_a_change),
		cmocka_unit_test(a_lone_outlier_is_left_out_but_a_recurring_one_counts),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
