/* pprof.c: call stacks as pprof's gzipped profile.proto, with field numbers from that file.
 *
 * Each function has one location, and both have the id of the function's label. */
#include "analysis/profile/stacks.h"
#include "analysis/rows/fields.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "image/elf/build_id.h"
#include "output/export/deflate.h"
#include "output/export/export.h"
#include "output/export/protobuf.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,
};
enum { VALUE_TYPE = 1, VALUE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2 };
enum {
	MAPPING_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_FILES = 8,
	MAPPING_HAS_LINES = 9,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4, FUNCTION_LINE = 5 };

struct pprof_writer {
	struct tw_export *job;
	struct tw_buffer plain; // not compressed yet
	struct tw_deflate deflate;
	struct tw_map mappings; // from a pointer to an image to its mapping's id
	uint64_t strings;       // the length of the string table
	bool has_time, has_instructions;
};

static void free_writer(struct pprof_writer *writer)
{
	tw_buffer_free(&writer->plain);
	tw_deflate_free(&writer->deflate);
	tw_map_free(&writer->mappings);
}

static bool compress_pending(struct pprof_writer *writer, struct tw_error *err)
{
	tw_deflate(&writer->deflate, &writer->plain, &writer->job->out, false);
	return tw_export_flush_if_full(writer->job, err);
}

// Returns its index in the string table. That is a top-level field, so no message may be open.
static uint64_t add_string(struct pprof_writer *writer, const char *text)
{
	tw_proto_text(&writer->plain, PROFILE_STRING, text);
	return writer->strings++;
}

static uint64_t add_value_type(struct pprof_writer *writer, unsigned field, const char *type,
			       const char *unit)
{
	uint64_t type_index = add_string(writer, type), unit_index = add_string(writer, unit);
	size_t message = tw_proto_open(&writer->plain, field);
	tw_proto_number(&writer->plain, VALUE_TYPE, type_index);
	tw_proto_number(&writer->plain, VALUE_UNIT, unit_index);
	tw_proto_close(&writer->plain, message);
	return type_index;
}

static void add_header(struct pprof_writer *writer)
{
	const struct tw_timeline *timeline = writer->job->timeline;
	struct tw_buffer *out = &writer->plain;
	add_string(writer, "");
	uint64_t default_type = add_value_type(writer, PROFILE_SAMPLE_TYPE, "calls", "count");
	if (writer->has_instructions)
		default_type = add_value_type(writer, PROFILE_SAMPLE_TYPE, "instructions", "count");
	if (writer->has_time)
		default_type = add_value_type(writer, PROFILE_SAMPLE_TYPE, "time", "nanoseconds");
	tw_proto_number(out, PROFILE_DEFAULT_TYPE, default_type);
	// Nothing is sampled, but pprof merges only profiles that agree on a period.
	add_value_type(writer, PROFILE_PERIOD_TYPE, "calls", "count");
	tw_proto_number(out, PROFILE_PERIOD, 1);
	tw_proto_number(out, PROFILE_COMMENT,
			add_string(writer, tw_show_clock(timeline, false).text));
	tw_proto_number(out, PROFILE_TIME,
			tw_recording_wall_ns(tw_timeline_recording(timeline),
					     tw_timeline_origin(timeline)));
}

static bool add_sample(struct pprof_writer *writer, const tw_stacks *stacks, uint32_t index,
		       struct tw_error *err)
{
	const struct tw_stack *stack = &stacks->items[index];
	struct tw_buffer *out = &writer->plain;
	size_t sample = tw_proto_open(out, PROFILE_SAMPLE);
	size_t packed = tw_proto_open(out, SAMPLE_LOCATIONS);
	for (uint32_t at = index; at != TW_NO_PATH; at = stacks->items[at].parent) {
		const struct tw_label *label =
			tw_label_of(&writer->job->labels, stacks->items[at].function);
		if (!label)
			return tw_fail_memory(err);
		tw_buffer_varint(out, label->id);
	}
	tw_proto_close(out, packed);
	packed = tw_proto_open(out, SAMPLE_VALUES);
	tw_buffer_varint(out, stack->calls);
	if (writer->has_instructions)
		tw_buffer_varint(out, writer->has_time ? stack->instructions : stack->self);
	if (writer->has_time)
		tw_buffer_varint(out, stack->self);
	tw_proto_close(out, packed);
	tw_proto_close(out, sample);
	return compress_pending(writer, err);
}

