// What holds for every timeline, on seeded random call trees with random loss.
#include "base/cleanup.h"
#include "tests/support/unit.h"
#include "tests/timeline/stage.h"

enum { SEEDS = 40, EVENTS = 12000, DEEPEST = 64 };

// A made-up thread. Its stack is the truth, whether or not the trace sees it.
struct program {
	uint64_t seed;
	int64_t ns;
	unsigned depth, functions[DEEPEST], sites[DEEPEST];
	bool lost;
	uint64_t calls[STAGE_FUNCTIONS]; // that the trace saw
	tw_time traced;                  // time between its first and last event, gaps included
};

static unsigned pick(struct program *program, unsigned count)
{
	return tw_test_random(&program->seed) % count;
}

static void emit(struct stage *stage, struct program *program, enum tw_branch_kind kind,
		 uint64_t from, uint64_t to)
{
	program->ns += pick(program, 4);
	if (!program->lost)
		stage_add(stage, program->ns, kind, from, to);
}

static void step(struct stage *stage, struct program *program, unsigned loss)
{
	unsigned *function = &program->functions[program->depth], filter = pick(program, 100);
	unsigned site = pick(program, STAGE_SITES), callee = pick(program, STAGE_FUNCTIONS);
	uint64_t here = stage_site(*function, site);
	if (program->lost && filter < 10) {
		program->lost = false;
		emit(stage, program, TW_BRANCH_RESUME, 0, here);
	} else if (loss && !pick(program, loss)) {
		emit(stage, program, TW_BRANCH_GAP, here, 0);
		program->lost = true;
	} else if (filter < 15) {
		emit(stage, program, TW_BRANCH_SYSCALL, here, 0);
		emit(stage, program, TW_BRANCH_RESUME, 0, here + STAGE_CALL_BYTES);
	} else if (filter < 20 && callee != *function) {
		emit(stage, program, TW_BRANCH_JUMP, here, stage_entry(*function = callee));
		program->calls[callee] += !program->lost;
	} else if (!program->depth || (filter < 60 && program->depth + 1 < DEEPEST)) {
		emit(stage, program, TW_BRANCH_CALL, here, stage_entry(callee));
		program->sites[program->depth] = site;
		program->functions[++program->depth] = callee;
		program->calls[callee] += !program->lost;
	} else {
		program->depth--;
		emit(stage, program, TW_BRANCH_RETURN, here,
		     stage_site(function[-1], program->sites[program->depth]) + STAGE_CALL_BYTES);
	}
}

static struct program generate(struct stage *stage, uint64_t seed)
{
	struct program program = { .seed = seed, .lost = true };
	for (int i = 0; i < EVENTS; i++)
		step(stage, &program, seed % 4 ? 30 * (unsigned)seed : 0);
	program.traced = tw_vec_last(&stage->branches)->time - stage->branches.items[0].time;
	return program;
}

static void check_nesting(const struct stage *stage)
{
	const struct tw_span *path[4 * DEEPEST] = { 0 };
	tw_time children[4 * DEEPEST] = { 0 }, gaps[4 * DEEPEST] = { 0 }, clock = 0;
	for (size_t i = 0, open = 0; i <= stage->spans.len; i++) {
		const struct tw_span *span = i < stage->spans.len ? &stage->spans.items[i] : NULL;
		for (; open > (span ? span->depth : 0); open--) {
			const struct tw_span *done = path[open - 1];
			assert_true(clock <= done->end);
			assert_int_equal(done->self, done->end - done->start - children[open - 1]);
			assert_int_equal(done->gap_time, gaps[open - 1]);
			clock = done->end;
		}
		if (!span)
			break;
		assert_int_equal(span->depth, open);
		assert_true(open < TW_COUNT(path));
		assert_true(span->start >= clock && span->end >= span->start && span->self >= 0);
		bool is_gap = tw_function_is_gap(span->function);
		if (open && (is_gap || span->flags & TW_SPAN_HAS_GAP))
			assert_true(path[open - 1]->flags & TW_SPAN_HAS_GAP);
		assert_true(!open || !tw_function_is_gap(path[open - 1]->function));
		clock = span->start;
		if (open)
			children[open - 1] += span->end - span->start;
		for (size_t outer = 0; is_gap && outer < open; outer++)
			gaps[outer] += span->end - span->start;
		children[open] = gaps[open] = 0;
		path[open++] = span;
	}
}

static unsigned function_of(const struct stage *stage, const struct tw_span *span)
{
	return span->function < TW_FUNCTION_FIRST
		       ? STAGE_FUNCTIONS
		       : (unsigned)(*tw_function_name(stage->functions, span->function) - 'a');
}

