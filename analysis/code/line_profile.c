#include "analysis/code/line_profile.h"

#include "analysis/code/ranges.h"
#include "analysis/profile/rounding.h"
#include "base/cleanup.h"
#include "base/map.h"

#include <string.h>

struct profiled_function {
	uint32_t function;
	struct tw_line defined; // zeroed if unknown
	tw_time inclusive;      // of the calls to it that have been added
};

// What the branches attribute to one line, before rounding.
struct line_sum {
	uint64_t key; // the index of its profiled_function << 32 | the line
	uint64_t instructions;
	double time; // in tw_time
};

// The static functions that take one of these and no tw_error fail only for lack of memory.
struct line_profiler {
	struct tw_functions *functions;
	struct tw_call_graph graph;
	TW_VEC(struct profiled_function) profiled; // in order of first mention
	TW_VEC(struct line_sum) sums;
	struct tw_map by_function; // to an index in `profiled`, plus one
	struct tw_map by_symbol;   // to an index in `profiled`, if the function has source lines
	struct tw_map by_line;     // to an index in `sums`, plus one
	struct tw_line_profile *out;
};

static void free_profiler(struct line_profiler *profiler)
{
	tw_call_graph_free(&profiler->graph);
	tw_vec_free(&profiler->profiled);
	tw_vec_free(&profiler->sums);
	tw_map_free(&profiler->by_function);
	tw_map_free(&profiler->by_symbol);
	tw_map_free(&profiler->by_line);
}

// The line of an address, in the file that defines the function; failing that, its first line.
static uint32_t line_at(struct tw_image *image, struct tw_line defined, uint64_t address)
{
	struct tw_line line;
	if (!image || !address || !defined.file || !tw_image_line_at(image, address, &line))
		return defined.line;
	uint64_t end;
	const struct tw_inlined *inlined = tw_image_inlined_at(image, address, &end);
	for (; !line.file || strcmp(line.file, defined.file) != 0; inlined = inlined->parent) {
		if (!inlined)
			return defined.line;
		line = inlined->called_from;
	}
	return line.line;
}

// The same for a function and its split parts, such as f.cold; 0 for no symbol.
static uint64_t symbol_key(struct tw_image *image, uint32_t symbol)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	return symbol < count ? (uintptr_t)&symbols[symbols[symbol].owner] : 0;
}

// Adds the function if it is new. The pointer is valid until the next call.
static struct profiled_function *find_function(struct line_profiler *profiler, uint32_t function)
{
	uint64_t *index = tw_map_insert(&profiler->by_function, function);
	if (!index || *index)
		return index ? &profiler->profiled.items[*index - 1] : NULL;
	struct profiled_function added = { .function = function };
	if (!tw_function_line(profiler->functions, function, &added.defined))
		added.defined = (struct tw_line){ 0 };
	struct tw_function code = tw_functions_get(profiler->functions, function);
	bool has_lines = added.defined.file && *added.defined.file;
	uint64_t key = has_lines ? symbol_key(code.image, code.symbol) : 0;
	if ((key && !tw_map_set(&profiler->by_symbol, key, profiler->profiled.len)) ||
	    !tw_vec_push(&profiler->profiled, added))
		return NULL;
	*index = profiler->profiled.len;
	return tw_vec_last(&profiler->profiled);
}

static bool add_calls(struct line_profiler *profiler, const tw_edges *edges)
{
	tw_vec_each(edge, edges) {
		struct tw_line_cost cost = { edge->caller,
					     .instructions = edge->outermost_instructions };
		if (edge->caller != TW_NO_CALLER) {
			const struct profiled_function *caller =
				find_function(profiler, edge->caller);
			if (!caller)
				return false;
			cost.line =
				line_at(tw_functions_get(profiler->functions, edge->caller).image,
					caller->defined, edge->call_site);
		}
		struct profiled_function *callee = find_function(profiler, edge->callee);
		if (!callee)
			return false;
		cost.time = tw_round_cumulative(&callee->inclusive, edge->outermost);
		if (!tw_vec_push(&profiler->out->calls,
				 (struct tw_line_call){ cost, edge->callee, edge->calls }))
			return false;
	}
	return true;
}

