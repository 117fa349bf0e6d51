#include "output/export/line_costs.h"

#include "analysis/code/runs.h"
#include "base/cleanup.h"
#include "base/map.h"

#include <string.h>

uint32_t tw_own_line(const struct tw_labels *labels, const struct tw_label *label, uint64_t address)
{
	struct tw_function function = tw_functions_get(labels->functions, label->function);
	struct tw_line line, declared;
	if (!function.image || !address || !tw_image_line_at(function.image, address, &line) ||
	    !tw_function_line(labels->functions, label->function, &declared))
		return label->line;
	uint64_t end;
	const struct tw_inlined *inlined = tw_image_inlined_at(function.image, address, &end);
	for (; !line.file || strcmp(line.file, declared.file) != 0; inlined = inlined->parent) {
		if (!inlined)
			return label->line;
		line = inlined->called_from;
	}
	return line.line;
}

struct counter {
	const struct tw_labels *labels;
	struct tw_map by_symbol; // to the label of a function that has source lines
	struct tw_map by_line;   // to the index of its cost, plus one
	tw_line_costs *costs;
};

static void free_counter(struct counter *counter)
{
	tw_map_free(&counter->by_symbol);
	tw_map_free(&counter->by_line);
}

static uint64_t symbol_key(struct tw_image *image, uint32_t symbol)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	return symbol < count ? (uintptr_t)&symbols[symbols[symbol].owner] : 0;
}

// False when memory runs out, as is the next.
static bool index_labels(struct counter *counter)
{
	const struct tw_labels *labels = counter->labels;
	for (size_t i = 0; i < labels->list.len; i++) {
		const struct tw_label *label = &labels->list.items[i];
		struct tw_function function = tw_functions_get(labels->functions, label->function);
		uint64_t key = *label->file ? symbol_key(function.image, function.symbol) : 0;
		if (key && !tw_map_set(&counter->by_symbol, key, i))
			return false;
	}
	return true;
}

static bool add_run(struct counter *counter, const struct tw_run *run)
{
	for (struct tw_run_steps step = tw_run_begin(run); tw_run_step(&step);) {
		uint64_t key = symbol_key(step.image, tw_image_symbol_at(step.image, step.address));
		const uint64_t *label = tw_map_find(&counter->by_symbol, key);
		if (!label)
			continue;
		struct tw_line_cost cost = {
			.label = (uint32_t)*label,
			.line = tw_own_line(counter->labels, &counter->labels->list.items[*label],
					    step.address),
		};
		uint64_t *place = tw_map_insert(&counter->by_line, *label << 32 | cost.line);
		if (!place || (!*place && !tw_vec_push(counter->costs, cost)))
			return false;
		if (!*place)
			*place = counter->costs->len;
		counter->costs->items[*place - 1].instructions += run->executions;
		counter->costs->items[*place - 1].time += run->spent.time / run->instructions;
	}
	return true;
}

static int by_label_and_line(const void *left, const void *right)
{
	const struct tw_line_cost *a = left, *b = right;
	return a->label != b->label ? TW_COMPARE(a->label, b->label) : TW_COMPARE(a->line, b->line);
}

bool tw_line_costs_build(const struct tw_export *job, const struct tw_labels *labels,
			 tw_line_costs *out, struct tw_error *err)
{
	if (!tw_export_counts_instructions(job) || job->filter->inlined)
		return true;
	tw_cleanup(free_counter) struct counter counter = { .labels = labels, .costs = out };
	tw_cleanup(tw_runs_free) struct tw_runs runs = { 0 };
	struct tw_query query = {
		.timeline = job->timeline,
		.filter = *job->filter,
		.unit = tw_timeline_unit(job->timeline),
	};
	if (!index_labels(&counter))
		return tw_fail_memory(err);
	if (counter.by_symbol.len && !tw_runs_count(&query, &runs, err))
		return false;
	tw_vec_each(run, &runs.list)
		if (!add_run(&counter, run))
			return tw_fail_memory(err);
	tw_vec_sort(out, by_label_and_line);
	return true;
}