static void add_mapping(struct pprof_writer *writer, uint64_t id, const struct tw_image *image,
			const char *name)
{
	uint64_t file = add_string(writer, name);
	uint64_t build_id = add_string(writer, tw_build_id_show(tw_image_build_id(image)).text);
	struct tw_buffer *out = &writer->plain;
	size_t mapping = tw_proto_open(out, PROFILE_MAPPING);
	tw_proto_number(out, MAPPING_ID, id);
	tw_proto_number(out, MAPPING_FILE, file);
	tw_proto_number(out, MAPPING_BUILD_ID, build_id);
	// These keep pprof from looking for the binary to symbolize it again.
	tw_proto_number(out, MAPPING_HAS_FUNCTIONS, true);
	tw_proto_number(out, MAPPING_HAS_FILES, true);
	tw_proto_number(out, MAPPING_HAS_LINES, true);
	tw_proto_close(out, mapping);
}

static void add_location(struct tw_buffer *out, uint64_t id, uint64_t mapping, uint32_t number)
{
	size_t location = tw_proto_open(out, PROFILE_LOCATION);
	tw_proto_number(out, LOCATION_ID, id);
	tw_proto_number(out, LOCATION_MAPPING, mapping);
	size_t line = tw_proto_open(out, LOCATION_LINE);
	tw_proto_number(out, LINE_FUNCTION, id);
	tw_proto_number(out, LINE_NUMBER, number);
	tw_proto_close(out, line);
	tw_proto_close(out, location);
}

static bool add_function(struct pprof_writer *writer, const struct tw_label *label,
			 struct tw_error *err)
{
	const struct tw_image *image =
		tw_functions_get(writer->job->labels.functions, label->function).image;
	uint64_t *mapping = tw_map_insert(&writer->mappings, (uintptr_t)image);
	if (!mapping)
		return tw_fail_memory(err);
	if (image && !*mapping) {
		*mapping = label->id;
		add_mapping(writer, label->id, image, label->image);
	}
	struct tw_buffer *out = &writer->plain;
	add_location(out, label->id, *mapping, label->line);

	uint64_t name = add_string(writer, label->name), file = add_string(writer, label->file);
	size_t function = tw_proto_open(out, PROFILE_FUNCTION);
	tw_proto_number(out, FUNCTION_ID, label->id);
	tw_proto_number(out, FUNCTION_NAME, name);
	tw_proto_number(out, FUNCTION_FILE, file);
	tw_proto_number(out, FUNCTION_LINE, label->line);
	tw_proto_close(out, function);
	return compress_pending(writer, err);
}

bool tw_export_pprof(struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_stacks stacks = { 0 };
	tw_cleanup(free_writer) struct pprof_writer writer = {
		.job = job,
		.has_time = tw_timeline_unit(job->timeline) == TW_UNIT_NS,
		.has_instructions = tw_counts_instructions(job->timeline),
	};
	unsigned losses;
	tw_cleanup(tw_buffer_free) struct tw_buffer partial = { 0 };
	if (!tw_stacks_build(job->timeline, job->filter, &stacks, err) ||
	    !tw_export_losses(job, &losses, &partial, err))
		return false;
	add_header(&writer);
	if (partial.len)
		tw_proto_number(&writer.plain, PROFILE_COMMENT,
				add_string(&writer, (const char *)partial.data));
	for (uint32_t i = 0; i < stacks.len; i++)
		if (!add_sample(&writer, &stacks, i, err))
			return false;
	tw_vec_each(label, &job->labels.list)
		if (!add_function(&writer, label, err))
			return false;
	tw_deflate(&writer.deflate, &writer.plain, &job->out, true);
	return true;
}
