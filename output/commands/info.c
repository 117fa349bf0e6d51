/* info.c: prints the summary of a recording. */
#include "output/commands/info.h"

#include "analysis/profile/summary.h"
#include "base/cleanup.h"
#include "image/elf/build_id.h"
#include "output/commands/coverage.h"
#include "output/commands/losses.h"
#include "recording/format/timing.h"

#include <inttypes.h>

static bool write_fields(const struct tw_query *query, const struct tw_summary *summary,
			 struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .field = "source" },      { .field = "unit" },
		{ .field = "time_origin" }, { .field = "resolution" },
		{ .field = "snapshots" },   { .field = "threads" },
		{ .field = "trace_bytes" }, { .field = "instructions" },
		{ .field = "branches" },    { .field = "calls" },
		{ .field = "returns" },     { .field = "gaps" },
		{ .field = "errors" },      { .field = "missing_images" },
		{ .field = "covered" },     { .field = "elapsed" },
		{ .field = "complete" },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	tw_table_single(table);
	tw_table_text(table, tw_source_name(tw_timeline_recording(query->timeline)->setup.source));
	tw_table_unit(table);
	tw_table_format(table, "%" PRIu64, tw_timeline_origin(query->timeline));
	if (tw_table_known(table, summary->resolution))
		tw_table_time(table, summary->resolution);
	tw_table_count(table, summary->snapshots);
	tw_table_count(table, summary->traced_threads);
	tw_table_count(table, summary->bytes);
	tw_instructions_cell(query, table, summary->totals.instructions);
	tw_instructions_cell(query, table, summary->totals.branches);
	tw_table_count(table, summary->totals.calls);
	tw_table_count(table, summary->totals.returns);
	tw_table_count(table, tw_totals_gaps(&summary->totals));
	tw_table_count(table, summary->totals.gaps[TW_GAP_BAD_TRACE]);
	tw_table_count(table, summary->missing.len);
	tw_table_time(table, summary->coverage.covered);
	if (tw_table_known(table, summary->coverage.elapsed))
		tw_table_time(table, summary->coverage.elapsed);
	tw_table_bool(table, summary->complete);
	return tw_table_end_row(table, err) && tw_table_finish(table, err);
}

#define PRINT_FIELD(label, format, ...) \
	tw_display_line(&query->display, TW_STYLE_PLAIN, "%-14s" format, label, __VA_ARGS__)

