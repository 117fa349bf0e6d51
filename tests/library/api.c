/* The C interface, on stored recordings of fixtures/recordings/sample.c. That makes 3 calls of
 * round_of, 6 of leaf and 15 of fib. */
#include "tests/support/unit.h"

#include <pthread.h>
#include <string.h>
#include <tickwise/reader.h>

#define QUERY(...) (&(struct tickwise_query){ .size = sizeof(struct tickwise_query), __VA_ARGS__ })

static struct tickwise_error error;

static struct tickwise_recording *open_with(const char *name, const void *options)
{
	char path[4096];
	const char *source = getenv("TICKWISE_SOURCE");
	snprintf(path, sizeof(path), "%s/fixtures/recordings/%s.bundle", source ? source : ".",
		 name);
	return tickwise_open(path, options, &error);
}

static int open_sample(void **state)
{
	return !(*state = open_with("pt-timed-0.1", NULL));
}

static int close_sample(void **state)
{
	tickwise_close(*state);
	return 0;
}

// Reads to the end, `batch` rows at a time, and closes the cursor. -1 if anything fails.
static int count_calls(struct tickwise_cursor *cursor, const char *function, size_t batch)
{
	struct tickwise_call_row rows[300];
	int count = 0;
	ptrdiff_t len;
	while ((len = tickwise_read(cursor, rows, sizeof(*rows), batch, NULL)) > 0)
		while (len--)
			count += !function || !strcmp(rows[len].function, function);
	tickwise_cursor_close(cursor);
	return len ? -1 : count;
}

static struct tickwise_cursor *calls(void *recording, const void *query)
{
	return tickwise_select(recording, TICKWISE_CALLS, query, &error);
}

static void expect_error(bool succeeded, enum tickwise_code code, const char *words)
{
	assert_false(succeeded);
	assert_int_equal(error.code, code);
	if (!strstr(error.cause, words) && !strstr(error.remedy, words))
		fail_msg("'%s' is not in: %s; %s", words, error.cause, error.remedy);
}

static void batches_of_any_size_give_every_call(void **state)
{
	for (size_t batch = 1; batch <= 300; batch += 13)
		assert_int_equal(count_calls(calls(*state, NULL), "fib", batch), 15);
	assert_int_equal(count_calls(calls(*state, QUERY(.function = "leaf")), NULL, 4), 6);
	assert_int_equal(
		count_calls(calls(*state, QUERY(.function = "fib", .levels = 1)), NULL, 300), 3);
	assert_int_equal(count_calls(calls(*state, QUERY(.limit = 5)), NULL, 2), 5);
}

static void a_call_has_its_flags_as_bits_and_as_text(void **state)
{
	struct tickwise_cursor *cursor = calls(*state, QUERY(.function = "add"));
	struct tickwise_call_row row;
	assert_int_equal(tickwise_read(cursor, &row, sizeof(row), 1, &error), 1);
	assert_int_equal(row.flags, TICKWISE_CALL_INLINED);
	assert_string_equal(row.flag_names, "inlined");
	assert_true(row.duration_min <= row.duration && row.duration <= row.duration_max);
	assert_int_equal(row.page_faults, TICKWISE_UNKNOWN);
	assert_false(tickwise_is_complete(cursor));
	tickwise_cursor_close(cursor);
}

static void branches_and_the_report_agree_on_the_calls(void **state)
{
	struct tickwise_cursor *branches = tickwise_select(*state, TICKWISE_BRANCHES, NULL, &error);
	struct tickwise_cursor *report =
		tickwise_select(*state, TICKWISE_REPORT, QUERY(.sort = "calls"), &error);
	struct tickwise_branch_row branch;
	int64_t count = 0, instructions = 0;
	while (tickwise_read(branches, &branch, sizeof(branch), 1, &error) > 0) {
		count += branch.kind == TICKWISE_BRANCH_CALL;
		instructions += branch.instructions;
	}
	assert_int_equal(count, 6 + 15); // the trace begins inside each round_of
	assert_int_equal(tickwise_read(branches, &branch, sizeof(branch), 1, &error), 0);
	assert_true(tickwise_is_complete(branches));
	struct tickwise_report_row rows[20];
	ptrdiff_t len = tickwise_read(report, rows, sizeof(*rows), 20, &error);
	assert_string_equal(rows[0].function, "fib");
	assert_int_equal(rows[0].calls, 15);
	while (len--)
		instructions -= rows[len].instructions;
	assert_int_equal(instructions, 0);
	tickwise_cursor_close(branches);
	tickwise_cursor_close(report);
}

static void columns_continue_where_rows_stopped(void **state)
{
	struct tickwise_cursor *cursor = calls(*state, QUERY(.function = "leaf"));
	struct tickwise_call_row row;
	assert_int_equal(tickwise_read(cursor, &row, sizeof(row), 1, &error), 1);
	expect_error(tickwise_read_columns(cursor, (const char *[]){ "age", NULL }, 0, &error),
		     TICKWISE_NOT_FOUND, "duration_min");
	struct tickwise_columns *columns = tickwise_read_columns(
		cursor, (const char *[]){ "function", "id", NULL }, 0, &error);
	tickwise_cursor_close(cursor);
	const struct tickwise_column *function = tickwise_column_at(columns, 0);
	assert_int_equal(function->rows, 5);
	assert_int_equal(function->text_count, 1);
	assert_string_equal(function->texts[0], "leaf");
	assert_true(*(int64_t *)tickwise_column_at(columns, 1)->values > row.id);
	assert_null(tickwise_column_at(columns, 2));
	tickwise_columns_free(columns);
}

