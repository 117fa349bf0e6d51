/* callgrind.c: the call graph in callgrind's format, for KCachegrind and callgrind_annotate.
 *
 * Readers take a function's inclusive cost from the calls that lead to it. So a recursive call
 * carries no cost, its time being in the outermost one, and the outermost frames get a caller. */
#include "analysis/profile/call_graph.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "output/export/line_costs.h"
#include "output/export/stacks.h"

#include <inttypes.h>
#include <string.h>

#define ROOT_NAME "[all]"

struct callgrind {
	const struct tw_export *job;
	struct tw_call_graph graph;
	struct tw_labels labels;
	struct tw_buffer out;
	struct tw_label current; // the function whose costs are being written
	// A name is spelled out once, and is a number from then on. These map its hash to that.
	struct tw_map objects, files, functions;
	TW_VEC(tw_time) inclusive; // by function: what the calls written so far add up to
};

static void free_callgrind(struct callgrind *writer)
{
	tw_call_graph_free(&writer->graph);
	tw_labels_free(&writer->labels);
	tw_buffer_free(&writer->out);
	tw_map_free(&writer->objects);
	tw_map_free(&writer->files);
	tw_map_free(&writer->functions);
	tw_vec_free(&writer->inclusive);
}

static void add_name(struct tw_buffer *out, const char *key, struct tw_map *names, const char *name)
{
	uint64_t *number = tw_map_insert(names, tw_hash_bytes(name, strlen(name)));
	if (!number) {
		out->failed = true;
	} else if (*number) {
		tw_buffer_format(out, "%s=(%" PRIu64 ")\n", key, *number);
	} else {
		*number = names->len;
		tw_buffer_format(out, "%s=(%" PRIu64 ") %s\n", key, *number, *name ? name : "???");
	}
}

static void add_function(struct callgrind *writer, const struct tw_label *label)
{
	writer->current = *label;
	tw_buffer_format(&writer->out, "\n");
	add_name(&writer->out, "ob", &writer->objects, label->image);
	add_name(&writer->out, "fl", &writer->files, label->file);
	add_name(&writer->out, "fn", &writer->functions, label->name);
}

static void add_callee(struct callgrind *writer, const struct tw_label *label)
{
	if (strcmp(label->image, writer->current.image) != 0)
		add_name(&writer->out, "cob", &writer->objects, label->image);
	if (strcmp(label->file, writer->current.file) != 0)
		add_name(&writer->out, "cfl", &writer->files, label->file);
	add_name(&writer->out, "cfn", &writer->functions, label->name);
}

static bool has_two_events(const struct tw_export *job)
{
	return tw_timeline_unit(job->timeline) == TW_UNIT_NS && tw_export_counts_instructions(job);
}

static void add_costs(struct callgrind *writer, uint64_t time, uint64_t instructions)
{
	tw_buffer_format(&writer->out, " %" PRIu64, time);
	if (has_two_events(writer->job))
		tw_buffer_format(&writer->out, " %" PRIu64, instructions);
	tw_buffer_format(&writer->out, "\n");
}

static void add_header(struct callgrind *writer)
{
	const struct tw_timeline *timeline = writer->job->timeline;
	const char *command = tw_timeline_recording(timeline)->setup.command;
	struct tw_buffer *out = &writer->out;
	tw_buffer_format(out, "# callgrind format\nversion: 1\ncreator: tickwise\n");
	if (command) {
		tw_buffer_format(out, "cmd: ");
		tw_add_printable(out, command);
		tw_buffer_format(out, "\n");
	}
	tw_buffer_format(out, "desc: Clock: %s\npositions: line\nevents: %s%s\nsummary:",
			 tw_show_clock(timeline, false).text,
			 tw_unit_name(tw_timeline_unit(timeline)),
			 has_two_events(writer->job) ? " instructions" : "");
	uint64_t time = 0, instructions = 0;
	tw_vec_each(cost, &writer->graph.profile.functions) {
		time += tw_whole_units(cost->self);
		instructions += cost->instructions;
	}
	add_costs(writer, time, instructions);
}

