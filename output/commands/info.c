/* info.c: a recording's source, clock, totals, threads and losses. */
#include "output/commands/overview.h"

#include "analysis/profile/coverage.h"
#include "base/cleanup.h"
#include "recording/format/probe.h"

#include <inttypes.h>

struct thread_row {
	const struct tw_thread *thread;
	uint64_t bytes, instructions, calls, gaps;
};

struct info {
	const struct tw_query *query;
	const struct tw_recording *recording;
	const struct tw_totals *totals;
	struct tw_coverage coverage;
	TW_VEC(struct thread_row) threads; // like the recording's; null for those with no track
	size_t traced, snapshots;
	uint64_t bytes;
	tw_objects missing;
};

static void free_info(struct info *info)
{
	tw_vec_free(&info->threads);
	tw_vec_free(&info->missing);
}

static bool add_track(void *context, const struct tw_track *track, const struct tw_totals *totals,
		      struct tw_error *err)
{
	struct info *info = context;
	size_t index = track->thread - info->recording->threads.items;
	if (!tw_vec_fill(&info->threads, index + 1))
		return tw_fail_memory(err);
	struct thread_row *row = &info->threads.items[index];
	info->traced += !row->thread;
	info->bytes += track->bytes;
	row->thread = track->thread;
	row->bytes += track->bytes;
	row->instructions += totals->instructions;
	row->calls += totals->calls;
	row->gaps += tw_gap_count(totals);
	return true;
}

static bool gather(struct info *info, struct tw_error *err)
{
	const struct tw_query *query = info->query;
	struct tw_span_sink sink = { info, .end = add_track };
	if (!tw_timeline_count(query->timeline, &query->filter, &sink, err))
		return false;
	info->totals = tw_timeline_seen(query->timeline);
	info->snapshots = query->filter.snapshot ? 1 : info->recording->snapshots.len;
	// Some bytes belong to no thread, such as those before the first PSB.
	if (!query->filter.thread && info->recording->streams.len) {
		info->bytes = 0;
		tw_vec_each(stream, &info->recording->streams)
			if (!query->filter.snapshot ||
			    stream->snapshot + 1 == query->filter.snapshot)
				info->bytes += stream->bytes - stream->repeated;
	}
	return tw_coverage_measure(query->timeline, &query->filter, &info->coverage, err) &&
	       tw_missing_images(info->recording, &info->missing, err);
}

static bool has_branches(const struct info *info)
{
	return tw_source_caps(info->recording->setup.source)->has_branches;
}

static tw_time probe_resolution(const struct tw_recording *recording)
{
	tw_vec_each(blob, &recording->blobs) {
		struct tw_cursor cursor = tw_cursor_over(blob->data, blob->len);
		struct tw_probe_costs costs;
		if (blob->kind == TW_BLOB_PROBE_SETUP &&
		    tw_probe_read_part(&cursor, TW_PROBE_COSTS, &costs, sizeof(costs)))
			return costs.resolution;
	}
	return 0;
}

// The finest difference in time that was really measured. 0: unknown.
static tw_time resolution(const struct info *info)
{
	if (info->query->unit == TW_UNIT_INSTRUCTIONS)
		return TW_TIME_SCALE;
	if (!has_branches(info))
		return probe_resolution(info->recording);
	return info->totals->stamps ? info->totals->user_time / (tw_time)info->totals->stamps : 0;
}

static void time_or_null(struct tw_table *table, tw_time time)
{
	if (time)
		tw_table_time(table, time);
	else
		tw_table_null(table);
}

static bool write_fields(const struct info *info, struct tw_error *err)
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
	};
	const struct tw_query *query = info->query;
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	tw_table_single(table);
	tw_table_text(table, tw_source_name(info->recording->setup.source));
	tw_table_unit(table);
	tw_table_format(table, "%" PRIu64, tw_timeline_origin(query->timeline));
	time_or_null(table, resolution(info));
	tw_table_count(table, info->snapshots);
	tw_table_count(table, info->traced);
	tw_table_count(table, info->bytes);
	tw_instructions_cell(query, table, info->totals->instructions);
	tw_instructions_cell(query, table, info->totals->branches);
	tw_table_count(table, info->totals->calls);
	tw_table_count(table, info->totals->returns);
	tw_table_count(table, tw_gap_count(info->totals));
	tw_table_count(table, info->totals->gaps[TW_GAP_BAD_TRACE]);
	tw_table_count(table, info->missing.len);
	tw_table_time(table, info->coverage.covered);
	time_or_null(table, info->coverage.elapsed);
	return tw_table_end_row(table, err) && tw_table_finish(table, err);
}

#define FACT(info, label, format, ...) \
	tw_display_line(&(info)->query->display, TW_STYLE_PLAIN, "%-14s" format, label, __VA_ARGS__)

