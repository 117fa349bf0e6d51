// clock.c: removing the probes' cost, against a simulated TSC whose true times are known.
#include "decoder/probe/clock.h"

#include "collector/sources/probe/runtime/shared.h"
#include "tests/support/unit.h"

enum { NS = TW_TIME_SCALE, STEP = 10 * NS, CALLS = 100000 };
enum {
	ENTRY = 1 << TW_EVENT_FUNCTION_SHIFT | TW_EVENT_ENTRY,
	RETURN = 1 << TW_EVENT_FUNCTION_SHIFT | TW_EVENT_RETURN,
};

static const struct tw_probe_costs costs = {
	.between = { { 31 * NS, 27 * NS }, { 33 * NS, 24 * NS } },
	.uncertainty = { 5 * NS, 5 * NS },
	.resolution = STEP,
};

struct simulation {
	struct tw_probe_clock clock;
	tw_time now;
	uint32_t site;
};

// The program runs for `own`, and a probe reads a TSC that advances in steps. Gives the time shown.
static tw_time event_after(struct simulation *simulation, tw_time own, uint32_t site)
{
	simulation->now += own + costs.between[simulation->site & 1][site & 1];
	simulation->site = site;
	tw_probe_clock_advance(&simulation->clock, simulation->now / STEP * STEP, site);
	return simulation->clock.time;
}

TEST(short_calls_and_their_caller_are_unbiased)
{
	struct simulation simulation = { .clock.costs = &costs };
	tw_time start = event_after(&simulation, 0, ENTRY), inside = 0;
	for (int i = 0; i < CALLS; i++) {
		tw_time entry = event_after(&simulation, 1137, ENTRY);
		inside += event_after(&simulation, 11 * NS, RETURN) - entry;
	}
	tw_time whole = event_after(&simulation, 0, RETURN) - start;
	assert_in_range(inside / CALLS, 10900, 11100);
	assert_in_range(whole / CALLS, 12137 - 1000, 12137 + 1000);
	assert_true(llabs(whole - 12137LL * CALLS) <= simulation.clock.uncertainty);
}

TEST(a_pause_is_left_out)
{
	struct tw_tsc_scale nanoseconds = { .conv.mult = 1 };
	struct tw_probe_clock clock = { .costs = &costs };
	tw_probe_clock_advance(&clock, 0, ENTRY);
	struct tw_probe_event pause = { 1700, TW_EVENT_PAUSE, 1600 / TW_PAUSE_TICKS };
	tw_probe_clock_skip(&clock, &nanoseconds, &pause);
	assert_int_equal(tw_probe_clock_since(&clock, 50LL * NS), 50 * NS);
	assert_int_equal(tw_probe_clock_since(&clock, 900LL * NS), 100 * NS);
	tw_probe_clock_advance(&clock, 1727LL * NS, RETURN);
	assert_int_equal(clock.time, 100 * NS);
}

// The core has slowed to half its speed since the recording began.
TEST(costs_follow_the_samples)
{
	static struct tw_probe_event events[4000];
	for (size_t i = 1; i < TW_COUNT(events); i++) {
		bool closed = (i - 1) & 2, closes = i & 2;
		uint64_t interrupt = i == 2002 ? 50000 : 0;
		events[i].site = closes ? TW_EVENT_RETURN : TW_EVENT_ENTRY;
		events[i].tsc =
			events[i - 1].tsc + 2 * costs.between[closed][closes] / NS + interrupt;
	}
	struct tw_event_batch batch = { .data = (const uint8_t *)events,
					.count = TW_COUNT(events) };
	struct tw_cost_samples samples = { 0 };
	tw_cost_samples_add(&samples, &costs, &(struct tw_tsc_scale){ .conv.mult = 1 },
			    (struct tw_events){ &batch, &batch + 1, 0 });
	struct tw_probe_costs fitted = tw_cost_samples_fit(&samples, &costs);
	assert_in_range(fitted.between[0][1], 53500, 54000);
	assert_in_range(fitted.between[1][0], 65500, 66000);
}

TEST(each_duration_falls_in_its_bucket)
{
	for (uint64_t ticks = 0; ticks <= TW_LONGEST_CALL; ticks += ticks / 300 + 1) {
		uint32_t bucket = tw_bucket_of(ticks);
		uint64_t low = tw_bucket_start(bucket), high = tw_bucket_start(bucket + 1);
		assert_in_range(ticks, low, high - 1);
		assert_true(high - low <= TW_MAX(low / 64, 1));
	}
	assert_int_equal(tw_bucket_of(TW_LONGEST_CALL), TW_BUCKETS - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(short_calls_and_their_caller_are_unbiased),
		cmocka_unit_test(a_pause_is_left_out),
		cmocka_unit_test(costs_follow_the_samples),
		cmocka_unit_test(each_duration_falls_in_its_bucket),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
