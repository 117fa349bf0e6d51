/* info.c: prints the overview of a recording. */
#include "output/commands/info.h"

#include "analysis/profile/overview.h"
#include "base/cleanup.h"
#include "image/elf/build_id.h"
#include "output/commands/coverage.h"
#include "output/commands/losses.h"
#include "recording/format/timing.h"

#include <inttypes.h>

static bool write_fields(const struct tw_query *query, const struct tw_overview *overview,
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
	if (tw_table_known(table, overview->resolution))
		tw_table_time(table, overview->resolution);
	tw_table_count(table, overview->snapshots);
	tw_table_count(table, overview->traced_threads);
	tw_table_count(table, overview->bytes);
	tw_instructions_cell(query, table, overview->totals.instructions);
	tw_instructions_cell(query, table, overview->totals.branches);
	tw_table_count(table, overview->totals.calls);
	tw_table_count(table, overview->totals.returns);
	tw_table_count(table, tw_totals_gaps(&overview->totals));
	tw_table_count(table, overview->totals.gaps[TW_GAP_BAD_TRACE]);
	tw_table_count(table, overview->missing.len);
	tw_table_time(table, overview->coverage.covered);
	if (tw_table_known(table, overview->coverage.elapsed))
		tw_table_time(table, overview->coverage.elapsed);
	tw_table_bool(table, overview->complete);
	return tw_table_end_row(table, err) && tw_table_finish(table, err);
}

#define PRINT_FIELD(label, format, ...) \
	tw_display_line(&query->display, TW_STYLE_PLAIN, "%-14s" format, label, __VA_ARGS__)

static bool print_totals(const struct tw_query *query, const struct tw_overview *overview,
			 struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	const struct tw_setup *setup = &recording->setup;
	const struct tw_totals *totals = &overview->totals;
	tw_cleanup(tw_buffer_free) struct tw_buffer covers = { 0 }, gaps = { 0 }, losses = { 0 };
	tw_coverage_describe(&overview->coverage, query->unit, &covers);
	tw_gaps_describe(totals, &(tw_objects){ 0 }, &gaps);
	tw_losses_describe(query->timeline, &query->filter, overview->losses, &losses);
	if (covers.failed || gaps.failed || losses.failed)
		return tw_fail_memory(err);
	PRINT_FIELD("Recording", "%s%s", recording->path, recording->cut_off ? " (cut off)" : "");
	if (setup->command && *setup->command)
		PRINT_FIELD("Command", "%s", setup->command);
	if (setup->trigger && *setup->trigger)
		PRINT_FIELD("Trigger", "%s", setup->trigger);
	PRINT_FIELD("Source", "%s", tw_source_name(setup->source));
	if (overview->has_branches && query->unit == TW_UNIT_NS)
		PRINT_FIELD("Timing", "%s", tw_timing_name(tw_pt_timing(&setup->pt)));
	PRINT_FIELD("Clock", "%s", tw_clock_description(query->timeline));
	if (overview->resolution)
		PRINT_FIELD("Resolution", "%s%s",
			    tw_show_time(overview->resolution, query->unit).text,
			    overview->interpolated
				    ? " between measured times, on average; the rest are estimates"
				    : "");
	else
		PRINT_FIELD("Resolution", "%s", "unknown");
	PRINT_FIELD("Covers", "%s", covers.data);
	PRINT_FIELD("Snapshots", "%s", tw_show_count(overview->snapshots).text);
	PRINT_FIELD("Threads", "%s", tw_show_count(overview->traced_threads).text);
	PRINT_FIELD("Trace", "%s bytes%s", tw_show_count(overview->bytes).text,
		    query->filter.summary ? ", reduced to the summary" : "");
	if (overview->has_branches) {
		char ipc[40] = "";
		if (overview->ipc > 0)
			snprintf(ipc, sizeof(ipc), " (%.2f per cycle)", overview->ipc);
		PRINT_FIELD(
			"Instructions", "%s%s",
			tw_show_bound(tw_show_count(totals->instructions), overview->losses).text,
			ipc);
		PRINT_FIELD("Branches", "%s",
			    tw_show_bound(tw_show_count(totals->branches), overview->losses).text);
	}
	PRINT_FIELD("Calls", "%s",
		    tw_show_bound(tw_show_count(totals->calls), overview->losses).text);
	PRINT_FIELD("Returns", "%s",
		    tw_show_bound(tw_show_count(totals->returns), overview->losses).text);
	PRINT_FIELD("Gaps", "%s", tw_totals_gaps(totals) ? (char *)gaps.data : "none");
	PRINT_FIELD("Complete", "%s%s%s", overview->complete ? "yes" : "no", losses.len ? ": " : "",
		    losses.len ? (char *)losses.data : "");
	return true;
}

static bool print_threads(const struct tw_query *query, const struct tw_overview *overview,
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
	tw_vec_each(row, &overview->threads) {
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
	if (overview->bytes_of_no_thread) {
		tw_table_known(table, false);
		tw_table_known(table, false);
		tw_table_count(table, overview->bytes_of_no_thread);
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
	tw_cleanup(tw_overview_free) struct tw_overview overview = { 0 };
	if (!tw_overview_build(query->timeline, &query->filter, &overview, err))
		return false;
	if (!tw_query_is_text(query))
		return write_fields(query, &overview, err);
	if (!print_totals(query, &overview, err) ||
	    (overview.traced_threads && overview.threads.len &&
	     !print_threads(query, &overview, err)))
		return false;
	if (overview.missing.len)
		print_missing(&query->display, &overview.missing);
	return true;
}