static void print_resolution(const struct info *info)
{
	tw_time step = resolution(info);
	struct tw_shown shown = tw_show_time(step, info->query->unit);
	if (!step)
		FACT(info, "Resolution", "%s", "unknown");
	else if (info->query->unit == TW_UNIT_INSTRUCTIONS || !has_branches(info))
		FACT(info, "Resolution", "%s", shown.text);
	else
		FACT(info, "Resolution",
		     "%s between measured times, on average; the rest are estimates", shown.text);
}

static void print_counts(const struct info *info)
{
	const struct tw_totals *totals = info->totals;
	char pace[40] = "";
	if (totals->cycles && totals->instructions)
		snprintf(pace, sizeof(pace), " (%.2f per cycle)",
			 (double)totals->instructions / (double)totals->cycles);
	if (has_branches(info)) {
		FACT(info, "Instructions", "%s%s", tw_show_count(totals->instructions).text, pace);
		FACT(info, "Branches", "%s", tw_show_count(totals->branches).text);
	}
	FACT(info, "Calls", "%s", tw_show_count(totals->calls).text);
	FACT(info, "Returns", "%s", tw_show_count(totals->returns).text);
}

static bool print_facts(const struct info *info, struct tw_error *err)
{
	const struct tw_setup *setup = &info->recording->setup;
	tw_cleanup(tw_buffer_free) struct tw_buffer covers = { 0 }, gaps = { 0 };
	tw_coverage_describe(&info->coverage, info->query->unit, &covers);
	tw_gaps_describe(info->totals, &gaps);
	if (covers.failed || gaps.failed)
		return tw_fail_memory(err);
	FACT(info, "Recording", "%s%s", info->recording->path,
	     info->recording->cut_off ? " (cut off)" : "");
	if (setup->command && *setup->command)
		FACT(info, "Command", "%s", setup->command);
	if (setup->trigger && *setup->trigger)
		FACT(info, "Trigger", "%s", setup->trigger);
	FACT(info, "Source", "%s", tw_source_name(setup->source));
	FACT(info, "Clock", "%s", tw_clock_description(info->query->timeline));
	print_resolution(info);
	FACT(info, "Covers", "%s", covers.data);
	FACT(info, "Snapshots", "%s", tw_show_count(info->snapshots).text);
	FACT(info, "Threads", "%s", tw_show_count(info->traced).text);
	FACT(info, "Trace", "%s bytes", tw_show_count(info->bytes).text);
	print_counts(info);
	FACT(info, "Gaps", "%s", tw_gap_count(info->totals) ? (char *)gaps.data : "none");
	return true;
}

static bool print_thread(const struct info *info, struct tw_table *table,
			 const struct thread_row *row, struct tw_error *err)
{
	tw_table_id(table, (uint32_t)row->thread->pid);
	tw_table_id(table, (uint32_t)row->thread->tid);
	tw_table_count(table, row->bytes);
	tw_instructions_cell(info->query, table, row->instructions);
	tw_table_count(table, row->calls);
	tw_table_count(table, row->gaps);
	tw_table_format(table, "%s%s", row->thread->name,
			row->thread->untraced ? " (untraced)" : "");
	return tw_table_end_row(table, err);
}

static bool print_threads(const struct info *info, struct tw_error *err)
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
	if (!tw_query_table(info->query, columns, TW_COUNT(columns), &table, err))
		return false;
	tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	for (size_t i = 0; i < info->recording->threads.len; i++) {
		struct thread_row row = { .thread = &info->recording->threads.items[i] };
		if (i < info->threads.len && info->threads.items[i].thread)
			row = info->threads.items[i];
		else if (!row.thread->untraced || info->query->filter.thread)
			continue;
		if (!print_thread(info, table, &row, err))
			return false;
	}
	return tw_table_finish(table, err);
}

static void print_missing(const struct info *info)
{
	const struct tw_display *display = &info->query->display;
	if (!info->missing.len)
		return;
	fputc('\n', display->stream);
	tw_display_line(display, TW_STYLE_BOLD, "Missing images (--images PATH supplies them)");
	tw_vec_each(object, &info->missing) {
		const struct tw_build_id *id = &(*object)->build_id;
		char hex[2 * sizeof(id->bytes) + 1] = "";
		for (size_t i = 0; i < id->len; i++)
			snprintf(hex + 2 * i, 3, "%02x", id->bytes[i]);
		tw_display_line(display, TW_STYLE_PLAIN, "  %s%s%s", (*object)->name,
				id->len ? "  build-id " : "", hex);
	}
}

bool tw_show_info(const struct tw_query *query, struct tw_error *err)
{
	tw_cleanup(free_info) struct info info = { query, .recording = tw_timeline_recording(
								  query->timeline) };
	if (!gather(&info, err))
		return false;
	if (!tw_query_is_text(query))
		return write_fields(&info, err);
	if (!print_facts(&info, err) || (info.traced && !print_threads(&info, err)))
		return false;
	print_missing(&info);
	return true;
}
