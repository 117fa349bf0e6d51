/* probes.c: the command that lists which functions had probes, and why others had none. */
#include "base/cleanup.h"
#include "cli/reading.h"
#include "decoder/probe/catalog.h"
#include "decoder/probe/clock.h"
#include "decoder/probe/overhead.h"

struct probes_settings {
	struct tw_reading_options reading;
	bool skipped;
};

static const struct tw_column columns[] = {
	{ "function", "function", TW_ALIGN_LEFT }, { "image", "image", TW_ALIGN_LEFT },
	{ "address", "address", TW_ALIGN_RIGHT },  { "probes", "probes", TW_ALIGN_LEFT },
	{ "reason", "reason", TW_ALIGN_LEFT },
};

static const char *const spare_columns[] = { "address", "image", NULL };

static void show_dropped(struct tw_table *table, const struct tw_recording *recording,
			 const struct tw_catalog_entry *entry)
{
	tw_time after = tw_time_since(recording->began,
				      tw_perf_time(&recording->setup.conv, entry->dropped_tsc));
	char reason[160];
	snprintf(reason, sizeof(reason), "over --max-overhead, %s into the recording",
		 tw_show_time(after, TW_UNIT_NS).text);
	tw_table_name(table, "dropped");
	tw_table_text(table, reason);
}

static void show_chosen(struct tw_table *table, const struct tw_catalog_entry *entry)
{
	tw_table_name(table, entry->skip && !tw_skips_some_calls(entry->skip) ? "none"
			     : entry->address                                 ? "inside"
									      : "at calls");
	tw_table_text(table, entry->skip ? tw_skip_text(entry->skip) : NULL);
}

static bool show_entry(const struct tw_query *query, struct tw_table *table,
		       struct tw_catalog *catalog, uint32_t number, struct tw_error *err)
{
	struct tw_functions *functions = tw_timeline_functions(query->timeline);
	uint32_t function;
	if (!tw_catalog_function(catalog, functions, number, &function, err))
		return false;
	const struct tw_catalog_entry *entry = &catalog->entries.items[number];
	tw_table_function(table, tw_function_name(functions, function));
	tw_table_name(table,
		      tw_query_is_text(query) ? basename(entry->image_name) : entry->image_name);
	if (entry->address)
		tw_table_address(table, entry->address);
	else
		tw_table_null(table);
	if (entry->dropped_tsc)
		show_dropped(table, catalog->recording, entry);
	else
		show_chosen(table, entry);
	return tw_table_end_row(table, err);
}

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	if (!tw_source_caps(reading->recording->setup.source)->patches_code)
		return tw_fail(err, TW_UNAVAILABLE, "record with --source probe",
			       "%s is from %s, which sees every function without probes",
			       reading->recording->path,
			       tw_source_name(reading->recording->setup.source));
	bool only_skipped = ((const struct probes_settings *)reading->options)->skipped;
	const struct tw_query *query = &reading->query;
	reading->allow_undecodable = true;
	reading->ignored_losses = ~0U;
	reading->summary = NULL;
	tw_cleanup(tw_catalog_free) struct tw_catalog catalog = { 0 };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_catalog_read(reading->recording, &catalog, err) ||
	    !tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	tw_table_spare_columns(table, spare_columns);
	for (uint32_t i = TW_SAMPLE_FUNCTION + 1; i < catalog.entries.len; i++) {
		const struct tw_catalog_entry *entry = &catalog.entries.items[i];
		if (only_skipped && !entry->skip && !entry->dropped_tsc)
			continue;
		if (!show_entry(query, table, &catalog, i, err))
			return err->code == TW_STOPPED && tw_table_finish(table, err);
	}
	if (!tw_table_finish(table, err))
		return false;
	fflush(stdout);
	return tw_advise_on_overhead(reading->recording, false, stderr, err);
}

static const struct tw_option showing[] = {
	{ .name = "skipped",
	  .type = TW_OPTION_FLAG,
	  .offset = offsetof(struct probes_settings, skipped),
	  .help = "Only the functions that could not be probed, or were dropped" },
	TW_READ_FORMAT,
	TW_READ_LIMIT,
	{ 0 },
};

static const struct tw_option_group groups[] = {
	{ "Showing", showing, 0 },
	{ "Decoding", tw_decoding_options, 0 },
	{ 0 },
};

const struct tw_verb tw_verb_probes = {
	.name = "probes",
	.operands = "[FILE]",
	.summary = "List the functions that had probes, and why others had none",
	.description =
		"Lists the functions that --source probe chose. Each had probes inside it, or "
		"at the calls that the image makes to it, or none, for the reason given, or "
		"had them until --max-overhead dropped them. The time of a function with none "
		"counts as its caller's. If the probes took much of the time, a note says which "
		"ones to leave out.",
	.example = "tickwise probes --skipped",
	.max_operands = 1,
	.groups = groups,
	.settings_size = sizeof(struct probes_settings),
	.with_summary = TW_USES_NO_TRACE,
	.run = tw_read,
	.show = show,
};
