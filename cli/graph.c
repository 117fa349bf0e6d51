/* graph.c: the command that shows callers and callees. */
#include "output/commands/graph.h"
#include "cli/reading.h"

struct graph_settings {
	struct tw_reading_options reading;
	enum tw_graph_format format;
	enum tw_graph_order order;
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct graph_settings *settings = reading->settings;
	if (settings->format != TW_GRAPH_TEXT)
		reading->summary = NULL;
	if (settings->format == TW_GRAPH_CSV || settings->format == TW_GRAPH_JSON)
		reading->query.display.names = NULL;
	return tw_show_graph(&reading->query, settings->format, settings->order, err);
}

static const struct tw_option showing[] = {
	TW_OPTION_IN(struct graph_settings, "format", "text|csv|json|dot", CHOICE, format,
		     "Text is for people, dot for Graphviz"),
	TW_READ_FULL_NAMES,
	TW_READ_INLINE,
	TW_OPTION_IN(struct graph_settings, "sort", "total|calls", CHOICE, order,
		     "Largest first (default: total)"),
	TW_READ_MIN_DURATION,
	TW_READING_OPTION("limit", "N", POSITIVE, limit, "Show at most N edges"),
	{ 0 },
};

const struct tw_verb tw_verb_graph = {
	.name = "graph",
	.operands = "[FILE]",
	.summary = "Show callers and callees",
	.description =
		"Shows each function with its callers and its callees, with exact counts and "
		"times. Time that recursion spends on one edge counts once. --function keeps "
		"the edges into and out of FUNC.",
	.example = "tickwise graph --function parse\n"
		   "tickwise graph --format dot --limit 40 | dot -Tsvg -o graph.svg",
	.max_operands = 1,
	.groups = TW_READING_GROUPS(tw_filter_options, showing),
	.settings_size = sizeof(struct graph_settings),
	.with_summary = TW_USES_CALLS,
	.run = tw_read,
	.show = show,
};