TEST(a_cursor_outlives_its_recording_and_its_query)
{
	struct tickwise_recording *recording = open_with("probe-0.1", NULL);
	char *name = strdup("leaf");
	struct tickwise_cursor *cursor = calls(recording, QUERY(.function = name));
	free(name);
	tickwise_close(recording);
	assert_int_equal(count_calls(cursor, "leaf", 2), 6);
}

static void *count_fib(void *recording)
{
	struct tickwise_cursor *cursor = tickwise_select(recording, TICKWISE_CALLS, NULL, NULL);
	tickwise_close(recording);
	return (void *)(intptr_t)count_calls(cursor, "fib", 7);
}

TEST(recordings_are_read_on_several_threads_at_once)
{
	pthread_t threads[4];
	for (size_t i = 0; i < 4; i++)
		assert_false(
			pthread_create(&threads[i], NULL, count_fib, open_with("pt-0.1", NULL)));
	for (size_t i = 0; i < 4; i++) {
		void *count;
		assert_false(pthread_join(threads[i], &count));
		assert_int_equal((intptr_t)count, 15);
	}
}

static void queries_of_other_releases_work_unless_they_ask_for_more(void **state)
{
	struct {
		struct tickwise_query query;
		uint64_t later;
	} longer = { { .size = sizeof(longer), .function = "leaf" }, 0 };
	assert_int_equal(count_calls(calls(*state, &longer), NULL, 9), 6);
	longer.later = 1;
	expect_error(calls(*state, &longer), TICKWISE_INVALID, "later release");
	longer.query.size = offsetof(struct tickwise_query, call);
	longer.query.limit = 1;
	assert_int_equal(count_calls(calls(*state, &longer), NULL, 9), 6);
	longer.query.size = 0;
	expect_error(calls(*state, &longer), TICKWISE_INVALID, "set `size`");
}

static void a_wrong_size_is_refused_and_loses_no_row(void **state)
{
	struct tickwise_cursor *cursor = calls(*state, QUERY(.function = "leaf"));
	struct tickwise_call_row rows[2];
	expect_error(tickwise_read(cursor, rows, sizeof(*rows) + 8, 1, &error) >= 0,
		     TICKWISE_INVALID, "later release");
	expect_error(tickwise_read(cursor, rows, sizeof(struct tickwise_thread_row), 1, &error) >=
			     0,
		     TICKWISE_INVALID, "right struct");
	expect_error(tickwise_read(cursor, rows, sizeof(*rows), 0, &error) >= 0, TICKWISE_INVALID,
		     "count");
	assert_int_equal(count_calls(cursor, NULL, 9), 6);
}

static void bad_arguments_are_errors(void **state)
{
	expect_error(tickwise_open(NULL, NULL, &error), TICKWISE_INVALID, "path");
	expect_error(calls(NULL, NULL), TICKWISE_INVALID, "recording");
	expect_error(tickwise_select(*state, 99, NULL, &error), TICKWISE_INVALID, "table 99");
	expect_error(calls(*state, QUERY(.lines = 1)), TICKWISE_INVALID, "`lines` does not apply");
	expect_error(calls(*state, QUERY(.from = -1)), TICKWISE_INVALID, "negative");
	expect_error(calls(*state, QUERY(.call = -3)), TICKWISE_INVALID, "names no call");
	expect_error(calls(*state, QUERY(.function = "laef")), TICKWISE_NOT_FOUND, "mean leaf");
	assert_null(tickwise_open("/", NULL, NULL));
	tickwise_close(NULL);
	tickwise_cursor_close(NULL);
	tickwise_columns_free(NULL);
}

static void a_failed_cursor_keeps_failing(void **state)
{
	struct tickwise_cursor *cursor = calls(*state, QUERY(.call = 1 << 30));
	struct tickwise_call_row row;
	for (int i = 0; i < 2; i++)
		expect_error(tickwise_read(cursor, &row, sizeof(row), 1, &error) >= 0,
			     TICKWISE_NOT_FOUND, "no call has the id");
	assert_false(tickwise_is_complete(cursor));
	tickwise_cursor_close(cursor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(batches_of_any_size_give_every_call),
		cmocka_unit_test(a_call_has_its_flags_as_bits_and_as_text),
		cmocka_unit_test(branches_and_the_report_agree_on_the_calls),
		cmocka_unit_test(columns_continue_where_rows_stopped),
		cmocka_unit_test(a_cursor_outlives_its_recording_and_its_query),
		cmocka_unit_test(recordings_are_read_on_several_threads_at_once),
		cmocka_unit_test(queries_of_other_releases_work_unless_they_ask_for_more),
		cmocka_unit_test(a_wrong_size_is_refused_and_loses_no_row),
		cmocka_unit_test(bad_arguments_are_errors),
		cmocka_unit_test(a_failed_cursor_keeps_failing),
	};
	return cmocka_run_group_tests(tests, open_sample, close_sample);
}
