/* checks.c: finds the checks among the runs, and sums them by kind and source line. */
#include "output/commands/checks.h"

#include "analysis/code/failure.h"
#include "analysis/code/ranges.h"
#include "analysis/code/source_location.h"
#include "base/buffer.h"
#include "base/cleanup.h"

#include <string.h>

struct check {
	const char *kind;
	struct tw_image *image;
	uint64_t address; // of its branch; of several on one line, the lowest
	struct tw_source_location where;
	uint64_t executions, failures, instructions;
};

struct checks {
	const struct tw_query *query;
	struct tw_disassembler disassembler;
	struct tw_code_ranges runs;
	TW_VEC(struct check) list;
};

static void free_checks(struct checks *checks)
{
	tw_disassembler_close(&checks->disassembler);
	tw_code_ranges_free(&checks->runs);
	tw_vec_free(&checks->list);
}

// The instruction before the branch counts if the program would not need it otherwise. Whatever
// loads its operands may serve other code too, so this is a lower bound.
static uint64_t instructions_of(const struct checks *checks, const struct check *check,
				uint64_t before)
{
	struct tw_disassembled insn;
	if (before == check->address ||
	    !tw_disassemble(&checks->disassembler, check->image, before, &insn))
		return 1;
	return insn.compares || strcmp(check->kind, TW_STACK_PROTECTOR) == 0 ? 2 : 1;
}

static bool add_run(struct checks *checks, const struct tw_code_range *run)
{
	struct tw_range_cursor steps = tw_range_begin(run);
	uint64_t before = steps.address, last = steps.address;
	while (tw_range_next(&steps)) {
		before = last;
		last = steps.address;
	}
	if (steps.left || steps.insn.kind != TW_INSN_CONDITIONAL)
		return true;
	const struct tw_disassembler *disassembler = &checks->disassembler;
	struct tw_failure taken = tw_failure_from(disassembler, steps.image, steps.insn.target);
	struct tw_failure onward =
		tw_failure_from(disassembler, steps.image, last + steps.insn.len);
	// A branch between two failures only chooses the message.
	if (!taken.kind == !onward.kind)
		return true;
	struct tw_failure failure = taken.kind ? taken : onward;
	bool failed = (run->kind == TW_BRANCH_TAKEN) == (taken.kind != NULL);
	struct check check = { .kind = failure.kind,
			       .image = steps.image,
			       .address = last,
			       .where = tw_source_location_at(steps.image, last),
			       .executions = run->executions,
			       .failures = failed ? run->executions : 0 };
	// Compilers merge the calls of several checks, so the branch knows its line better.
	if (!check.where.user_line.file)
		check.where = tw_source_location_at(steps.image, failure.address);
	check.instructions = run->executions * instructions_of(checks, &check, before);
	tw_image_note_no_debug_info(steps.image);
	return tw_vec_push(&checks->list, check);
}

