// Tables in all three formats, including names that must be escaped.
#include "output/table/table.h"
#include "base/cleanup.h"
#include "base/vec.h"
#include "output/table/escape.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct tw_column columns[] = {
	{ "name", "function", TW_ALIGN_LEFT },
	{ NULL, "note", TW_ALIGN_LEFT },
	{ "time", "time", TW_ALIGN_RIGHT },
	{ "address", NULL, TW_ALIGN_RIGHT },
};

struct captured_table {
	char *text;
	size_t len;
	struct tw_display display;
	struct tw_table *table;
};

static void begin(struct captured_table *captured, enum tw_format format)
{
	*captured = (struct captured_table){ .display.format = format };
	captured->display.stream = open_memstream(&captured->text, &captured->len);
	assert_ok(tw_table_open(&captured->display, columns, TW_COUNT(columns), TW_UNIT_NS,
				&captured->table, &err));
}

static void add_row(struct captured_table *captured, const char *name, tw_time time,
		    uint64_t address)
{
	tw_table_name(captured->table, name);
	tw_table_null(captured->table);
	tw_table_time(captured->table, time);
	tw_table_address(captured->table, address);
	assert_ok(tw_table_end_row(captured->table, &err));
}

static void expect(struct captured_table *captured, const char *text)
{
	assert_ok(tw_table_finish(captured->table, &err));
	tw_table_destroy(&captured->table);
	fclose(captured->display.stream);
	assert_string_equal(captured->text, text);
	free(captured->text);
}

static void expect_two_rows(enum tw_format format, const char *text)
{
	struct captured_table captured;
	begin(&captured, format);
	add_row(&captured, "größe", 12500, 0);
	add_row(&captured, NULL, 6000000000003, UINT64_MAX);
	expect(&captured, text);
}

TEST(text_is_aligned_and_leaves_out_empty_columns)
{
	expect_two_rows(TW_FORMAT_TEXT, "function     time\n"
					"größe     12.5 ns\n"
					"           6.00 s\n");
}

TEST(csv_is_exact)
{
	expect_two_rows(TW_FORMAT_CSV, "name,time,address\r\n"
				       "größe,12.5,0x0\r\n"
				       ",6000000000.003,0xffffffffffffffff\r\n");
}

TEST(json_is_exact)
{
	expect_two_rows(
		TW_FORMAT_JSON,
		"[\n{\"name\":\"größe\",\"time\":12.5,\"address\":\"0x0\"},\n"
		"{\"name\":null,\"time\":6000000000.003,\"address\":\"0xffffffffffffffff\"}\n]\n");
}

TEST(a_table_without_rows_is_well_formed)
{
	static const char *const expected[] = { "", "name,time,address\r\n", "[\n]\n" };
	for (enum tw_format format = TW_FORMAT_TEXT; format <= TW_FORMAT_JSON; format++) {
		struct captured_table captured;
		begin(&captured, format);
		expect(&captured, expected[format]);
	}
}

TEST(many_rows_equal_what_printf_writes)
{
	static char names[5000][48];
	tw_cleanup(tw_buffer_free) struct tw_buffer expected = { 0 };
	struct captured_table captured;
	uint64_t seed = 1;
	for (size_t i = 0; i < TW_COUNT(names); i++)
		snprintf(names[i], sizeof(names[i]), "f%0*zu", (int)(i % 45), i);
	begin(&captured, TW_FORMAT_JSON);
	for (int row = 0; row < 20000; row++) {
		const char *name = names[tw_test_random(&seed) % TW_COUNT(names)];
		uint64_t address = tw_test_random(&seed) >> row % 64;
		tw_time time = row % 2 ? row * 130 : (tw_time)tw_test_random(&seed) >> row % 64;
		char decimal[TW_DECIMAL_MAX];
		*tw_put_time(decimal, time) = '\0';
		add_row(&captured, name, time, address);
		tw_buffer_format(&expected,
				 "%s{\"name\":\"%s\",\"time\":%s,\"address\":\"0x%" PRIx64 "\"}",
				 row ? ",\n" : "[\n", name, decimal, address);
	}
	tw_buffer_format(&expected, "\n]\n");
	expect(&captured, (const char *)expected.data);
}

TEST(the_limit_stops_the_rows_and_still_closes_the_array)
{
	struct captured_table captured;
	struct tw_error stop;
	begin(&captured, TW_FORMAT_JSON);
	tw_table_limit(captured.table, 1);
	for (size_t i = 0; i < TW_COUNT(columns); i++)
		tw_table_real(captured.table, i ? NAN : 0.25, 2);
	assert_false(tw_table_end_row(captured.table, &stop));
	assert_int_equal(stop.code, TW_STOPPED);
	expect(&captured, "[\n{\"name\":0.25,\"time\":null,\"address\":null}\n]\n");
}

TEST(untrusted_names_are_escaped)
{
	static const char *const cases[][4] = {
		// name, CSV, JSON, DOT
		{ "=1+1", "'=1+1", "\"=1+1\"", "=1+1" },
		{ "-a,b", "\"'-a,b\"", "\"-a,b\"", "-a,b" },
		{ "a;b \"c\"", "\"a;b \"\"c\"\"\"", "\"a;b \\\"c\\\"\"", "a;b \\\"c\\\"" },
		{ "\n=1", "\\x0a=1", "\"\\u000a=1\"", "\\\\x0a=1" },
		{ "\033[2J", "\\x1b[2J", "\"\\u001b[2J\"", "\\\\x1b[2J" },
		{ "\xff&\\", "\\xff&\\", "\"\\\\xff&\\\\\"", "\\\\xff&amp;\\\\" },
	};
	void (*const escapes[])(struct tw_buffer *, const char *) = { tw_escape_csv, tw_escape_json,
								      tw_escape_dot };
	for (size_t i = 0; i < TW_COUNT(cases); i++) {
		for (size_t form = 0; form < TW_COUNT(escapes); form++) {
			tw_cleanup(tw_buffer_free) struct tw_buffer out = { 0 };
			escapes[form](&out, cases[i][0]);
			tw_buffer_add(&out, "", 1);
			assert_string_equal((const char *)out.data, cases[i][form + 1]);
		}
	}
	struct captured_table captured;
	begin(&captured, TW_FORMAT_TEXT);
	add_row(&captured, "a\033[2J\n", 0, 0);
	expect(&captured, "function      time\na\\x1b[2J\\x0a  0 ns\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_is_aligned_and_leaves_out_empty_columns),
		cmocka_unit_test(csv_is_exact),
		cmocka_unit_test(json_is_exact),
		cmocka_unit_test(a_table_without_rows_is_well_formed),
		cmocka_unit_test(many_rows_equal_what_printf_writes),
		cmocka_unit_test(the_limit_stops_the_rows_and_still_closes_the_array),
		cmocka_unit_test(untrusted_names_are_escaped),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
