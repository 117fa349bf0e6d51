// Timelines that follow the kernel's own code: one case for each rule.
#include "base/cleanup.h"
#include "tests/support/unit.h"
#include "tests/timeline/stage.h"

#include <string.h>

enum { LABEL = 32 }; // an offset in each function

// The functions a to c are user code, and all others are the kernel's.
static uint64_t entry_of(const char *name)
{
	return !name[1] && *name <= 'c' ? stage_entry(*name - 'a') : stage_kernel_entry(name);
}

// A script is events such as "120 call d". Each function branches from one site, and is returned to
// just after that. `at` is the entry of the function that is running.
static void add_event(struct stage *stage, const char *text, uint64_t *at)
{
	char *rest, verb[16] = "", name[32] = "";
	int64_t ns = strtoll(text, &rest, 10);
	uint64_t next = sscanf(rest, "%15s %31s", verb, name) == 2 ? entry_of(name) : *at;
	uint64_t site = stage_site(0, 0) - stage_entry(0), after = site + STAGE_CALL_BYTES;
	const uint8_t followed = TW_BRANCH_FOLLOWED, far = followed | TW_BRANCH_FAR_RETURN;
	const struct {
		const char *verb;
		uint8_t kind, flags;
		uint64_t to; // an offset
	} verbs[] = {
		{ "start", TW_BRANCH_RESUME, 0, 0 },
		{ "on", TW_BRANCH_RESUME, 0, after },
		{ "call", TW_BRANCH_CALL, 0, 0 },
		{ "stuff", TW_BRANCH_CALL, 0, LABEL },
		{ "jump", TW_BRANCH_JUMP, 0, 0 },
		{ "return", TW_BRANCH_RETURN, 0, after },
		{ "return-start", TW_BRANCH_RETURN, 0, 0 },
		{ "syscall", TW_BRANCH_SYSCALL, followed, 0 },
		{ "interrupt", TW_BRANCH_INTERRUPT, followed, 0 },
		{ "sysret", TW_BRANCH_SYSCALL, far, after },
		{ "iret", TW_BRANCH_SYSCALL, far, site },
		{ "iret-start", TW_BRANCH_SYSCALL, far, 0 },
		{ "iret-label", TW_BRANCH_SYSCALL, far, LABEL },
		{ "leave", TW_BRANCH_SYSCALL, TW_BRANCH_FAR_RETURN, 0 },
		{ "off", TW_BRANCH_INTERRUPT, 0, 0 },
		{ "overflow", TW_BRANCH_GAP, 0, 0 },
		{ "end", TW_BRANCH_END, 0, 0 },
	};
	size_t i = 0;
	while (strcmp(verb, verbs[i].verb) != 0)
		assert_true(++i < TW_COUNT(verbs));
	enum tw_branch_kind kind = verbs[i].kind;
	bool has_target = kind < TW_BRANCH_SYSCALL || kind == TW_BRANCH_RESUME;
	stage_add(stage, ns, kind, kind == TW_BRANCH_RESUME ? 0 : *at + site,
		  has_target ? next + verbs[i].to : 0);
	struct tw_branch *added = tw_vec_last(&stage->branches);
	added->flags |= verbs[i].flags;
	added->len *= kind != TW_BRANCH_INTERRUPT;
	if (verbs[i].flags & followed)
		stage_add(stage, ns, TW_BRANCH_RESUME, 0, next + verbs[i].to);
	*at = next;
}

// The timeline must be the same wherever a batch of branches ends.
static void expect_with_hold(const char *script, const struct tw_hold *hold, const char *timeline)
{
	for (size_t split = 0, count = 1; split < count; split++) {
		struct stage stage = { .split = split };
		uint64_t at = 0;
		tw_cleanup(tw_free) char *events = strdup(script);
		for (char *rest = events, *event; (event = strsep(&rest, ";"));)
			add_event(&stage, event, &at);
		assert_true(!hold || tw_vec_push(&stage.thread.holds, *hold));
		count = stage.branches.len;
		stage_expect(&stage, timeline);
	}
}

static void expect(const char *script, const char *timeline)
{
	expect_with_hold(script, NULL, timeline);
}

TEST(a_system_call_is_one_span_whatever_labels_its_entry_code_has)
{
	expect("100 start a; 110 syscall entry_SYSCALL_64; 120 call d; 130 return entry_SYSCALL_64;"
	       "135 jump new_label; 140 jump error_return; 150 sysret a; 160 end",
	       "100..160 a cut-end\n"
	       "110..150   [kernel]\n"
	       "120..130     d\n");
}

