// Which calls are folded. A letter is a call, a capital is pinned, and braces hold its callees.
#include "analysis/profile/loops.h"
#include "tests/support/unit.h"

#include <ctype.h>
#include <string.h>

// `folded` has the same letters without the braces, and brackets around each run.
static void expect(const char *calls, const char *folded)
{
	struct tw_loop_item items[128] = { 0 };
	char found[256], *end = found;
	uint32_t count = 0, depth = 2;
	for (; *calls; calls++) {
		depth += (*calls == '{') - (*calls == '}');
		if (isalpha(*calls))
			items[count++] = (struct tw_loop_item){ { .function = tolower(*calls),
								  .depth = depth },
								.pinned = isupper(*calls) };
	}
	tw_loops_find(items, count);
	for (uint32_t at = 0; at < count; at = items[at].run_end) {
		bool run = items[at].run_end > at + 1;
		end = stpcpy(end, run ? "[" : "");
		for (uint32_t i = at; i < items[at].run_end; i++)
			*end++ = (char)items[i].span.function;
		end = stpcpy(end, run ? "]" : "");
	}
	assert_string_equal(found, folded);
}

TEST(repeated_calls_fold_with_their_callees)
{
	expect("m{a{x}a{y}b}", "m[axay]b");
	expect("m{aaaabbbb}", "m[aaaa][bbbb]");
}

TEST(interleaved_calls_fold_together)
{
	expect("m{iababababz}", "mi[abababab]z");
	expect("m{ababaabrabababz}", "m[ababaabrababab]z");
}

TEST(straight_line_code_keeps_its_order)
{
	expect("m{axbxcxx}", "maxbxc[xx]");
	expect("m{a{x}b{x}}", "maxbx");
}

TEST(a_pinned_call_splits_its_run)
{
	expect("m{aaA{xx}aa}", "m[aa]a[xx][aa]");
}

TEST(a_window_may_begin_deep_inside_calls)
{
	expect("aa}aa}a", "[aa][aa]a");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(repeated_calls_fold_with_their_callees),
		cmocka_unit_test(interleaved_calls_fold_together),
		cmocka_unit_test(straight_line_code_keeps_its_order),
		cmocka_unit_test(a_pinned_call_splits_its_run),
		cmocka_unit_test(a_window_may_begin_deep_inside_calls),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
