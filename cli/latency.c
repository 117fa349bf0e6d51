/* latency.c: the command that shows how long a function's calls take. */
#include "output/commands/latency.h"
#include "base/cleanup.h"
#include "cli/reading.h"

#define SLOWEST_LISTED 5

struct latency_settings {
	struct tw_reading_options reading;
	tw_texts budgets;
};

// A statistic is named as in text or as in CSV: p99.9 or p99_9.
static bool names_stat(const char *text, size_t len, enum tw_stat stat)
{
	const char *name = tw_stat_name(stat);
	for (; len && (*text == *name || (*text == '_' && *name == '.')); len--, text++)
		name++;
	return !len && !*name;
}

static bool parse_budget(const char *text, enum tw_unit unit, struct tw_budget *out,
			 struct tw_error *err)
{
	size_t len = strcspn(text, "=");
	struct tw_duration limit;
	for (out->stat = 0; text[len] && out->stat <= TW_STAT_MAX; out->stat++)
		if (names_stat(text, len, out->stat))
			return (tw_parse_duration(text + len + 1, &limit, err) &&
				tw_duration_in(limit, unit, &out->limit, err)) ||
			       tw_fail(err, err->code, err->remedy, "--budget: %s", err->cause);
	return tw_fail(err, TW_USAGE,
		       "write it as in p99=2us, with mean, p50, p90, p99, p99.9, p99.99 or max",
		       "--budget: '%s' is not STAT=DUR", text);
}

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct latency_settings *settings = reading->settings;
	const struct tw_query *query = &reading->query;
	tw_cleanup(tw_vec_free) TW_VEC(struct tw_budget) budgets = { 0 };
	tw_vec_each(text, &settings->budgets) {
		struct tw_budget budget;
		if (!parse_budget(*text, query->unit, &budget, err))
			return false;
		if (!tw_vec_push(&budgets, budget))
			return tw_fail_memory(err);
	}
	tw_cleanup(tw_latency_free) struct tw_latency latency = { 0 };
	if (!tw_latency_measure(query->timeline, &query->filter,
				query->limit ? query->limit : SLOWEST_LISTED, &latency, err)) {
		if (budgets.len && err->code == TW_NOT_FOUND)
			reading->status = TW_EXIT_CHECK;
		return false;
	}
	tw_reading_set_losses(reading, latency.losses);
	// The budgets count even if nobody reads the output to its end.
	if (!tw_show_latency(query, &latency, err) && err->code != TW_STOPPED)
		return false;
	if (budgets.len && tw_query_is_text(query))
		putchar('\n');
	tw_vec_each(budget, &budgets)
		if (!tw_show_budget(query, &latency, *budget))
			reading->status = TW_EXIT_CHECK;
	return true;
}

static const struct tw_option showing[] = {
	TW_READ_FORMAT,
	TW_READ_INLINE,
	TW_READ_ON_CPU,
	TW_READING_OPTION("limit", "N", POSITIVE, limit, "List the N slowest calls (default: 5)"),
	TW_OPTION_IN(struct latency_settings, "budget", "STAT=DUR", TEXTS, budgets,
		     "Exit with 3 if a figure, as in p99=2us, is exceeded or cannot be judged"),
	{ 0 },
};

const struct tw_verb tw_verb_latency = {
	.name = "latency",
	.operands = "FUNC [FILE]",
	.summary = "Show the distribution of a function's durations",
	.description =
		"Shows the percentiles, mean and deviation of the durations of FUNC's calls, a "
		"histogram, and the slowest calls, each with the command that shows it. Where a "
		"trigger timed every call of the run, the figures are of all those. A call that "
		"the trace holds only in part is left out, unless the trigger timed it.",
	.example = "tickwise latency parse\n"
		   "tickwise latency parse --thread 'worker*' --format json\n"
		   "tickwise latency parse --budget p50=500ns --budget p99=2us",
	.min_operands = 1,
	.max_operands = 2,
	.groups = TW_READING_GROUPS(tw_range_options, showing),
	.settings_size = sizeof(struct latency_settings),
	.with_summary = TW_USES_CALLS,
	.run = tw_read,
	.show = show,
};