TEST(interrupts_nest)
{
	expect("100 start a; 110 syscall entry_SYSCALL_64; 120 call d; 130 interrupt new_label;"
	       "140 call e; 150 interrupt asm_exc_page_fault; 160 iret e; 170 return new_label;"
	       "180 iret d; 190 return entry_SYSCALL_64; 200 sysret a; 210 end",
	       "100..210 a cut-end\n"
	       "110..200   [kernel]\n"
	       "120..190     d\n"
	       "130..180       [kernel]\n"
	       "140..170         e\n"
	       "150..160           [kernel]\n");
}

TEST(a_fixup_and_an_iret_to_itself_stay_in_their_function)
{
	expect("100 start d; 110 call e; 120 interrupt asm_exc_page_fault; 130 iret-label e;"
	       "140 sysret e; 150 return d; 160 end",
	       "100..160 d cut-end\n"
	       "110..150   e\n"
	       "120..130     [kernel]\n");
}

TEST(a_call_that_is_being_patched_is_made_by_the_handler_of_its_int3)
{
	expect("100 start d; 110 interrupt new_label; 120 iret-start e; 130 return d; 140 end",
	       "100..140 d cut-end\n"
	       "110..120   [kernel]\n"
	       "120..130   e\n");
}

TEST(return_thunks_and_static_calls_have_no_spans)
{
	expect("100 start d; 110 call __SCT__call; 115 jump e; 120 jump __x86_return_thunk;"
	       "130 return d; 140 jump __SCT__call; 150 jump f; 160 end",
	       "100..150 d\n"
	       "110..130   e\n"
	       "150..160 f tail cut-end\n");
}

TEST(calls_that_fill_the_return_stack_buffer_leave_no_frames)
{
	expect("100 start __schedule; 110 call d; 111 stuff; 112 stuff; 120 jump __switch_to;"
	       "130 return __schedule; 140 end",
	       "100..140 __schedule cut-end\n"
	       "110..120   d\n"
	       "120..130   __switch_to tail\n");
}

TEST(a_signal_handler_follows_the_return_from_the_kernel)
{
	expect("100 start a; 110 interrupt new_label; 120 iret-start b; 130 end",
	       "100..130 a cut-end\n"
	       "110..120   [kernel]\n"
	       "120..130   b signal cut-end\n");
}

TEST(a_trace_may_start_in_a_nested_interrupt)
{
	expect("100 on e; 110 return asm_exc_page_fault; 120 iret d; 130 return entry_SYSCALL_64;"
	       "140 sysret b; 150 return a; 160 end",
	       "100..160 a cut-start cut-end\n"
	       "100..150   b cut-start\n"
	       "100..140     [kernel] cut-start\n"
	       "100..130       d cut-start\n"
	       "100..120         [kernel] cut-start\n"
	       "100..110           e cut-start\n");
}

TEST(a_context_switch_replaces_the_frames_above_the_scheduler)
{
	expect("100 start d; 110 call __schedule; 120 call e; 130 call f; 140 off; 200 on f;"
	       "205 call e; 206 return f; 210 return g; 220 return h; 230 return __schedule;"
	       "240 return d; 250 end",
	       "100..250 d cut-end\n"
	       "110..240   __schedule\n"
	       "120..140     e cut-end\n"
	       "130..140       f cut-end\n"
	       "140..200     [off-cpu]\n"
	       "200..230     h cut-start\n"
	       "200..220       g cut-start\n"
	       "200..210         f cut-start\n"
	       "205..206           e\n");
}

TEST(an_interrupt_may_come_before_the_return_to_the_scheduler)
{
	expect("100 start __schedule; 110 call e; 120 off; 200 on f; 210 return g;"
	       "220 interrupt new_label; 230 iret g; 240 return __schedule; 250 end",
	       "100..250 __schedule cut-end\n"
	       "110..120   e cut-end\n"
	       "120..200   [off-cpu]\n"
	       "200..240   g cut-start\n"
	       "200..210     f cut-start\n"
	       "220..230     [kernel]\n");
}

TEST(a_frame_whose_callers_are_not_found_is_uncertain)
{
	expect("100 start __schedule; 120 off; 200 on f; 210 return g; 220 end",
	       "100..220 __schedule cut-end\n"
	       "120..200   [off-cpu]\n"
	       "200..220   g cut-start cut-end uncertain\n"
	       "200..210     f cut-start\n");
}

TEST(its_callers_are_looked_for_again_when_it_returns)
{
	expect("100 start __schedule; 120 off; 200 on f; 205 sysret f; 230 return g;"
	       "240 return __schedule; 250 end",
	       "100..250 __schedule cut-end\n"
	       "120..200   [off-cpu]\n"
	       "200..230   f cut-start uncertain\n"
	       "230..240   g cut-start\n");
}

TEST(a_pause_of_the_trace_outside_the_scheduler_is_time_in_the_kernel)
{
	expect("100 start d; 110 call e; 120 off; 130 on f; 140 return d; 150 end",
	       "100..150 d cut-end\n"
	       "110..120   e cut-end\n"
	       "120..130   [kernel]\n"
	       "130..140   f cut-start\n");
}

