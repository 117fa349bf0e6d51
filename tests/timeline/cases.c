// Timelines from branches that only hardware makes: loss, transactions and time in the kernel.
#include "base/cleanup.h"
#include "base/limits.h"
#include "tests/support/unit.h"
#include "tests/timeline/stage.h"

#include <string.h>

// A script is events such as "120 call b". Each function makes its calls from one site, except with
// "invoke". `at` is the function that is running.
static void add_event(struct stage *stage, const char *text, unsigned *at)
{
	char *rest, verb[16] = "", name = 0;
	int64_t ns = strtoll(text, &rest, 10);
	assert_true(sscanf(rest, "%15s %c", verb, &name) >= 1);
	unsigned next = name ? (unsigned)(name - 'a') : *at;
	uint64_t here = stage_site(*at, 0), after = stage_site(next, 0) + STAGE_CALL_BYTES;
	const struct {
		const char *verb;
		enum tw_branch_kind kind;
		uint64_t from, to;
	} verbs[] = {
		{ "start", TW_BRANCH_RESUME, 0, stage_entry(next) },
		{ "resume", TW_BRANCH_RESUME, 0, after },
		{ "call", TW_BRANCH_CALL, here, stage_entry(next) },
		{ "invoke", TW_BRANCH_CALL, stage_site(*at, 1), stage_entry(next) },
		{ "return", TW_BRANCH_RETURN, here, after },
		{ "syscall", TW_BRANCH_SYSCALL, here, 0 },
		{ "trap", TW_BRANCH_INTERRUPT, stage_entry(*at), 0 },
		{ "interrupt", TW_BRANCH_INTERRUPT, here, 0 },
		{ "overflow", TW_BRANCH_GAP, here, 0 },
		{ "xbegin", TW_BRANCH_TX_BEGIN, here, 0 },
		{ "xabort", TW_BRANCH_TX_ABORT, here, 0 },
		{ "end", TW_BRANCH_END, here, 0 },
	};
	*at = next;
	for (size_t i = 0; i < TW_COUNT(verbs); i++) {
		if (!strcmp(verb, verbs[i].verb)) {
			stage_add(stage, ns, verbs[i].kind, verbs[i].from, verbs[i].to);
			return;
		}
	}
	fail_msg("no such event: %s", text);
}

static void expect_on(struct stage *stage, const char *script, const char *timeline)
{
	unsigned at = 0;
	for (const char *event = script; event;
	     event = strchr(event, ';') ? strchr(event, ';') + 1 : NULL) {
		tw_cleanup(tw_free) char *text = strndup(event, strcspn(event, ";"));
		add_event(stage, text, &at);
	}
	stage_expect(stage, timeline);
}

static void expect(const char *script, const char *timeline)
{
	expect_on(&(struct stage){ 0 }, script, timeline);
}

TEST(callers_from_before_the_trace_come_first)
{
	expect("100 resume c; 110 call d; 120 return c; 130 return b; 140 return a; 150 call e;"
	       "160 return a; 170 end",
	       "100..170 a cut-start cut-end\n"
	       "100..140   b cut-start\n"
	       "100..130     c cut-start\n"
	       "110..120       d\n"
	       "150..160   e\n");
}

TEST(recursive_calls_span_an_overflow)
{
	expect("100 start a; 110 call b; 120 call b; 130 overflow; 200 resume b; 210 return b;"
	       "220 return a; 230 end",
	       "100..230 a cut-end uncertain has-gap\n"
	       "110..220   b uncertain has-gap\n"
	       "120..210     b uncertain has-gap\n"
	       "130..200       [gap: overflow]\n");
}

TEST(calls_end_and_begin_in_a_gap_inside_the_one_that_spans_it)
{
	expect("100 start a; 110 call b; 120 invoke c; 125 call d; 130 overflow; 200 resume f;"
	       "210 return e; 220 return b; 230 return a; 240 end",
	       "100..240 a cut-end uncertain has-gap\n"
	       "110..230   b uncertain has-gap\n"
	       "120..130     c cut-end\n"
	       "125..130       d cut-end\n"
	       "130..200     [gap: overflow]\n"
	       "200..220     e cut-start\n"
	       "200..210       f cut-start\n");
}

TEST(a_return_confirms_a_call_over_several_gaps)
{
	expect("100 start a; 110 call b; 120 overflow; 130 resume c; 140 overflow; 150 resume d;"
	       "160 overflow; 170 resume d; 180 return b; 190 return a; 200 end",
	       "100..200 a cut-end uncertain has-gap\n"
	       "110..190   b uncertain has-gap\n"
	       "120..130     [gap: overflow]\n"
	       "130..140     c cut-start cut-end\n"
	       "140..150     [gap: overflow]\n"
	       "150..180     d cut-start uncertain has-gap\n"
	       "160..170       [gap: overflow]\n");
}

TEST(a_call_goes_on_through_a_tail_call_in_a_gap)
{
	expect("100 start a; 110 call b; 120 overflow; 130 resume c; 140 return a; 150 end",
	       "100..150 a cut-end uncertain has-gap\n"
	       "110..130   b uncertain has-gap\n"
	       "120..130     [gap: overflow]\n"
	       "130..140   c tail uncertain\n");
}

TEST(nothing_spans_a_gap_that_no_return_leads_back_over)
{
	expect("100 start a; 110 call b; 120 overflow; 130 resume c; 140 return d; 150 overflow",
	       "100..120 a cut-end\n"
	       "110..120   b cut-end\n"
	       "120..130 [gap: overflow]\n"
	       "130..150 d cut-start cut-end\n"
	       "130..140   c cut-start\n"
	       "150..150 [gap: overflow] cut-end\n");
}