static bool print_totals(const struct tw_query *query, const struct tw_summary *summary,
			 struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	const struct tw_setup *setup = &recording->setup;
	const struct tw_totals *totals = &summary->totals;
	tw_cleanup(tw_buffer_free) struct tw_buffer covers = { 0 }, gaps = { 0 }, losses = { 0 };
	tw_coverage_describe(&summary->coverage, query->unit, &covers);
	tw_gaps_describe(totals, &(tw_objects){ 0 }, &gaps);
	tw_losses_describe(query->timeline, &query->filter, summary->losses, &losses);
	if (covers.failed || gaps.failed || losses.failed)
		return tw_fail_memory(err);
	PRINT_FIELD("Recording", "%s%s", recording->path, recording->cut_off ? " (cut off)" : "");
	if (setup->command && *setup->command)
		PRINT_FIELD("Command", "%s", setup->command);
	if (setup->trigger && *setup->trigger)
		PRINT_FIELD("Trigger", "%s", setup->trigger);
	PRINT_FIELD("Source", "%s", tw_source_name(setup->source));
	if (summary->has_branches && query->unit == TW_UNIT_NS)
		PRINT_FIELD("Timing", "%s", tw_timing_name(tw_pt_timing(&setup->pt)));
	PRINT_FIELD("Clock", "%s", tw_clock_description(query->timeline));
	if (summary->resolution)
		PRINT_FIELD("Resolution", "%s%s",
			    tw_show_time(summary->resolution, query->unit).text,
			    summary->interpolated
				    ? " between measured times, on average; the rest are estimates"
				    : "");
	else
		PRINT_FIELD("Resolution", "%s", "unknown");
	PRINT_FIELD("Covers", "%s", covers.data);
	PRINT_FIELD("Snapshots", "%s", tw_show_count(summary->snapshots).text);
	PRINT_FIELD("Threads", "%s", tw_show_count(summary->traced_threads).text);
	PRINT_FIELD("Trace", "%s bytes", tw_show_count(summary->bytes).text);
	if (summary->has_branches) {
		char ipc[40] = "";
		if (summary->ipc > 0)
			snprintf(ipc, sizeof(ipc), " (%.2f per cycle)", summary->ipc);
		PRINT_FIELD(
			"Instructions", "%s%s",
			tw_show_bound(tw_show_count(totals->instructions), summary->losses).text,
			ipc);
		PRINT_FIELD("Branches", "%s",
			    tw_show_bound(tw_show_count(totals->branches), summary->losses).text);
	}
	PRINT_FIELD("Calls", "%s",
		    tw_show_bound(tw_show_count(totals->calls), summary->losses).text);
	PRINT_FIELD("Returns", "%s",
		    tw_show_bound(tw_show_count(totals->returns), summary->losses).text);
	PRINT_FIELD("Gaps", "%s", tw_totals_gaps(totals) ? (char *)gaps.data : "none");
	PRINT_FIELD("Complete", "%s%s%s", summary->complete ? "yes" : "no", losses.len ? ": " : "",
		    losses.len ? (char *)losses.data : "");
	return true;
}

static bool print_threads(const struct tw_query *query, const struct tw_summary *summary,
			  struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .title = "pid" },
		{ .title = "tid" },
		{ .title = "trace bytes" },
		{ .title = "instructions" },
		{ .title = "calls" },
		{ .title = "gaps" },
		{ .title = "thread", .align = TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	tw_vec_each(row, &summary->threads) {
		tw_table_id(table, (uint32_t)row->thread->pid);
		tw_table_id(table, (uint32_t)row->thread->tid);
		tw_table_count(table, row->bytes);
		tw_instructions_cell(query, table, row->totals.instructions);
		tw_table_count(table, row->totals.calls);
		tw_table_count(table, tw_totals_gaps(&row->totals));
		tw_table_format(table, "%s%s", row->thread->name,
				row->thread->untraced ? " (untraced)" : "");
		if (!tw_table_end_row(table, err))
			return false;
	}
	if (summary->bytes_of_no_thread) {
		tw_table_known(table, false);
		tw_table_known(table, false);
		tw_table_count(table, summary->bytes_of_no_thread);
		for (unsigned i = 0; i < 3; i++)
			tw_table_known(table, false);
		tw_table_text(table, "(no known thread)");
		if (!tw_table_end_row(table, err))
			return false;
	}
	return tw_table_finish(table, err);
}

static void print_missing(const struct tw_display *display, const tw_objects *missing)
{
	fputc('\n', display->stream);
	tw_display_line(display, TW_STYLE_BOLD, "Missing images (--images PATH supplies them)");
	tw_vec_each(object, missing)
		tw_display_line(display, TW_STYLE_PLAIN, "  %s%s%s", (*object)->name,
				(*object)->build_id.len ? "  build-id " : "",
				tw_build_id_show((*object)->build_id).text);
}

bool tw_show_info(const struct tw_query *query, struct tw_error *err)
{
	tw_cleanup(tw_summary_free) struct tw_summary summary = { 0 };
	if (!tw_summary_build(query->timeline, &query->filter, &summary, err))
		return false;
	if (!tw_query_is_text(query))
		return write_fields(query, &summary, err);
	if (!print_totals(query, &summary, err) ||
	    (summary.traced_threads && !print_threads(query, &summary, err)))
		return false;
	if (summary.missing.len)
		print_missing(&query->display, &summary.missing);
	return true;
}
