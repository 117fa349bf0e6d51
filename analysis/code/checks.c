#include "analysis/code/checks.h"

#include "analysis/code/failure.h"
#include "analysis/code/ranges.h"
#include "base/cleanup.h"
#include "decoder/timeline/losses.h"

#include <string.h>

// The instruction before the branch counts if the program would not need it otherwise. Whatever
// loads its operands may serve other code too, so this is a lower bound.
static uint64_t instructions_of(const struct tw_disassembler *disassembler,
				const struct tw_check *check, uint64_t before)
{
	struct tw_disassembled insn;
	if (before == check->address || !tw_disassemble(disassembler, check->image, before, &insn))
		return 1;
	return insn.compares || strcmp(check->kind, TW_STACK_PROTECTOR) == 0 ? 2 : 1;
}

// Adds the conditional branch that ends a range, if it is a check.
static bool add_range(const struct tw_disassembler *disassembler, const struct tw_code_range *range,
		      tw_check_list *out)
{
	struct tw_range_cursor cursor = tw_range_begin(range);
	uint64_t before = cursor.address, last = cursor.address;
	while (tw_range_next(&cursor)) {
		before = last;
		last = cursor.address;
	}
	if (cursor.left || cursor.insn.kind != TW_INSN_CONDITIONAL)
		return true;
	struct tw_failure taken = tw_failure_from(disassembler, cursor.image, cursor.insn.target);
	struct tw_failure fallthrough =
		tw_failure_from(disassembler, cursor.image, last + cursor.insn.len);
	// A branch between two failures only chooses the message.
	if (!taken.kind == !fallthrough.kind)
		return true;
	struct tw_failure failure = taken.kind ? taken : fallthrough;
	bool failed = (range->kind == TW_BRANCH_TAKEN) == (taken.kind != NULL);
	struct tw_check check = { .kind = failure.kind,
				  .image = cursor.image,
				  .address = last,
				  .where = tw_source_location_at(cursor.image, last),
				  .executions = range->executions,
				  .failures = failed ? range->executions : 0 };
	// Compilers merge the failure paths of several checks, so that line is only a fallback.
	if (!check.where.user_line.file)
		check.where = tw_source_location_at(cursor.image, failure.address);
	check.instructions = range->executions * instructions_of(disassembler, &check, before);
	tw_image_note_no_debug_info(cursor.image);
	return tw_vec_push(out, check);
}

static int compare_text(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

static int compare_lines(const struct tw_check *a, const struct tw_check *b)
{
	int order = compare_text(a->where.user_line.file, b->where.user_line.file);
	order = order ? order : TW_COMPARE(a->where.user_line.line, b->where.user_line.line);
	order = order ? order : strcmp(a->kind, b->kind);
	order = order ? order : strcmp(a->where.user_function, b->where.user_function);
	return order ? order : strcmp(tw_image_name(a->image), tw_image_name(b->image));
}

static int by_line(const void *a, const void *b)
{
	const struct tw_check *first = a, *second = b;
	int order = compare_lines(first, second);
	return order ? order : TW_COMPARE(first->address, second->address);
}

static int by_executions(const void *a, const void *b)
{
	const struct tw_check *first = a, *second = b;
	int order = TW_COMPARE(second->executions, first->executions);
	return order ? order : by_line(a, b);
}

static void add_counts(struct tw_check *sum, const struct tw_check *check)
{
	sum->executions += check->executions;
	sum->failures += check->failures;
	sum->instructions += check->instructions;
	sum->share += check->share;
}

static void merge_lines(tw_check_list *lines)
{
	tw_vec_sort(lines, by_line);
	size_t kept = 0;
	tw_vec_each(check, lines) {
		if (kept && compare_lines(&lines->items[kept - 1], check) == 0)
			add_counts(&lines->items[kept - 1], check);
		else
			lines->items[kept++] = *check;
	}
	lines->len = kept;
	tw_vec_sort(lines, by_executions);
}

static bool add_to_kind(tw_check_list *kinds, const struct tw_check *check)
{
	tw_vec_each(kind, kinds)
		if (strcmp(kind->kind, check->kind) == 0) {
			add_counts(kind, check);
			return true;
		}
	return tw_vec_push(kinds, *check);
}

bool tw_checks_count(struct tw_timeline *timeline, const struct tw_filter *filter,
		     struct tw_checks *out, struct tw_error *err)
{
	tw_cleanup(tw_code_ranges_free) struct tw_code_ranges ranges = { 0 };
	tw_cleanup(tw_disassembler_close) struct tw_disassembler disassembler = { 0 };
	unsigned losses;
	if (!tw_code_ranges_count(timeline, filter, &ranges, err) ||
	    !tw_losses_find(timeline, filter, &losses, err) ||
	    !tw_disassembler_open(TW_SYNTAX_ATT, &disassembler, err))
		return false;
	out->instructions = ranges.instructions;
	out->partial = losses;
	tw_vec_each(range, &ranges.list)
		if ((range->kind == TW_BRANCH_TAKEN || range->kind == TW_BRANCH_NOT_TAKEN) &&
		    !add_range(&disassembler, range, &out->lines))
			return tw_fail_memory(err);
	merge_lines(&out->lines);
	tw_vec_each(check, &out->lines) {
		check->share = (double)check->instructions / (double)out->instructions;
		add_counts(&out->total, check);
		if (!add_to_kind(&out->kinds, check))
			return tw_fail_memory(err);
	}
	tw_vec_sort(&out->kinds, by_executions);
	return true;
}

void tw_checks_free(struct tw_checks *checks)
{
	tw_vec_free(&checks->lines);
	tw_vec_free(&checks->kinds);
}
