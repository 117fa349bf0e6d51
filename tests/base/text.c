#include "base/text.h"
#include "base/cleanup.h"
#include "base/suggest.h"
#include "base/vec.h"
#include "tests/support/unit.h"

#include <string.h>

TEST(only_what_could_act_on_a_terminal_is_escaped)
{
	const char *const cases[][2] = {
		{ "caf\u00e9 <T>", "caf\u00e9 <T>" },
		{ "a\n\033[2J", "a\\x0a\\x1b[2J" },
		{ "\xc2\x9b", "\\xc2\\x9b" }, // the one-character CSI
		{ "\xff\xc0\x80\xe2\x82",
		  "\\xff\\xc0\\x80\\xe2\\x82" },       // invalid, overlong, cut off
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" }, // a surrogate
	};
	for (size_t i = 0; i < TW_COUNT(cases); i++) {
		tw_cleanup(tw_free) char *shown = tw_text_printable(cases[i][0]);
		assert_string_equal(shown, cases[i][1]);
	}
}

TEST(a_shell_reads_a_word_back_as_it_was)
{
	const char *const words[] = { "plain",           "", "a b", "it's", "$(echo no); *",
				      "new\nline'\\\xff" };
	for (size_t i = 0; i < TW_COUNT(words); i++) {
		FILE *output = tmpfile();
		char command[40], read_back[40] = "";
		snprintf(command, sizeof(command), "bash >/dev/fd/%d", fileno(output));
		FILE *shell = popen(command, "w");
		fputs("printf %s ", shell);
		tw_text_print_word(shell, words[i]);
		assert_int_equal(pclose(shell), 0);
		assert_int_equal(fread(read_back, 1, sizeof(read_back) - 1, output),
				 strlen(words[i]));
		assert_string_equal(read_back, words[i]);
		fclose(output);
	}
}

TEST(the_nearest_names_are_suggested_first)
{
	const char *const names[] = { "main", "http::prase_all", "http::parse(char const*)",
				      "phrase", "parse" };
	struct tw_suggestions near = { .typed = "prase" };
	for (size_t i = 0; i < TW_COUNT(names); i++)
		tw_suggest(&near, names[i]);
	struct tw_error err = { 0 };
	tw_suggestions_offer(&near, "", &err);
	assert_string_equal(err.remedy, "did you mean http::parse(char const*), parse or phrase?");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_what_could_act_on_a_terminal_is_escaped),
		cmocka_unit_test(a_shell_reads_a_word_back_as_it_was),
		cmocka_unit_test(the_nearest_names_are_suggested_first),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