TEST(a_new_thread_keeps_none_of_the_frames_of_the_one_before)
{
	expect("100 on __schedule; 110 call __switch_to; 120 return-start ret_from_fork; 130 call d;"
	       "140 return ret_from_fork; 150 jump error_return; 160 sysret a; 170 end",
	       "100..120 __schedule cut-start cut-end\n"
	       "110..120   __switch_to cut-end\n"
	       "120..170 a cut-start cut-end\n"
	       "120..160   [kernel] cut-start\n"
	       "130..140     d\n");
}

TEST(the_thread_before_a_new_one_keeps_its_frames)
{
	expect("100 start d; 110 call __schedule; 120 call __switch_to;"
	       "130 return-start ret_from_fork; 140 off; 200 on __schedule; 210 return d; 220 end",
	       "100..220 d cut-end\n"
	       "110..210   __schedule\n"
	       "120..130     __switch_to\n"
	       "140..200     [off-cpu]\n");
}

TEST(user_frames_span_an_overflow_in_the_kernel)
{
	expect("100 start a; 105 call b; 110 syscall entry_SYSCALL_64; 120 call d; 130 overflow;"
	       "200 on e; 205 return d; 210 return entry_SYSCALL_64; 220 sysret b; 230 return a; 240 end",
	       "100..240 a cut-end uncertain has-gap\n"
	       "105..230   b uncertain has-gap\n"
	       "110..220     [kernel] uncertain has-gap\n"
	       "120..210       d uncertain has-gap\n"
	       "130..200         [gap: overflow]\n"
	       "200..205         e cut-start\n");
}

TEST(an_overflow_may_hide_an_entry_or_an_exit)
{
	expect("100 start a; 110 overflow; 120 on d; 130 return entry_SYSCALL_64; 140 sysret a;"
	       "150 syscall entry_SYSCALL_64; 160 overflow; 170 on b; 180 return a; 190 end",
	       "100..190 a cut-end uncertain has-gap\n"
	       "110..120   [gap: overflow]\n"
	       "120..140   [kernel] cut-start\n"
	       "120..130     d cut-start\n"
	       "150..160   [kernel] cut-end\n"
	       "160..170   [gap: overflow]\n"
	       "170..180   b cut-start\n");
}

TEST(a_trace_of_the_kernel_alone_has_a_span_for_each_entry)
{
	expect("100 on d; 110 return entry_SYSCALL_64; 120 leave; 200 start entry_SYSCALL_64;"
	       "210 call e; 220 return entry_SYSCALL_64; 230 leave",
	       "100..120 [kernel] cut-start\n"
	       "100..110   d cut-start\n"
	       "200..230 [kernel]\n"
	       "210..220   e\n");
}

TEST(a_hold_at_a_breakpoint_hides_the_kernel)
{
	expect_with_hold("100 start a; 110 interrupt asm_exc_debug; 120 call __schedule; 130 off;"
			 "200 on __schedule; 210 return asm_exc_debug; 220 iret a; 230 end",
			 &(struct tw_hold){ .start = 140, .end = 190 },
			 "100..230 a cut-end\n"
			 "110..220   [held by tickwise]\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_system_call_is_one_span_whatever_labels_its_entry_code_has),
		cmocka_unit_test(interrupts_nest),
		cmocka_unit_test(a_fixup_and_an_iret_to_itself_stay_in_their_function),
		cmocka_unit_test(a_call_that_is_being_patched_is_made_by_the_handler_of_its_int3),
		cmocka_unit_test(return_thunks_and_static_calls_have_no_spans),
		cmocka_unit_test(calls_that_fill_the_return_stack_buffer_leave_no_frames),
		cmocka_unit_test(a_signal_handler_follows_the_return_from_the_kernel),
		cmocka_unit_test(a_trace_may_start_in_a_nested_interrupt),
		cmocka_unit_test(a_context_switch_replaces_the_frames_above_the_scheduler),
		cmocka_unit_test(an_interrupt_may_come_before_the_return_to_the_scheduler),
		cmocka_unit_test(a_frame_whose_callers_are_not_found_is_uncertain),
		cmocka_unit_test(its_callers_are_looked_for_again_when_it_returns),
		cmocka_unit_test(a_pause_of_the_trace_outside_the_scheduler_is_time_in_the_kernel),
		cmocka_unit_test(a_new_thread_keeps_none_of_the_frames_of_the_one_before),
		cmocka_unit_test(the_thread_before_a_new_one_keeps_its_frames),
		cmocka_unit_test(user_frames_span_an_overflow_in_the_kernel),
		cmocka_unit_test(an_overflow_may_hide_an_entry_or_an_exit),
		cmocka_unit_test(a_trace_of_the_kernel_alone_has_a_span_for_each_entry),
		cmocka_unit_test(a_hold_at_a_breakpoint_hides_the_kernel),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
