/* encode.c: writes a summary as sections of LEB128 numbers, and compresses it. */
#include "decoder/summary/stored.h"

#include "base/cleanup.h"
#include "base/map.h"

#include <string.h>
#include <zstd.h>

// The program may have to wait while a summary is saved.
#define COMPRESSION_LEVEL 1

struct summary_encoder {
	const struct tw_summary *summary;
	const struct tw_recording *recording;
	struct tw_functions *functions;
	struct tw_buffer sections[TW_SECTION_RANGES + 1];
	struct tw_map images;     // from a tw_image, or the hash of a name, to its number
	TW_VEC(uint32_t) numbers; // by function; 0 if it has none yet
	uint32_t numbered;
	bool failed;
};

static void free_encoder(struct summary_encoder *encoder)
{
	for (size_t i = 0; i < TW_COUNT(encoder->sections); i++)
		tw_buffer_free(&encoder->sections[i]);
	tw_map_free(&encoder->images);
	tw_vec_free(&encoder->numbers);
}

#define PUT(out, ...) \
	put_all(out, (const uint64_t[]){ __VA_ARGS__ }, TW_COUNT(((uint64_t[]){ __VA_ARGS__ })))

static void put_all(struct tw_buffer *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		tw_buffer_varint(out, numbers[i]);
}

static void put_wide(struct tw_buffer *out, unsigned __int128 number)
{
	PUT(out, (uint64_t)number, (uint64_t)(number >> 64));
}

static void put_text(struct tw_buffer *out, const char *text)
{
	tw_buffer_add(out, text, strlen(text) + 1);
}

// The id by which the recording knows an image, which need not be the image's own build-id.
static struct tw_build_id recorded_id(const struct tw_recording *recording, struct tw_image *image)
{
	tw_vec_each(object, &recording->objects)
		if (!strcmp((*object)->name, tw_image_name(image)) &&
		    (*object)->load(*object) == image)
			return (*object)->build_id;
	return (struct tw_build_id){ 0 };
}

// Images are numbered from 1, and 0 is none. Of a null `image` only the name is known.
static uint64_t number_image(struct summary_encoder *encoder, struct tw_image *image,
			     const char *name)
{
	if (!image && !*name)
		return 0;
	uint64_t *number = tw_map_insert(
		&encoder->images, image ? (uintptr_t)image : tw_hash_bytes(name, strlen(name)));
	encoder->failed |= !number;
	if (!number || *number)
		return number ? *number : 0;
	struct tw_buffer *out = &encoder->sections[TW_SECTION_IMAGES];
	struct tw_build_id id =
		image ? recorded_id(encoder->recording, image) : (struct tw_build_id){ 0 };
	put_text(out, name);
	PUT(out, id.len);
	tw_buffer_add(out, id.bytes, id.len);
	return *number = encoder->images.len;
}

static void put_histogram(struct tw_buffer *out, const struct tw_call_histogram *histogram)
{
	const struct tw_call_moments *moments = &histogram->moments;
	PUT(out, moments->untimed, histogram->buckets.len);
	if (!histogram->buckets.len)
		return;
	PUT(out, moments->min, moments->max);
	put_wide(out, moments->sum);
	put_wide(out, moments->squares);
	put_wide(out, moments->uncertainty);
	uint32_t next = 0;
	tw_vec_each(count, &histogram->buckets) {
		PUT(out, count->bucket - next, count->calls);
		next = count->bucket + 1;
	}
}

// Functions are numbered from 1 as they are first mentioned, and 0 is an unknown caller.
static uint64_t number_function(struct summary_encoder *encoder, uint32_t function)
{
	if (function == TW_NO_CALLER)
		return 0;
	if (encoder->numbers.items[function])
		return encoder->numbers.items[function];
	const struct tw_summary *summary = encoder->summary;
	struct tw_function code = tw_functions_get(encoder->functions, function);
	struct tw_cost cost = function < summary->costs.len ? summary->costs.items[function]
							    : (struct tw_cost){ 0 };
	struct tw_buffer *out = &encoder->sections[TW_SECTION_FUNCTIONS];
	uint64_t image = number_image(encoder, code.image,
				      tw_function_image_name(encoder->functions, function));
	put_text(out, tw_function_name(encoder->functions, function));
	PUT(out, image, code.address, cost.spans, cost.calls, cost.instructions, cost.self,
	    cost.total, cost.whole);
	put_wide(out, (unsigned __int128)cost.whole_time);
	put_histogram(out, function < summary->histograms.len ? &summary->histograms.items[function]
							      : &(struct tw_call_histogram){ 0 });
	return encoder->numbers.items[function] = ++encoder->numbered;
}