static bool add_call(struct callgrind *writer, const struct tw_edge *edge, uint32_t line,
		     struct tw_error *err)
{
	uint32_t index;
	if (!tw_labels_index(&writer->labels, edge->callee, &index, err))
		return false;
	if (!tw_vec_fill(&writer->inclusive, (size_t)edge->callee + 1))
		return tw_fail_memory(err);
	const struct tw_label *callee = &writer->labels.list.items[index];
	add_callee(writer, callee);
	// Readers would take the cost of 0 calls for the caller's own. That is a call whose entry
	// came before the trace, and it did happen.
	tw_buffer_format(&writer->out, "calls=%" PRIu64 " %u\n%u", TW_MAX(edge->calls, 1),
			 callee->line, line);
	add_costs(writer, tw_whole_part(&writer->inclusive.items[edge->callee], edge->outermost),
		  edge->outermost_instructions);
	return tw_export_spill(writer->job, &writer->out, err);
}

static bool add_calls(struct callgrind *writer, struct tw_error *err)
{
	add_function(writer, &(struct tw_label){ .name = ROOT_NAME, .image = "", .file = "" });
	tw_vec_each(root, &writer->graph.roots)
		if (!add_call(writer, root, 0, err))
			return false;
	uint32_t last_caller = UINT32_MAX;
	tw_vec_each(edge, &writer->graph.edges) {
		uint32_t index;
		if (!tw_labels_index(&writer->labels, edge->caller, &index, err))
			return false;
		const struct tw_label *caller = &writer->labels.list.items[index];
		if (edge->caller != last_caller)
			add_function(writer, caller);
		last_caller = edge->caller;
		if (!add_call(writer, edge, tw_own_line(&writer->labels, caller, edge->call_site),
			      err))
			return false;
	}
	return true;
}

// The lines never get more than the function's own cost, and its first line gets what they leave.
static void add_lines(struct callgrind *writer, uint32_t index, const tw_line_costs *lines,
		      size_t *next)
{
	const struct tw_label *label = &writer->labels.list.items[index];
	const struct tw_cost *cost = &writer->graph.profile.functions.items[label->function];
	uint64_t instructions_left = cost->instructions;
	tw_time spent = 0;
	add_function(writer, label);
	for (; *next < lines->len && lines->items[*next].label == index; ++*next) {
		const struct tw_line_cost *line = &lines->items[*next];
		uint64_t instructions = TW_MIN(line->instructions, instructions_left);
		tw_time time = TW_MIN(tw_time_round(line->time), cost->self - spent);
		instructions_left -= instructions;
		tw_buffer_format(&writer->out, "%u", line->line);
		add_costs(writer, tw_whole_part(&spent, time), instructions);
	}
	tw_buffer_format(&writer->out, "%u", label->line);
	add_costs(writer, tw_whole_part(&spent, cost->self - spent), instructions_left);
}

// Every function has been called by now, so it has a label.
static bool add_self_costs(struct callgrind *writer, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_line_costs lines = { 0 };
	if (!tw_line_costs_build(writer->job, &writer->labels, &lines, err))
		return false;
	size_t next = 0;
	for (uint32_t index = 0; index < writer->labels.list.len; index++) {
		add_lines(writer, index, &lines, &next);
		if (!tw_export_spill(writer->job, &writer->out, err))
			return false;
	}
	return true;
}

bool tw_export_callgrind(const struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(free_callgrind) struct callgrind writer = {
		.job = job,
		.labels.functions = tw_timeline_functions(job->timeline),
	};
	if (!tw_call_graph_build(job->timeline, job->filter, true, &writer.graph, err))
		return false;
	add_header(&writer);
	return add_calls(&writer, err) && add_self_costs(&writer, err) &&
	       tw_export_flush(job, &writer.out, err);
}
