/* names.c: which names FUNC covers, and names that are made to hurt. */
#include "base/buffer.h"
#include "base/vec.h"
#include "image/image.h"
#include "image/symbols/demangle.h"
#include "image/symbols/short_names.h"
#include "tests/support/unit.h"

#include <string.h>

// Both lists are separated by '|'.
static void expect(const char *name, const char *covering, const char *others)
{
	const char *lists[] = { others, covering };
	for (int wanted = 0; wanted < 2; wanted++) {
		char *list = strdup(lists[wanted]);
		for (char *rest = list, *func; (func = strsep(&rest, "|"));)
			if (tw_name_matches(name, func) != wanted)
				fail_msg("\"%s\" should %scover %s", func, wanted ? "" : "not ",
					 name);
		free(list);
	}
}

TEST(c_names_cover_their_clones_and_versions)
{
	expect("parse", "parse|::parse", "|pars|parser|a::parse|parse.cold");
	expect("parse.constprop.0.isra.0", "parse|parse.constprop.0", "parse.isra.0|isra");
	expect("memcpy@@GLIBC_2.14", "memcpy", "GLIBC_2.14");
	expect("main.handle", "main.handle", "main|handle");
	expect("read request", "read request", "read|request");
}

TEST(a_glob_sees_scopes_but_no_parameters_or_suffixes)
{
	expect("getCommand.part.0", "*Command|get*|[gs]etCommand|?etCommand",
	       "*part*|Get*|*Comman");
	expect("_ZN4shop4Till4sellEPc", "s*l|Till::*|shop::*|::shop::*",
	       "*char*|::Till::*|sell(*)");
	expect("_ZN1ApLEi", "A::*", "operator*|A::operator[]");
	assert_true(tw_name_matches("set", "get | s?t"));
	assert_false(tw_name_matches("put", "get | s?t"));
	assert_true(tw_name_matches("_ZN1AorEi", "A::operator| | get"));
}

TEST(cpp_names_match_from_the_right)
{
	expect("_ZNK2ns3Box3getEi",
	       "_ZNK2ns3Box3getEi|get|Box::get|ns::Box::get|::ns::Box::get|get(int)|"
	       "ns::Box::get(int) const",
	       "ns|Box|ns::get|::get|get(long)|et|int|const");
	expect("_Z4areaIdET_S0_",
	       "area|area<double>|area<double>(double)|double area<double>(double)",
	       "area<int>|double");
	expect("_ZNSt6vectorIiSaIiEE9push_backERKi",
	       "push_back|std::vector::push_back|vector<int,std::allocator<int>>::push_back",
	       "vector|allocator");
	expect("_ZN2ns12_GLOBAL__N_14hideEv", "hide|ns::hide|(anonymous namespace)::hide",
	       "::hide");
	expect("_Z4nameB5cxx11v", "name|name()", "cxx11");
	expect("_Z4worki.isra.0", "work|_Z4worki|work(int) [clone .isra.0]",
	       "work(int) [clone .cold]");
	expect("_ZN3BoxD2Ev", "~Box|Box::~Box", "Box|Box::Box");
	expect("_ZZ4mainENKUlvE_clEv", "operator()|main::{lambda()#1}::operator()", "main");
}

// Each pair is a full name and its short one, and all are in one set.
static void expect_short(const char *const (*pairs)[2], size_t count, size_t width)
{
	struct tw_short_names *names = tw_short_names_create(NULL, NULL);
	for (size_t i = 0; i < count; i++)
		tw_short_names_add(names, pairs[i][0]);
	for (size_t i = 0; i < count; i++) {
		assert_string_equal(tw_short_name_within(names, pairs[i][0], width), pairs[i][1]);
		assert_true(tw_name_matches(pairs[i][0], pairs[i][1]));
	}
	tw_short_names_destroy(&names);
}

TEST(a_short_name_keeps_what_tells_it_from_its_namesakes)
{
	static const char *const pairs[][2] = {
		{ "std::pair<int, int> ns::(anonymous namespace)::only<int>(int)", "ns::only" },
		{ "f(int)", "f(int)" },
		{ "f(int, char)", "f(int, char)" },
		{ "Box::get()", "Box::get()" },
		{ "Box::get() const", "Box::get() const" },
		{ "g(int) [clone .isra.0]", "g [clone .isra.0]" },
		{ "g(int)", "g" },
		{ "put(a_type_with_a_long_name, a::Key, a_type_with_a_long_name)",
		  "put(…, a::Key, …)" },
		{ "put(a_type_with_a_long_name, b::Key, a_type_with_a_long_name)",
		  "put(…, b::Key, …)" },
		{ "bool operator< <ns::Key>(ns::Key)", "operator< <Key>" },
		{ "bool operator< <int>(int)", "operator< <int>" },
		{ "virtual thunk to Box::~Box()", "virtual thunk to Box::~Box" },
		{ "<alloc::vec::Vec<T> as core::ops::Drop>::drop", "<Vec<T> as Drop>::drop" },
		{ "</b><img src=x>", "</b><img src=x>" },
		{ "open(never closed", "open(never closed" },
		{ "main.(*Server).Handle", "main.(*Server).Handle" },
		{ "read request (slow path)", "read request (slow path)" },
	};
	expect_short(pairs, TW_COUNT(pairs), SIZE_MAX);
}

