/* callgrind.c: a line profile in callgrind's format, for KCachegrind and callgrind_annotate.
 *
 * These readers take a function's inclusive cost from the calls to it, so the outermost functions
 * are given a caller, [all]. */
#include "analysis/code/line_profile.h"
#include "analysis/rows/fields.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "output/export/export.h"

#include <inttypes.h>
#include <string.h>

struct callgrind_writer {
	struct tw_export *job;
	bool two_events;         // time, then instructions
	struct tw_label current; // the function whose costs are being written
	// Name compression: a name is written once, and then its number. These map its hash to
	// that.
	struct tw_map objects, files, functions;
};

static void free_writer(struct callgrind_writer *writer)
{
	tw_map_free(&writer->objects);
	tw_map_free(&writer->files);
	tw_map_free(&writer->functions);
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

static void begin_function(struct callgrind_writer *writer, const struct tw_label *label)
{
	struct tw_buffer *out = &writer->job->out;
	writer->current = *label;
	tw_buffer_format(out, "\n");
	add_name(out, "ob", &writer->objects, label->image);
	add_name(out, "fl", &writer->files, label->file);
	add_name(out, "fn", &writer->functions, label->name);
}

static void add_costs(struct callgrind_writer *writer, uint64_t time, uint64_t instructions)
{
	tw_buffer_format(&writer->job->out, " %" PRIu64, time);
	if (writer->two_events)
		tw_buffer_format(&writer->job->out, " %" PRIu64, instructions);
	tw_buffer_format(&writer->job->out, "\n");
}

static void add_header(struct callgrind_writer *writer, const struct tw_line_profile *profile,
		       const char *partial)
{
	const struct tw_timeline *timeline = writer->job->timeline;
	const char *command = tw_timeline_recording(timeline)->setup.command;
	struct tw_buffer *out = &writer->job->out;
	tw_buffer_format(out, "# callgrind format\nversion: 1\ncreator: tickwise\n");
	if (command) {
		tw_buffer_format(out, "cmd: ");
		tw_add_printable(out, command);
		tw_buffer_format(out, "\n");
	}
	if (partial)
		tw_buffer_format(out, "desc: Partial: %s\n", partial);
	tw_buffer_format(out, "desc: Clock: %s\npositions: line\nevents: %s%s\nsummary:",
			 tw_show_clock(timeline, false).text,
			 tw_unit_name(tw_timeline_unit(timeline)),
			 writer->two_events ? " instructions" : "");
	add_costs(writer, profile->time, profile->instructions);
}

// Writes a cost line: the inclusive cost of `call`, or a self cost if that is null.
static bool add_line(struct callgrind_writer *writer, const struct tw_line_cost *cost,
		     const struct tw_line_call *call, struct tw_error *err)
{
	struct tw_buffer *out = &writer->job->out;
	const struct tw_label *label;
	if (cost->function != writer->current.function) {
		if (!(label = tw_label_of(&writer->job->labels, cost->function)))
			return tw_fail_memory(err);
		begin_function(writer, label);
	}
	if (call) {
		if (!(label = tw_label_of(&writer->job->labels, call->callee)))
			return tw_fail_memory(err);
		if (strcmp(label->image, writer->current.image) != 0)
			add_name(out, "cob", &writer->objects, label->image);
		if (strcmp(label->file, writer->current.file) != 0)
			add_name(out, "cfl", &writer->files, label->file);
		add_name(out, "cfn", &writer->functions, label->name);
		// A call that began before the trace has a count of 0, but readers would then take
		// its cost for the caller's self cost.
		tw_buffer_format(out, "calls=%" PRIu64 " %u\n", TW_MAX(call->count, 1),
				 label->line);
	}
	tw_buffer_format(out, "%u", cost->line);
	add_costs(writer, cost->time, cost->instructions);
	return tw_export_flush_if_full(writer->job, err);
}

bool tw_export_callgrind(struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(tw_line_profile_free) struct tw_line_profile profile = { 0 };
	tw_cleanup(free_writer) struct callgrind_writer writer = {
		.job = job,
		.two_events = tw_timeline_unit(job->timeline) == TW_UNIT_NS &&
			      tw_counts_instructions(job->timeline),
	};
	unsigned losses;
	tw_cleanup(tw_buffer_free) struct tw_buffer partial = { 0 };
	if (!tw_line_profile_build(job->timeline, job->filter, &profile, err) ||
	    !tw_export_losses(job, &losses, &partial, err))
		return false;
	add_header(&writer, &profile, (const char *)partial.data);
	begin_function(&writer, &(struct tw_label){ "[all]", "", "", .function = TW_NO_CALLER });
	tw_vec_each(call, &profile.calls)
		if (!add_line(&writer, &call->cost, call, err))
			return false;
	writer.current.function = TW_NO_CALLER; // self costs begin a block of their own
	tw_vec_each(cost, &profile.lines)
		if (!add_line(&writer, cost, NULL, err))
			return false;
	return true;
}
