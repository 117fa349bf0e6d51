/* graph.c: the command that shows callers and callees. */
#include "report/answers/graph.h"
#include "cli/reading.h"

struct settings {
	struct tw_reading_options reading;
	struct tw_graph_options graph;
};

static bool show(struct tw_reading *reading, struct tw_error *err)
{
	const struct settings *settings = (const struct settings *)reading->options;
	struct tw_query query = tw_reading_query(reading);
	if (settings->graph.form != TW_GRAPH_TEXT)
		reading->summary = NULL;
	return tw_show_graph(&query, &settings->graph, err);
}

static int run(void *settings, const struct tw_arguments *arguments, struct tw_error *err)
{
	return tw_read(settings, arguments, show, err);
}

static const struct tw_option showing[] = {
	{ .name = "format",
	  .value = "text|csv|json|dot",
	  .type = TW_OPTION_CHOICE,
	  .offset = offsetof(struct settings, graph.form),
	  .help = "Text is for people, dot for Graphviz" },
	TW_READ_INLINE,
	{ .name = "sort",
	  .value = "total|calls",
	  .type = TW_OPTION_CHOICE,
	  .offset = offsetof(struct settings, graph.order),
	  .help = "Largest first (default: total)" },
	TW_READ_MIN_DURATION,
	TW_READING_OPTION("limit", "N", POSITIVE, limit, "Show at most N edges"),
	{ 0 },
};

static const struct tw_option_group groups[] = {
	{ "Choosing", tw_choosing_options, 0 },
	{ "Showing", showing, 0 },
	{ "Decoding", tw_decoding_options, 0 },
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
	.groups = groups,
	.settings_size = sizeof(struct settings),
	.run = run,
};