TEST(outer_scopes_are_cut_first)
{
	static const char *const pairs[][2] = {
		{ "company::product::storage::Table::find(int)", "storage::Table::find" },
	};
	expect_short(pairs, TW_COUNT(pairs), 24);
}

TEST(a_tag_selects_one_name)
{
	static const char *const full[] = { "first_product::storage_layer::Table::find",
					    "other_product::storage_layer::Table::find",
					    "a_c_function_with_ä_very_long_name_indeed" };
	struct tw_short_names *names = tw_short_names_create(NULL, NULL);
	for (size_t i = 0; i < TW_COUNT(full); i++)
		tw_short_names_add(names, full[i]);
	for (size_t i = 0; i < TW_COUNT(full); i++)
		for (size_t j = 0; j < TW_COUNT(full); j++)
			assert_int_equal(
				tw_name_matches(full[j], tw_short_name_within(names, full[i], 24)),
				i == j);
	tw_short_names_destroy(&names);
}

TEST(operators_keep_their_signs)
{
	expect("_ZN3BoxlsEi", "operator<<|Box::operator<<(int)", "operator<|operator");
	expect("_ZltIiEbRK3BoxT_", "operator<|operator< <int>", "operator<<");
	expect("_ZN3BoxptEv", "Box::operator->", "operator-");
	expect("_ZN3BoxixEm", "operator[]", "operator()");
	expect("_Znwm", "operator new|operator new(unsigned long)", "new|operator new[]");
	expect("_ZNK3BoxcvbEv", "operator bool", "bool");
}

TEST(rust_names_match_by_type_or_trait)
{
	expect("_ZN3app5parse17h0123456789abcdefE.llvm.42", "parse|app::parse",
	       "app|h0123456789abcdef");
	expect("_RINvCs1234_3app5twicemEB2_", "twice|app::twice|twice::<u32>|twice<u32>",
	       "twice<u8>");
	expect("<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop",
	       "drop|Vec::drop|Drop::drop|alloc::vec::Vec::drop", "Vec|Box::drop|ops::drop");
	expect("core::slice::<impl core::fmt::Debug for app::Key>::fmt", "fmt|Key::fmt|Debug::fmt",
	       "Debug");
	expect("app::main::{{closure}}", "main::{{closure}}", "main|app::main");
	expect("<fn(u8) -> u8 as app::Call>::call", "Call::call", "u8");
}

TEST(a_name_that_doubles_at_each_step_stays_mangled)
{
	struct tw_buffer name = { 0 };
	tw_buffer_format(&name, "_Z1f1AIiE");
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++) {
		tw_buffer_format(&name, "S_IS%c_S%c_E", *digit, *digit);
		char *demangled = tw_demangle((char *)name.data, name.len);
		if (*digit == '1')
			assert_string_equal(demangled,
					    "f(A<int>, A<A<int>, A<int> >, "
					    "A<A<A<int>, A<int> >, A<A<int>, A<int> > >)");
		if (*digit >= 'G')
			assert_null(demangled);
		free(demangled);
	}
	tw_buffer_free(&name);
}

TEST(any_text_covers_itself_and_is_safe_to_type)
{
	static const char *const pieces[] = { "::", "<",        ">", "(",        ")",    "[",
					      "]",  " ",        "a", "operator", " as ", "{",
					      "-",  " [clone ", ":", "&" };
	uint64_t seed = 1;
	for (int round = 0; round < 20000; round++) {
		struct tw_buffer texts[2] = { 0 };
		for (int i = 0; i < 2; i++) {
			tw_buffer_format(&texts[i], "%s", i ? "" : "a");
			for (uint64_t n = tw_test_random(&seed) % 24; n > 0; n--)
				tw_buffer_format(&texts[i], "%s",
						 pieces[tw_test_random(&seed) % 16]);
		}
		assert_true(tw_name_matches((char *)texts[0].data, (char *)texts[0].data));
		tw_name_matches((char *)texts[1].data, (char *)texts[0].data);
		tw_name_matches((char *)texts[0].data, (char *)texts[1].data);
		struct tw_short_names *names = tw_short_names_create(NULL, NULL);
		for (int i = 0; i < 2; i++)
			tw_short_names_add(names, (char *)texts[i].data);
		const char *first = tw_short_name_within(names, (char *)texts[0].data, 0);
		const char *second = tw_short_name_within(names, (char *)texts[1].data, 0);
		assert_int_equal(!strcmp(first, second),
				 !strcmp((char *)texts[0].data, (char *)texts[1].data));
		tw_short_names_destroy(&names);
		tw_buffer_free(&texts[0]);
		tw_buffer_free(&texts[1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(c_names_cover_their_clones_and_versions),
		cmocka_unit_test(a_glob_sees_scopes_but_no_parameters_or_suffixes),
		cmocka_unit_test(cpp_names_match_from_the_right),
		cmocka_unit_test(a_short_name_keeps_what_tells_it_from_its_namesakes),
		cmocka_unit_test(outer_scopes_are_cut_first),
		cmocka_unit_test(a_tag_selects_one_name),
		cmocka_unit_test(operators_keep_their_signs),
		cmocka_unit_test(rust_names_match_by_type_or_trait),
		cmocka_unit_test(a_name_that_doubles_at_each_step_stays_mangled),
		cmocka_unit_test(any_text_covers_itself_and_is_safe_to_type),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