static bool add_range(struct line_profiler *profiler, const struct tw_code_range *range)
{
	for (struct tw_range_cursor at = tw_range_begin(range); tw_range_next(&at);) {
		uint64_t key = symbol_key(at.image, tw_image_symbol_at(at.image, at.address));
		const uint64_t *function = tw_map_find(&profiler->by_symbol, key);
		if (!function)
			continue;
		struct tw_line defined = profiler->profiled.items[*function].defined;
		key = *function << 32 | line_at(at.image, defined, at.address);
		uint64_t *index = tw_map_insert(&profiler->by_line, key);
		if (!index ||
		    (!*index && !tw_vec_push(&profiler->sums, (struct line_sum){ .key = key })))
			return false;
		if (!*index)
			*index = profiler->sums.len;
		profiler->sums.items[*index - 1].instructions += range->executions;
		profiler->sums.items[*index - 1].time += range->cost.time / range->instructions;
	}
	return true;
}

static int by_key(const void *left, const void *right)
{
	const struct line_sum *a = left, *b = right;
	return TW_COMPARE(a->key, b->key);
}

// A function's lines never get more than its self cost, and its first line gets what they leave.
static bool add_lines(struct line_profiler *profiler)
{
	struct tw_line_profile *out = profiler->out;
	if (!tw_vec_reserve(&out->lines, profiler->sums.len + profiler->profiled.len))
		return false;
	tw_vec_sort(&profiler->sums, by_key);
	for (size_t i = 0, next = 0; i < profiler->profiled.len; i++) {
		uint32_t function = profiler->profiled.items[i].function;
		const struct tw_cost *cost = &profiler->graph.costs.items[function];
		uint64_t left = cost->instructions;
		tw_time spent = 0;
		for (; next < profiler->sums.len && profiler->sums.items[next].key >> 32 == i;
		     next++) {
			const struct line_sum *sum = &profiler->sums.items[next];
			uint64_t instructions = TW_MIN(sum->instructions, left);
			tw_time time = TW_MIN(tw_time_round(sum->time), cost->self - spent);
			left -= instructions;
			out->lines.items[out->lines.len++] =
				(struct tw_line_cost){ function, (uint32_t)sum->key,
						       tw_round_cumulative(&spent, time),
						       instructions };
		}
		out->lines.items[out->lines.len++] =
			(struct tw_line_cost){ function, profiler->profiled.items[i].defined.line,
					       tw_round_cumulative(&spent, cost->self - spent),
					       left };
		out->time += tw_whole_units(cost->self);
		out->instructions += cost->instructions;
	}
	return true;
}

bool tw_line_profile_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			   struct tw_line_profile *out, struct tw_error *err)
{
	tw_cleanup(tw_code_ranges_free) struct tw_code_ranges ranges = { 0 };
	tw_cleanup(free_profiler) struct line_profiler profiler = {
		.functions = tw_timeline_functions(timeline),
		.out = out,
	};
	if (!tw_call_graph_build(timeline, filter, true, &profiler.graph, err))
		return false;
	if (!add_calls(&profiler, &profiler.graph.roots) ||
	    !add_calls(&profiler, &profiler.graph.edges))
		return tw_fail_memory(err);
	bool has_branches =
		tw_source_caps(tw_timeline_recording(timeline)->setup.source)->has_branches;
	if (has_branches && !filter->inlined && profiler.by_symbol.len &&
	    !tw_code_ranges_count(timeline, filter, &ranges, err))
		return false;
	tw_vec_each(range, &ranges.list)
		if (!add_range(&profiler, range))
			return tw_fail_memory(err);
	return add_lines(&profiler) || tw_fail_memory(err);
}

void tw_line_profile_free(struct tw_line_profile *profile)
{
	tw_vec_free(&profile->calls);
	tw_vec_free(&profile->lines);
}
