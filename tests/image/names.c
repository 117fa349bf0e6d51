/* names.c: which names FUNC covers, and names that are made to hurt. */
#include "base/buffer.h"
#include "image/image.h"
#include "image/symbols/demangle.h"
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
		cmocka_unit_test(operators_keep_their_signs),
		cmocka_unit_test(rust_names_match_by_type_or_trait),
		cmocka_unit_test(a_name_that_doubles_at_each_step_stays_mangled),
		cmocka_unit_test(any_text_covers_itself_and_is_safe_to_type),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