static int compare_text(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

static int compare_lines(const struct check *a, const struct check *b)
{
	int order = compare_text(a->where.user_line.file, b->where.user_line.file);
	order = order ? order : TW_COMPARE(a->where.user_line.line, b->where.user_line.line);
	order = order ? order : strcmp(a->kind, b->kind);
	order = order ? order : strcmp(a->where.user_function, b->where.user_function);
	return order ? order : strcmp(tw_image_name(a->image), tw_image_name(b->image));
}

static int by_line(const void *a, const void *b)
{
	const struct check *first = a, *second = b;
	int order = compare_lines(first, second);
	return order ? order : TW_COMPARE(first->address, second->address);
}

static int by_executions(const void *a, const void *b)
{
	const struct check *first = a, *second = b;
	int order = TW_COMPARE(second->executions, first->executions);
	return order ? order : by_line(a, b);
}

static void add_counts(struct check *sum, const struct check *check)
{
	sum->executions += check->executions;
	sum->failures += check->failures;
	sum->instructions += check->instructions;
}

static void merge_lines(struct checks *checks)
{
	tw_vec_sort(&checks->list, by_line);
	size_t kept = 0;
	tw_vec_each(check, &checks->list) {
		if (kept && compare_lines(&checks->list.items[kept - 1], check) == 0)
			add_counts(&checks->list.items[kept - 1], check);
		else
			checks->list.items[kept++] = *check;
	}
	checks->list.len = kept;
	tw_vec_sort(&checks->list, by_executions);
}

static double share_of(const struct checks *checks, const struct check *check)
{
	return (double)check->instructions / (double)checks->runs.instructions;
}

static void describe_kinds(const struct checks *checks, struct tw_buffer *text)
{
	struct check kinds[16];
	size_t count = 0;
	tw_vec_each(check, &checks->list) {
		size_t i = 0;
		while (i < count && strcmp(kinds[i].kind, check->kind) != 0)
			i++;
		if (i < count)
			add_counts(&kinds[i], check);
		else if (count < TW_COUNT(kinds))
			kinds[count++] = *check;
	}
	qsort(kinds, count, sizeof(*kinds), by_executions);
	for (size_t i = 0; count > 1 && i < count; i++)
		tw_buffer_format(text, "%s%s %s", i ? ", " : "", kinds[i].kind,
				 tw_show_count(kinds[i].executions).text);
}

static void write_summary(const struct checks *checks)
{
	const struct tw_display *display = &checks->query->display;
	struct tw_shown all = tw_show_count(checks->runs.instructions);
	if (checks->list.len == 0) {
		tw_display_line(display, TW_STYLE_BOLD, "No checks ran in %s instructions.",
				all.text);
		return;
	}
	struct check sum = { 0 };
	tw_vec_each(check, &checks->list)
		add_counts(&sum, check);
	tw_display_line(display, TW_STYLE_BOLD,
			"%s check%s ran, taking at least %s of %s instructions (%.1f%%).",
			tw_show_count(sum.executions).text, sum.executions == 1 ? "" : "s",
			tw_show_count(sum.instructions).text, all.text,
			100 * share_of(checks, &sum));
	tw_cleanup(tw_buffer_free) struct tw_buffer kinds = { 0 };
	describe_kinds(checks, &kinds);
	if (kinds.len && !kinds.failed)
		tw_display_line(display, TW_STYLE_PLAIN, "By kind: %s.", (const char *)kinds.data);
	tw_display_line(display, TW_STYLE_PLAIN, "%s", "");
}

static void write_text(const struct checks *checks, struct tw_table *table,
		       const struct check *check)
{
	const struct tw_source_location *where = &check->where;
	tw_table_count(table, check->executions);
	tw_table_percent(table, share_of(checks, check));
	if (check->failures)
		tw_table_count(table, check->failures);
	else
		tw_table_null(table);
	tw_table_name(table, check->kind);
	if (where->user_line.file)
		tw_table_format(table, "%s:%u", basename(where->user_line.file),
				where->user_line.line);
	else
		tw_table_text(table, basename(tw_image_name(check->image)));
	tw_table_text(table, where->user_function);
}

static void write_fields(const struct checks *checks, struct tw_table *table,
			 const struct check *check)
{
	const struct tw_source_location *where = &check->where;
	tw_table_name(table, check->kind);
	tw_line_cells(table, where->user_line);
	tw_table_text(table, where->user_function);
	tw_table_count(table, check->executions);
	tw_table_count(table, check->failures);
	tw_table_count(table, check->instructions);
	tw_table_percent(table, share_of(checks, check));
	tw_table_text(table, where->library);
	tw_table_name(table, tw_image_name(check->image));
	tw_table_address(table, check->address);
}

static bool write_rows(const struct checks *checks, struct tw_table *table, struct tw_error *err)
{
	tw_vec_each(check, &checks->list) {
		(tw_query_is_text(checks->query) ? write_text : write_fields)(checks, table, check);
		if (!tw_table_end_row(table, err))
			return false;
	}
	return true;
}

static bool write_table(const struct checks *checks, struct tw_error *err)
{
	static const struct tw_column fields[] = {
		{ .field = "kind" },         { .field = "file" },       { .field = "line" },
		{ .field = "function" },     { .field = "executions" }, { .field = "failures" },
		{ .field = "instructions" }, { .field = "percent" },    { .field = "library" },
		{ .field = "image" },        { .field = "address" },
	};
	static const struct tw_column titles[] = {
		{ .title = "executions" },       { .title = "share" },
		{ .title = "failed" },           { NULL, "kind", TW_ALIGN_LEFT },
		{ NULL, "line", TW_ALIGN_LEFT }, { NULL, "function", TW_ALIGN_LEFT },
	};
	bool text = tw_query_is_text(checks->query);
	if (text)
		write_summary(checks);
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	return (text && checks->list.len == 0) ||
	       (tw_query_table(checks->query, text ? titles : fields,
			       text ? TW_COUNT(titles) : TW_COUNT(fields), &table, err) &&
		tw_table_finish_after(table, write_rows(checks, table, err), err));
}

bool tw_show_checks(const struct tw_query *query, struct tw_error *err)
{
	tw_cleanup(free_checks) struct checks checks = { .query = query };
	if (!tw_code_ranges_count(query->timeline, &query->filter, &checks.runs, err) ||
	    !tw_disassembler_open(TW_SYNTAX_ATT, &checks.disassembler, err))
		return false;
	tw_vec_each(run, &checks.runs.list)
		if ((run->kind == TW_BRANCH_TAKEN || run->kind == TW_BRANCH_NOT_TAKEN) &&
		    !add_run(&checks, run))
			return tw_fail_memory(err);
	merge_lines(&checks);
	return write_table(&checks, err);
}
