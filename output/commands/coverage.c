/* coverage.c: describes a trace's clock, coverage and gaps in words. */
#include "output/commands/coverage.h"

#include <math.h>

#define MAX_LISTED_IMAGES 3

static void describe_summary(const struct tw_coverage *coverage, const char *covered,
			     const char *whole, struct tw_buffer *out)
{
	tw_buffer_format(out, "%s%s%s, as a summary",
			 coverage->complete  ? "all "
			 : coverage->elapsed ? ""
					     : "the first ",
			 covered, whole);
	if (coverage->share_seen < 1)
		tw_buffer_format(out, " that saw %.1f%% of the time on the CPU",
				 floor(coverage->share_seen * 1000) / 10);
}

void tw_coverage_describe(const struct tw_coverage *coverage, enum tw_unit unit,
			  struct tw_buffer *out)
{
	struct tw_shown covered = tw_show_time(coverage->covered, unit);
	// Code that ran outside a region was not stepped, so no clock has counted it.
	const char *whole = unit == TW_UNIT_NS ? "" : " stepped";
	if (coverage->of_summary)
		describe_summary(coverage, covered.text, whole, out);
	else if (!coverage->elapsed)
		tw_buffer_format(out, "%s", covered.text);
	else if (coverage->complete)
		tw_buffer_format(out, "all %s%s", covered.text, whole);
	else
		tw_buffer_format(out, "%s%s of %s%s", coverage->to_the_end ? "the last " : "",
				 covered.text, tw_show_time(coverage->elapsed, unit).text, whole);
	if (coverage->snapshots > 1)
		tw_buffer_format(out, ", in %s snapshots", tw_show_count(coverage->snapshots).text);
}

const char *tw_clock_description(const struct tw_timeline *timeline)
{
	return tw_setup_clock_description(&tw_timeline_recording(timeline)->setup,
					  tw_timeline_unit(timeline));
}

const char *tw_setup_clock_description(const struct tw_setup *setup, enum tw_unit unit)
{
	if (unit == TW_UNIT_INSTRUCTIONS)
		return "instructions, not real time";
	if (tw_source_caps(setup->source)->patches_code)
		return "TSC, less the probes' cost";
	if (setup->pt.cyc)
		return "CPU cycles";
	return setup->pt.mtc ? "MTC packets" : "TSC packets";
}

void tw_gaps_describe(const struct tw_totals *totals, const tw_objects *missing,
		      struct tw_buffer *out)
{
	uint64_t count = tw_totals_gaps(totals);
	tw_buffer_format(out, "%s gap%s", tw_show_count(count).text, count == 1 ? "" : "s");
	const char *separator = " (";
	for (enum tw_gap gap = TW_GAP_NONE + 1; gap < TW_GAP_KINDS; gap++) {
		if (totals->gaps[gap] == count && count)
			tw_buffer_format(out, "%s%s", separator, tw_gap_name(gap));
		else if (totals->gaps[gap])
			tw_buffer_format(out, "%s%s %s", separator,
					 tw_show_count(totals->gaps[gap]).text, tw_gap_name(gap));
		separator = totals->gaps[gap] ? ", " : separator;
	}
	tw_buffer_format(out, "%s", count ? ")" : "");
	for (size_t i = 0; i < TW_MIN(missing->len, MAX_LISTED_IMAGES); i++)
		tw_buffer_format(out, "%s%s", i ? ", " : "; not found: ", missing->items[i]->name);
	if (missing->len > MAX_LISTED_IMAGES)
		tw_buffer_format(out, " and %zu more", missing->len - MAX_LISTED_IMAGES);
}
