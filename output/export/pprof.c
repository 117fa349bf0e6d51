/* pprof.c: call stacks as pprof's gzipped profile.proto, with field numbers from that file.
 *
 * Each function has one location, with the same id. */
#include "base/cleanup.h"
#include "base/map.h"
#include "output/export/deflate.h"
#include "output/export/protobuf.h"
#include "output/export/stacks.h"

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

struct pprof {
	const struct tw_export *job;
	struct tw_labels labels;
	struct tw_buffer plain, packed;
	struct tw_deflate deflate;
	struct tw_map mappings; // an image's address in memory to its id
	uint64_t strings;
	bool has_time, has_instructions;
};

static void free_pprof(struct pprof *writer)
{
	tw_labels_free(&writer->labels);
	tw_buffer_free(&writer->plain);
	tw_buffer_free(&writer->packed);
	tw_deflate_free(&writer->deflate);
	tw_map_free(&writer->mappings);
}

static bool spill(struct pprof *writer, struct tw_error *err)
{
	tw_deflate(&writer->deflate, &writer->plain, &writer->packed, false);
	return tw_export_spill(writer->job, &writer->packed, err);
}

// Gives the string's index. It is a field of the profile, so no other message may be open.
static uint64_t add_string(struct pprof *writer, const char *text)
{
	tw_proto_text(&writer->plain, PROFILE_STRING, text);
	return writer->strings++;
}

static uint64_t add_value_type(struct pprof *writer, unsigned field, const char *type,
			       const char *unit)
{
	uint64_t type_index = add_string(writer, type), unit_index = add_string(writer, unit);
	size_t message = tw_proto_open(&writer->plain, field);
	tw_proto_number(&writer->plain, VALUE_TYPE, type_index);
	tw_proto_number(&writer->plain, VALUE_UNIT, unit_index);
	tw_proto_close(&writer->plain, message);
	return type_index;
}

static void add_header(struct pprof *writer)
{
	const struct tw_timeline *timeline = writer->job->timeline;
	struct tw_buffer *out = &writer->plain;
	add_string(writer, "");
	uint64_t main_type = add_value_type(writer, PROFILE_SAMPLE_TYPE, "calls", "count");
	if (writer->has_instructions)
		main_type = add_value_type(writer, PROFILE_SAMPLE_TYPE, "instructions", "count");
	if (writer->has_time)
		main_type = add_value_type(writer, PROFILE_SAMPLE_TYPE, "time", "nanoseconds");
	tw_proto_number(out, PROFILE_DEFAULT_TYPE, main_type);
	// Nothing is sampled, but pprof merges only profiles that agree on a period.
	add_value_type(writer, PROFILE_PERIOD_TYPE, "calls", "count");
	tw_proto_number(out, PROFILE_PERIOD, 1);
	tw_proto_number(out, PROFILE_COMMENT,
			add_string(writer, tw_show_clock(timeline, false).text));
	tw_proto_number(out, PROFILE_TIME,
			tw_recording_wall_ns(tw_timeline_recording(timeline),
					     tw_timeline_origin(timeline)));
}

static bool add_sample(void *context, const struct tw_stack *stack, struct tw_error *err)
{
	struct pprof *writer = context;
	struct tw_buffer *out = &writer->plain;
	size_t sample = tw_proto_open(out, PROFILE_SAMPLE);
	size_t packed = tw_proto_open(out, SAMPLE_LOCATIONS);
	for (size_t i = 0; i < stack->len; i++)
		tw_proto_varint(out, stack->frames[i] + 1);
	tw_proto_close(out, packed);
	packed = tw_proto_open(out, SAMPLE_VALUES);
	tw_proto_varint(out, stack->calls);
	if (writer->has_instructions)
		tw_proto_varint(out, writer->has_time ? stack->instructions : stack->self);
	if (writer->has_time)
		tw_proto_varint(out, stack->self);
	tw_proto_close(out, packed);
	tw_proto_close(out, sample);
	return spill(writer, err);
}

static void add_mapping(struct pprof *writer, uint64_t id, const struct tw_image *image,
			const char *name)
{
	struct tw_build_id build_id = tw_image_build_id(image);
	char hex[2 * sizeof(build_id.bytes) + 1] = "";
	for (size_t i = 0; i < build_id.len; i++)
		sprintf(hex + 2 * i, "%02x", build_id.bytes[i]);
	uint64_t file = add_string(writer, name), build = add_string(writer, hex);

	struct tw_buffer *out = &writer->plain;
	size_t mapping = tw_proto_open(out, PROFILE_MAPPING);
	tw_proto_number(out, MAPPING_ID, id);
	tw_proto_number(out, MAPPING_FILE, file);
	tw_proto_number(out, MAPPING_BUILD_ID, build);
	// These keep pprof from seeking the file to name its functions anew.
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

static bool add_function(struct pprof *writer, uint64_t id, const struct tw_label *label,
			 struct tw_error *err)
{
	const struct tw_image *image =
		tw_functions_get(writer->labels.functions, label->function).image;
	uint64_t *mapping = tw_map_insert(&writer->mappings, (uintptr_t)image);
	if (!mapping)
		return tw_fail_memory(err);
	if (image && !*mapping) {
		*mapping = id;
		add_mapping(writer, id, image, label->image);
	}
	struct tw_buffer *out = &writer->plain;
	add_location(out, id, *mapping, label->line);

	uint64_t name = add_string(writer, label->name), file = add_string(writer, label->file);
	size_t function = tw_proto_open(out, PROFILE_FUNCTION);
	tw_proto_number(out, FUNCTION_ID, id);
	tw_proto_number(out, FUNCTION_NAME, name);
	tw_proto_number(out, FUNCTION_FILE, file);
	tw_proto_number(out, FUNCTION_LINE, label->line);
	tw_proto_close(out, function);
	return spill(writer, err);
}

bool tw_export_pprof(const struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(free_pprof) struct pprof writer = {
		.job = job,
		.labels.functions = tw_timeline_functions(job->timeline),
		.has_time = tw_timeline_unit(job->timeline) == TW_UNIT_NS,
		.has_instructions = tw_export_counts_instructions(job),
	};
	add_header(&writer);
	if (!tw_export_stacks(job, &writer.labels, add_sample, &writer, err))
		return false;
	for (size_t i = 0; i < writer.labels.list.len; i++)
		if (!add_function(&writer, i + 1, &writer.labels.list.items[i], err))
			return false;
	tw_deflate(&writer.deflate, &writer.plain, &writer.packed, true);
	return tw_export_flush(job, &writer.packed, err);
}