TEST(an_aborted_transaction_leaves_the_stack_as_at_its_start)
{
	expect("100 start a; 110 xbegin; 120 call b; 130 call c; 140 xabort; 140 interrupt;"
	       "150 resume a; 160 call d; 170 return a; 180 end",
	       "100..180 a cut-end\n"
	       "120..140   b unwound\n"
	       "130..140     c unwound\n"
	       "160..170   d\n");
}

TEST(an_abort_brings_back_the_lock_function_that_began_the_transaction)
{
	expect("100 start a; 110 call b; 120 xbegin; 130 return a; 140 call c; 150 xabort;"
	       "150 interrupt; 150 resume b; 170 return a; 180 end",
	       "100..180 a cut-end\n"
	       "110..130   b\n"
	       "140..150   c unwound\n"
	       "150..170   b cut-start\n");
}

TEST(a_system_call_splits_into_kernel_and_off_cpu)
{
	struct stage stage = { 0 };
	assert_true(tw_vec_push(&stage.thread.switches, (struct tw_switch){ .time = 90 }) &&
		    tw_vec_push(&stage.thread.switches,
				(struct tw_switch){ .time = 300, .out = true }) &&
		    tw_vec_push(&stage.thread.switches, (struct tw_switch){ .time = 700 }));
	expect_on(&stage, "100 start a; 110 syscall; 120 resume; 200 syscall; 800 resume; 900 end",
		  "100..900 a cut-end\n"
		  "110..120   [kernel]\n"
		  "200..300   [kernel]\n"
		  "300..700   [off-cpu]\n"
		  "700..800   [kernel]\n");
}

TEST(the_hold_at_a_trigger_is_no_part_of_its_call)
{
	struct stage stage = { 0 };
	assert_true(tw_vec_push(&stage.thread.holds, (struct tw_hold){ .start = 200, .end = 400 }));
	expect_on(&stage, "100 start a; 110 call b; 111 trap; 500 start b; 550 return a; 560 end",
		  "100..560 a cut-end\n"
		  "111..500   [held by tickwise]\n"
		  "500..550   b\n");
}

TEST(from_and_until_trim_spans)
{
	expect_on(&(struct stage){ .from = 125000, .until = 155000 },
		  "100 start a; 105 call d; 108 return a; 110 call b; 130 return a; 140 call c;"
		  "145 return a; 150 call b; 160 return a; 170 call c; 180 end",
		  "125..155 a cut-start cut-end\n"
		  "125..130   b cut-start\n"
		  "140..145   c\n"
		  "150..155   b cut-end\n");
}

TEST(calls_of_seconds_keep_every_nanosecond)
{
	expect("1 start a; 2 call b; 6000000003 return a; 9000000007 end",
	       "1..9000000007 a cut-end\n"
	       "2..6000000003   b\n");
}

static void descend(struct stage *stage, int64_t depth)
{
	stage_add(stage, 0, TW_BRANCH_RESUME, 0, stage_entry(0));
	for (int64_t i = 1; i < depth; i++)
		stage_add(stage, i, TW_BRANCH_CALL, stage_site(0, 0), stage_entry(0));
}

TEST(depth_is_exact_at_a_hundred_thousand)
{
	enum { DEPTH = 100000 };
	tw_cleanup(stage_free) struct stage stage = { 0 };
	descend(&stage, DEPTH);
	for (int i = 1; i < DEPTH; i++)
		stage_add(&stage, DEPTH + i, TW_BRANCH_RETURN, stage_site(0, 1),
			  stage_site(0, 0) + STAGE_CALL_BYTES);
	assert_ok(stage_play(&stage, TW_BY_ENTRY, true, &err));
	assert_int_equal(stage.spans.len, DEPTH);
	for (int64_t i = 1; i < DEPTH; i++) {
		assert_int_equal(stage.spans.items[i].depth, i);
		assert_int_equal(stage.spans.items[i].end, (2 * DEPTH - i) * TW_TIME_SCALE);
	}
}

TEST(depth_past_the_limit_is_refused)
{
	tw_cleanup(stage_free) struct stage stage = { 0 };
	struct tw_error err = { 0 };
	descend(&stage, TW_MAX_DEPTH + 1);
	assert_false(stage_play(&stage, TW_ANY_ORDER, false, &err));
	assert_int_equal(err.code, TW_LIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(callers_from_before_the_trace_come_first),
		cmocka_unit_test(recursive_calls_span_an_overflow),
		cmocka_unit_test(calls_end_and_begin_in_a_gap_inside_the_one_that_spans_it),
		cmocka_unit_test(a_return_confirms_a_call_over_several_gaps),
		cmocka_unit_test(a_call_goes_on_through_a_tail_call_in_a_gap),
		cmocka_unit_test(nothing_spans_a_gap_that_no_return_leads_back_over),
		cmocka_unit_test(an_aborted_transaction_leaves_the_stack_as_at_its_start),
		cmocka_unit_test(an_abort_brings_back_the_lock_function_that_began_the_transaction),
		cmocka_unit_test(a_system_call_splits_into_kernel_and_off_cpu),
		cmocka_unit_test(the_hold_at_a_trigger_is_no_part_of_its_call),
		cmocka_unit_test(from_and_until_trim_spans),
		cmocka_unit_test(calls_of_seconds_keep_every_nanosecond),
		cmocka_unit_test(depth_is_exact_at_a_hundred_thousand),
		cmocka_unit_test(depth_past_the_limit_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