TEST(spans_nest_and_self_times_add_up)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		tw_cleanup(stage_free) struct stage stage = { 0 };
		struct program program = generate(&stage, seed);
		assert_ok(stage_play(&stage, TW_BY_ENTRY, false, &err));
		check_nesting(&stage);
		tw_time self = 0;
		uint64_t calls[STAGE_FUNCTIONS + 1] = { 0 };
		tw_vec_each(span, &stage.spans) {
			self += span->self;
			// A tail call inside a gap is deduced, not seen.
			bool deduced = span->flags & TW_SPAN_START_ESTIMATED;
			calls[function_of(&stage, span)] +=
				!(span->flags & TW_SPAN_CUT_START) && !deduced;
			assert_false(span->flags & TW_SPAN_UNWOUND);
			assert_true(span->flags & TW_SPAN_HAS_GAP || deduced ||
				    !(span->flags & TW_SPAN_UNCERTAIN));
		}
		assert_int_equal(self, program.traced);
		assert_memory_equal(calls, program.calls, sizeof(program.calls));
	}
}

TEST(sums_made_on_the_way_equal_those_of_the_spans)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		tw_cleanup(stage_free) struct stage stage = { 0 };
		tw_cleanup(tw_vec_free) tw_costs sums = { 0 }, wanted = { 0 };
		generate(&stage, seed);
		stage.from = seed % 2 * 3000000;
		stage.until = seed % 3 * 7000000;
		stage.sums = &sums;
		assert_ok(stage_play(&stage, TW_ANY_ORDER, false, &err));
		assert_int_equal(stage.spans.len, 0);
		assert_ok(stage_play(&stage, TW_BY_ENTRY, false, &err));
		assert_true(stage.spans.len > 0);
		tw_vec_each(span, &stage.spans)
			if (tw_vec_fill(&wanted, span->function + 1) && wanted.items)
				tw_cost_add(&wanted.items[span->function], span, span->unique);
		assert_true(tw_vec_fill(&wanted, sums.len));
		assert_int_equal(wanted.len, sums.len);
		assert_memory_equal(sums.items, wanted.items, sums.len * sizeof(*sums.items));
	}
}

TEST(totals_count_recursive_time_once_in_either_order)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		tw_cleanup(stage_free) struct stage stage = { 0 };
		generate(&stage, seed);
		stage.from = seed % 2 * 3000000;
		stage.until = seed % 3 * 7000000;
		assert_ok(stage_play(&stage, TW_BY_ENTRY, false, &err));
		check_nesting(&stage);
		tw_time covered[STAGE_FUNCTIONS + 1] = { 0 }, reach[STAGE_FUNCTIONS + 1] = { 0 };
		tw_vec_each(span, &stage.spans) {
			unsigned function = function_of(&stage, span);
			covered[function] +=
				TW_MAX(span->end - TW_MAX(span->start, reach[function]), 0);
			reach[function] = TW_MAX(reach[function], span->end);
		}
		size_t count = stage.spans.len;
		assert_ok(stage_play(&stage, TW_ANY_ORDER, false, &err));
		assert_int_equal(stage.spans.len, count);
		tw_time unique[STAGE_FUNCTIONS + 1] = { 0 };
		tw_vec_each(span, &stage.spans)
			unique[function_of(&stage, span)] += span->unique;
		assert_memory_equal(unique, covered, sizeof(covered));
	}
}

TEST(two_passes_give_what_one_does)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		tw_cleanup(stage_free) struct stage once = { 0 }, twice = { .replays = seed % 2 };
		generate(&once, seed);
		generate(&twice, seed);
		assert_ok(stage_play(&once, TW_BY_ENTRY, false, &err));
		assert_ok(stage_play(&twice, TW_BY_ENTRY, true, &err));
		assert_true(once.spans.len > TW_ORDER_WINDOW);
		assert_int_equal(once.spans.len, twice.spans.len);
		for (size_t i = 0; i < once.spans.len; i++)
			assert_memory_equal(&once.spans.items[i], &twice.spans.items[i],
					    offsetof(struct tw_span, flags) + sizeof(uint32_t));
	}
}

// No program runs like this, but a damaged trace may decode to it.
TEST(nonsense_still_nests)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		tw_cleanup(stage_free) struct stage stage = { 0 };
		struct program dice = { .seed = seed };
		for (int i = 0; i < 60; i++)
			emit(&stage, &dice, pick(&dice, TW_BRANCH_END + 1),
			     stage_site(pick(&dice, 3), pick(&dice, 2)),
			     pick(&dice, 2) ? stage_entry(pick(&dice, 3))
					    : stage_site(pick(&dice, 3), pick(&dice, 2)) +
						      STAGE_CALL_BYTES);
		assert_ok(stage_play(&stage, TW_BY_ENTRY, seed % 2, &err));
		tw_time reach[2 * DEEPEST + 1] = { TW_TIME_MAX };
		tw_vec_each(span, &stage.spans) {
			assert_in_range(span->depth, 0, 2 * DEEPEST - 1);
			assert_true(span->start <= span->end && span->end <= reach[span->depth]);
			reach[span->depth + 1] = span->end;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spans_nest_and_self_times_add_up),
		cmocka_unit_test(sums_made_on_the_way_equal_those_of_the_spans),
		cmocka_unit_test(totals_count_recursive_time_once_in_either_order),
		cmocka_unit_test(two_passes_give_what_one_does),
		cmocka_unit_test(nonsense_still_nests),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
