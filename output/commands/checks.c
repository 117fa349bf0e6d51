#include "output/commands/checks.h"

#include "analysis/code/checks.h"
#include "base/buffer.h"
#include "base/cleanup.h"

#include <string.h>

static void write_summary(const struct tw_display *display, const struct tw_checks *checks)
{
	const struct tw_check *sum = &checks->total;
	struct tw_shown all = tw_show_bound(tw_show_count(checks->instructions), checks->partial);
	if (checks->lines.len == 0) {
		tw_display_line(display, TW_STYLE_BOLD, "No checks ran in %s instructions.",
				all.text);
		return;
	}
	tw_display_line(display, TW_STYLE_BOLD,
			"%s check%s ran, taking at least %s of %s instructions (%.1f%%).",
			tw_show_bound(tw_show_count(sum->executions), checks->partial).text,
			sum->executions == 1 ? "" : "s", tw_show_count(sum->instructions).text,
			all.text, 100 * sum->share);
	tw_cleanup(tw_buffer_free) struct tw_buffer kinds = { 0 };
	tw_vec_each(kind, &checks->kinds)
		tw_buffer_format(
			&kinds, "%s%s %s", kinds.len ? ", " : "", kind->kind,
			tw_show_bound(tw_show_count(kind->executions), checks->partial).text);
	if (checks->kinds.len > 1 && !kinds.failed)
		tw_display_line(display, TW_STYLE_PLAIN, "By kind: %s.", (const char *)kinds.data);
	tw_display_line(display, TW_STYLE_PLAIN, "%s", "");
}

static void write_text(struct tw_table *table, const struct tw_check *check, bool partial)
{
	const struct tw_source_location *where = &check->where;
	tw_table_count_at_least(table, check->executions, partial);
	tw_table_percent(table, check->share);
	if (tw_table_known(table, check->failures))
		tw_table_count_at_least(table, check->failures, partial);
	tw_table_name(table, check->kind);
	if (where->user_line.file)
		tw_table_format(table, "%s:%u", basename(where->user_line.file),
				where->user_line.line);
	else
		tw_table_text(table, basename(tw_image_name(check->image)));
	tw_table_function(table, where->user_function);
}

static void write_fields(struct tw_table *table, const struct tw_check *check)
{
	const struct tw_source_location *where = &check->where;
	tw_table_name(table, check->kind);
	tw_line_cells(table, where->user_line);
	tw_table_text(table, where->user_function);
	tw_table_count(table, check->executions);
	tw_table_count(table, check->failures);
	tw_table_count(table, check->instructions);
	tw_table_percent(table, check->share);
	tw_table_text(table, where->library);
	tw_table_name(table, tw_image_name(check->image));
	tw_table_address(table, check->address);
}

bool tw_show_checks(const struct tw_query *query, struct tw_error *err)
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
	tw_cleanup(tw_checks_free) struct tw_checks checks = { 0 };
	if (!tw_checks_count(query->timeline, &query->filter, &checks, err))
		return false;
	bool text = tw_query_is_text(query), ok = true;
	if (text)
		write_summary(&query->display, &checks);
	if (text && checks.lines.len == 0)
		return true;
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, text ? titles : fields,
			    text ? TW_COUNT(titles) : TW_COUNT(fields), &table, err))
		return false;
	for (size_t i = 0; ok && i < checks.lines.len; i++) {
		if (text)
			write_text(table, &checks.lines.items[i], checks.partial);
		else
			write_fields(table, &checks.lines.items[i]);
		ok = tw_table_end_row(table, err);
	}
	return tw_table_finish_after(table, ok, err);
}
