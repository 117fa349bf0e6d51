#include "base/units.h"
#include "base/vec.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <string.h>

TEST(durations_are_read_as_people_type_them)
{
	const struct {
		const char *text;
		tw_time picoseconds;
	} cases[] = {
		{ "50us", 50000000 },
		{ "50\u00b5s", 50000000 },
		{ "50\u03bcs", 50000000 },
		{ "50US", 50000000 },
		{ " 1.5 ms\r\n", 1500000000 },
		{ "1.5\u00a0ms", 1500000000 },
		{ ".5s", 500000000000 },
		{ "2min", 120000000000000 },
		{ "0.3ns", 300 },
		{ "1_000ns", 1000000 },
		{ "6.000000003s", 6000000003000 },
	};
	for (size_t i = 0; i < TW_COUNT(cases); i++) {
		struct tw_duration duration;
		assert_ok(tw_parse_duration(cases[i].text, &duration, &err));
		assert_int_equal(duration.value, cases[i].picoseconds);
		assert_int_equal(duration.unit, TW_UNIT_NS);
	}
	struct tw_duration count;
	assert_ok(tw_parse_duration("1,500 insn", &count, &err));
	assert_int_equal(count.value, 1500 * TW_TIME_SCALE);
	assert_int_equal(count.unit, TW_UNIT_INSTRUCTIONS);
}

TEST(unclear_durations_are_refused_with_the_cause)
{
	const char *const cases[][2] = {
		{ "50", "no unit" },
		{ "", "not a duration" },
		{ "-1ms", "not a duration" },
		{ "1,5ms", "not a duration" },
		{ "1,500ms", "comma" },
		{ "5 ms later", "not a duration" },
		{ "1e3ns", "not a duration" },
		{ "9999999h", "too large" },
		{ "999999999999999999999999999999999999999999999ns", "too large" },
	};
	for (size_t i = 0; i < TW_COUNT(cases); i++) {
		struct tw_duration duration;
		struct tw_error err = { 0 };
		assert_false(tw_parse_duration(cases[i][0], &duration, &err));
		assert_int_equal(err.code, TW_USAGE);
		assert_non_null(strstr(err.cause, cases[i][1]));
	}
}

TEST(sizes_are_binary_however_spelled)
{
	const char *const cases[] = {
		"4M", "4MiB", "4mb", "4 MB", "4096k", "4194304", "0.00390625G"
	};
	uint64_t size;
	for (size_t i = 0; i < TW_COUNT(cases); i++) {
		assert_ok(tw_parse_size(cases[i], &size, &err));
		assert_int_equal(size, 4 << 20);
	}
	struct tw_error err;
	assert_false(tw_parse_size("4,096M", &size, &err));
	assert_false(tw_parse_count("1.5", &size, &err));
}

TEST(times_show_three_digits)
{
	assert_string_equal(tw_show_time(9994, TW_UNIT_NS).text, "9.99 ns");
	assert_string_equal(tw_show_time(999600, TW_UNIT_NS).text, "1.00 \u00b5s");
	assert_string_equal(tw_show_time(-52300000000, TW_UNIT_NS).text, "-52.3 ms");
	assert_string_equal(tw_show_time(21891000, TW_UNIT_INSTRUCTIONS).text, "21,891 insn");
	assert_string_equal(tw_show_size(1536).text, "1.50 KiB");
}

TEST(shown_times_round_as_printf_does)
{
	static const char *const units[] = { "ns", "\u00b5s", "ms", "s" };
	for (uint64_t seed = 1, i = 1; i < 300000; i++) {
		// Every short time, many of which are ties in decimal, and then some of any size.
		tw_time time = i < 200000 ? i : 1 + (tw_test_random(&seed) >> (2 + i % 60));
		double size = (double)time / 1000;
		size_t step = 0;
		for (; step < 3 && size >= 999.5; step++)
			size /= 1000;
		char theirs[40];
		snprintf(theirs, sizeof(theirs), "%.*f %s", (size < 99.95) + (size < 9.995),
			 i % 2 ? size : -size, units[step]);
		assert_string_equal(tw_show_time(i % 2 ? time : -time, TW_UNIT_NS).text, theirs);
	}
	assert_string_equal(tw_show_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(tw_show_count(1000007).text, "1,000,007");
}

TEST(decimals_agree_with_printf)
{
	for (uint64_t seed = 1, i = 0; i < 20000; i++) {
		tw_time time = (tw_time)(tw_test_random(&seed) >> (1 + i % 63));
		char ours[TW_DECIMAL_MAX + 1], theirs[40];
		*tw_put_time(ours, time) = '\0';
		int len = snprintf(theirs, sizeof(theirs), "%" PRId64 ".%03d", time / 1000,
				   (int)(time % 1000));
		while (theirs[len - 1] == '0')
			len--;
		theirs[len - (theirs[len - 1] == '.')] = '\0';
		assert_string_equal(ours, theirs);
	}
	char most[TW_DECIMAL_MAX] = "";
	tw_put_decimal(most, UINT64_MAX);
	assert_string_equal(most, "18446744073709551615");
}

TEST(a_sum_of_times_stops_at_the_largest)
{
	assert_int_equal(tw_time_sum(2, 3), 5);
	assert_int_equal(tw_time_sum(TW_TIME_MAX - 1, 2), TW_TIME_MAX);
}

TEST(rounding_stops_at_the_largest_time)
{
	assert_true(tw_time_round(2.4) == 2 && tw_time_round(2.5) == 3 &&
		    tw_time_round(-2.5) == -3);
	assert_true(tw_time_round(0x1p63) == TW_TIME_MAX && tw_time_round(-1e30) == -TW_TIME_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_are_read_as_people_type_them),
		cmocka_unit_test(unclear_durations_are_refused_with_the_cause),
		cmocka_unit_test(sizes_are_binary_however_spelled),
		cmocka_unit_test(times_show_three_digits),
		cmocka_unit_test(shown_times_round_as_printf_does),
		cmocka_unit_test(decimals_agree_with_printf),
		cmocka_unit_test(a_sum_of_times_stops_at_the_largest),
		cmocka_unit_test(rounding_stops_at_the_largest_time),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