static void put_totals(struct tw_buffer *out, const struct tw_summary *summary)
{
	const struct tw_totals *totals = &summary->totals;
	PUT(out, summary->unit == TW_UNIT_INSTRUCTIONS, summary->began, summary->time,
	    summary->threads, summary->regions, summary->ending, summary->bytes,
	    summary->knows_off_cpu, summary->lacks_stacks, totals->instructions, totals->branches,
	    totals->calls, totals->returns, totals->cycles, totals->stamps, totals->user_time,
	    TW_GAP_KINDS);
	put_all(out, totals->gaps, TW_GAP_KINDS);
}

static void put_address(struct summary_encoder *encoder, struct tw_code_address at)
{
	uint64_t image = number_image(encoder, at.image, at.image ? tw_image_name(at.image) : "");
	PUT(&encoder->sections[TW_SECTION_RANGES], image, at.address);
}

static void put_sections(struct summary_encoder *encoder)
{
	const struct tw_summary *summary = encoder->summary;
	put_totals(&encoder->sections[TW_SECTION_TOTALS], summary);
	for (uint32_t function = 0; function < summary->costs.len; function++)
		if (summary->costs.items[function].spans)
			number_function(encoder, function);
	tw_vec_each(edge, &summary->edges) {
		uint64_t caller = number_function(encoder, edge->caller);
		uint64_t callee = number_function(encoder, edge->callee);
		PUT(&encoder->sections[TW_SECTION_EDGES], caller, callee, edge->call_site,
		    edge->calls, edge->total, edge->outermost, edge->outermost_instructions);
	}
	tw_vec_each(stack, &summary->stacks) {
		uint64_t back = stack->parent == TW_NO_PATH
					? 0
					: stack - summary->stacks.items - stack->parent;
		uint64_t function = number_function(encoder, stack->function);
		PUT(&encoder->sections[TW_SECTION_STACKS], back << 1 | stack->tail, function,
		    stack->calls, stack->cut, stack->instructions, stack->self);
	}
	tw_vec_each(range, &summary->ranges.list) {
		put_address(encoder, range->start);
		put_address(encoder, range->to);
		PUT(&encoder->sections[TW_SECTION_RANGES], range->instructions, range->kind,
		    range->flags, range->executions);
	}
}

bool tw_summary_encode(const struct tw_summary *summary, const struct tw_recording *recording,
		       struct tw_functions *functions, struct tw_buffer *out, struct tw_error *err)
{
	tw_cleanup(free_encoder) struct summary_encoder encoder = { .summary = summary,
								    .recording = recording,
								    .functions = functions };
	if (!tw_vec_fill(&encoder.numbers, tw_functions_count(functions)))
		return tw_fail_memory(err);
	put_sections(&encoder);
	tw_cleanup(tw_buffer_free) struct tw_buffer plain = { 0 };
	PUT(&plain, TW_SUMMARY_VERSION);
	for (size_t kind = TW_SECTION_TOTALS; kind < TW_COUNT(encoder.sections); kind++) {
		struct tw_buffer *section = &encoder.sections[kind];
		encoder.failed |= section->failed;
		PUT(&plain, kind, section->len);
		tw_buffer_add(&plain, section->data, section->len);
		tw_buffer_free(section);
	}
	size_t room = ZSTD_compressBound(plain.len);
	uint8_t *packed = encoder.failed || plain.failed ? NULL : tw_buffer_room(out, room);
	size_t len =
		packed ? ZSTD_compress(packed, room, plain.data, plain.len, COMPRESSION_LEVEL) : 0;
	if (!packed || ZSTD_isError(len))
		return tw_fail_memory(err);
	out->len += len;
	return true;
}
