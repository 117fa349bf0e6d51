/* decode.c: reads a stored summary, which is untrusted. A bad value sets its cursor's `overrun`. */
#include "decoder/summary/stored.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/limits.h"
#include "base/map.h"
#include "image/elf/build_id.h"

#include <zstd.h>

struct stored_image {
	const char *name;
	struct tw_object *object; // null if the recording has no mapping of it
};

struct summary_decoder {
	const struct tw_recording *recording;
	struct tw_functions *functions;
	struct tw_summary *out;
	struct tw_error *err;
	struct tw_map objects; // by the hash of an id
	TW_VEC(struct stored_image) images;
	TW_VEC(uint32_t) numbers;    // in `functions`, by the stored number less one
	uint64_t range_instructions; // the lengths of all ranges
};

static void free_decoder(struct summary_decoder *decoder)
{
	tw_map_free(&decoder->objects);
	tw_vec_free(&decoder->images);
	tw_vec_free(&decoder->numbers);
}

static uint64_t take_up_to(struct tw_cursor *in, uint64_t most)
{
	uint64_t number = tw_cursor_varint(in);
	in->overrun |= number > most;
	return number > most ? 0 : number;
}

static tw_time take_time(struct tw_cursor *in)
{
	return (tw_time)take_up_to(in, TW_TIME_MAX);
}

static unsigned __int128 take_wide(struct tw_cursor *in)
{
	uint64_t low = tw_cursor_varint(in);
	return (unsigned __int128)tw_cursor_varint(in) << 64 | low;
}

// Gives TW_NO_CALLER for the number 0.
static uint32_t take_caller(const struct summary_decoder *decoder, struct tw_cursor *in)
{
	uint64_t number = take_up_to(in, decoder->numbers.len);
	return number ? decoder->numbers.items[number - 1] : TW_NO_CALLER;
}

static uint32_t take_function(const struct summary_decoder *decoder, struct tw_cursor *in)
{
	uint32_t function = take_caller(decoder, in);
	in->overrun |= function == TW_NO_CALLER;
	return function;
}

// Each of these reads one row of its section. They fail only for lack of memory.

static bool read_totals(struct summary_decoder *decoder, struct tw_cursor *in)
{
	struct tw_summary *out = decoder->out;
	struct tw_totals *totals = &out->totals;
	out->unit = take_up_to(in, 1) ? TW_UNIT_INSTRUCTIONS : TW_UNIT_NS;
	uint64_t *run[] = { &out->began, &out->time, &out->threads, &out->regions };
	for (size_t i = 0; i < TW_COUNT(run); i++)
		*run[i] = tw_cursor_varint(in);
	uint64_t ending = tw_cursor_varint(in);
	out->ending = ending <= TW_REASON_FULL ? ending : TW_REASON_UNKNOWN;
	out->bytes = tw_cursor_varint(in);
	out->knows_off_cpu = take_up_to(in, 1);
	out->lacks_stacks = take_up_to(in, 1);
	uint64_t *counts[] = { &totals->instructions, &totals->branches, &totals->calls,
			       &totals->returns,      &totals->cycles,   &totals->stamps };
	for (size_t i = 0; i < TW_COUNT(counts); i++)
		*counts[i] = tw_cursor_varint(in);
	totals->user_time = take_time(in);
	for (uint64_t kind = 0, kinds = take_up_to(in, tw_cursor_left(in)); kind < kinds; kind++)
		totals->gaps[kind && kind < TW_GAP_KINDS ? kind : TW_GAP_LOST] +=
			tw_cursor_varint(in);
	tw_cursor_take(in, tw_cursor_left(in)); // fields of a later release
	return true;
}

static bool read_image(struct summary_decoder *decoder, struct tw_cursor *in)
{
	struct stored_image image = { .name = tw_cursor_string(in) };
	struct tw_build_id id = { .len = take_up_to(in, sizeof(id.bytes)) };
	tw_cursor_read(in, id.bytes, id.len);
	uint64_t *object = tw_map_find(&decoder->objects, tw_hash_bytes(id.bytes, id.len));
	if (id.len && object && tw_build_id_equal(((struct tw_object *)*object)->build_id, id))
		image.object = (struct tw_object *)*object;
	return tw_vec_push(&decoder->images, image);
}

static bool find_function(struct summary_decoder *decoder, const char *name,
			  const struct stored_image *place, uint64_t address, uint32_t *out)
{
	struct tw_functions *functions = decoder->functions;
	for (*out = 0; !place && *out < TW_FUNCTION_FIRST; ++*out)
		if (!strcmp(name, tw_function_name(functions, *out)))
			return true;
	struct tw_image *image = place && place->object ? place->object->load(place->object) : NULL;
	uint32_t count = 0, symbol = image ? tw_image_symbol_at(image, address) : TW_NO_SYMBOL;
	const struct tw_symbol *symbols = image ? tw_image_symbols(image, &count) : NULL;
	if (symbol < count && symbols[symbol].address == address)
		return tw_functions_add_symbol(functions, image, symbol, out, decoder->err);
	if (!tw_functions_add_named(functions, name, out, decoder->err))
		return false;
	if (place)
		tw_functions_place_named(functions, *out, place->name);
	return true;
}

static bool read_histogram(struct tw_cursor *in, struct tw_call_histogram *sum)
{
	enum { BUCKETS = TW_HISTOGRAM_ROWS * TW_ROW_BUCKETS };
	tw_cleanup(tw_call_histogram_free) struct tw_call_histogram histogram = { 0 };
	struct tw_call_moments *moments = &histogram.moments;
	moments->untimed = tw_cursor_varint(in);
	uint64_t buckets = take_up_to(in, BUCKETS);
	if (buckets) {
		moments->min = take_time(in);
		moments->max = take_time(in);
		moments->sum = take_wide(in);
		moments->squares = take_wide(in);
		moments->uncertainty = take_wide(in);
	}
	for (uint32_t next = 0; buckets-- && !in->overrun;) {
		struct tw_bucket_count count = { .bucket = next + take_up_to(in, BUCKETS) };
		count.calls = take_up_to(in, UINT64_MAX - moments->calls - sum->moments.calls);
		in->overrun |=
			count.bucket >= BUCKETS || !count.calls || moments->min > moments->max;
		moments->calls += count.calls;
		next = count.bucket + 1;
		if (!tw_vec_push(&histogram.buckets, count))
			return false;
	}
	return in->overrun || tw_call_histogram_add(sum, &histogram);
}

// Functions that had their own symbols are one if only their name is left, so their figures add up.
static bool read_function(struct summary_decoder *decoder, struct tw_cursor *in)
{
	struct tw_summary *out = decoder->out;
	const char *name = tw_cursor_string(in);
	uint64_t image = take_up_to(in, decoder->images.len), address = tw_cursor_varint(in);
	uint32_t function;
	if (!find_function(decoder, name, image ? &decoder->images.items[image - 1] : NULL, address,
			   &function) ||
	    !tw_vec_push(&decoder->numbers, function) ||
	    !tw_vec_fill(&out->costs, (size_t)function + 1) ||
	    !tw_vec_fill(&out->histograms, (size_t)function + 1))
		return false;
	struct tw_cost *cost = &out->costs.items[function];
	cost->spans += tw_cursor_varint(in);
	cost->calls += tw_cursor_varint(in);
	cost->instructions += tw_cursor_varint(in);
	tw_time_add(&cost->self, take_time(in));
	tw_time_add(&cost->total, take_time(in));
	cost->whole += tw_cursor_varint(in);
	cost->whole_time += (double)take_wide(in);
	// A mean must be a tw_time.
	in->overrun |= cost->whole_time > (double)cost->whole * (double)(TW_TIME_MAX / 2);
	return read_histogram(in, &out->histograms.items[function]);
}

static bool read_edge(struct summary_decoder *decoder, struct tw_cursor *in)
{
	struct tw_edge edge = { .caller = take_caller(decoder, in) };
	edge.callee = take_function(decoder, in);
	edge.call_site = tw_cursor_varint(in);
	edge.calls = tw_cursor_varint(in);
	edge.total = take_time(in);
	edge.outermost = take_time(in);
	edge.outermost_instructions = tw_cursor_varint(in);
	return tw_vec_push(&decoder->out->edges, edge);
}

static bool read_stack(struct summary_decoder *decoder, struct tw_cursor *in)
{
	size_t index = decoder->out->stacks.len;
	uint64_t link = take_up_to(in, index << 1 | 1), back = link >> 1;
	struct tw_summary_stack stack = { .parent = back ? index - back : TW_NO_PATH,
					  .tail = back && link & 1 };
	stack.function = take_function(decoder, in);
	stack.calls = tw_cursor_varint(in);
	stack.cut = tw_cursor_varint(in);
	stack.instructions = tw_cursor_varint(in);
	stack.self = take_time(in);
	return tw_vec_push(&decoder->out->stacks, stack);
}

static struct tw_code_address take_address(const struct summary_decoder *decoder,
					   struct tw_cursor *in)
{
	uint64_t image = take_up_to(in, decoder->images.len);
	struct tw_object *object = image ? decoder->images.items[image - 1].object : NULL;
	return (struct tw_code_address){ object ? object->load(object) : NULL,
					 tw_cursor_varint(in) };
}

// Only a clock that counts instructions has ranges, so their time is not stored.
static bool read_range(struct summary_decoder *decoder, struct tw_cursor *in)
{
	struct tw_code_range range = { .start = take_address(decoder, in) };
	range.to = take_address(decoder, in);
	range.instructions = take_up_to(in, UINT32_MAX);
	range.kind = take_up_to(in, TW_BRANCH_IN_KERNEL);
	range.flags = take_up_to(in, TW_BRANCH_INDIRECT);
	range.executions =
		take_up_to(in, TW_TIME_MAX / TW_TIME_SCALE / TW_MAX(range.instructions, 1));
	// Readers decode each instruction of each range, so this bounds their work.
	decoder->range_instructions += range.instructions;
	in->overrun |= !range.instructions || !range.executions ||
		       decoder->range_instructions > TW_MAX_SUMMARY_BYTES;
	uint64_t instructions = range.executions * range.instructions;
	range.cost.time = range.cost.time_min = range.cost.time_max =
		(double)instructions * TW_TIME_SCALE;
	decoder->out->ranges.instructions += instructions;
	return tw_vec_push(&decoder->out->ranges.list, range);
}

static bool fail_damaged(const struct summary_decoder *decoder)
{
	return tw_fail(decoder->err, TW_BAD_INPUT, "copy the file again, or record again",
		       "the summary in %s is damaged", decoder->recording->path);
}

static bool read_sections(struct summary_decoder *decoder, struct tw_cursor in)
{
	static bool (*const readers[])(struct summary_decoder *, struct tw_cursor *) = {
		[TW_SECTION_TOTALS] = read_totals,      [TW_SECTION_IMAGES] = read_image,
		[TW_SECTION_FUNCTIONS] = read_function, [TW_SECTION_EDGES] = read_edge,
		[TW_SECTION_STACKS] = read_stack,       [TW_SECTION_RANGES] = read_range,
	};
	uint64_t version = tw_cursor_varint(&in);
	if (version > TW_SUMMARY_VERSION)
		return tw_fail(decoder->err, TW_BAD_INPUT, "upgrade tickwise",
			       "%s has a summary of version %lu; this release reads up to %d",
			       decoder->recording->path, version, TW_SUMMARY_VERSION);
	for (uint64_t last = 0; tw_cursor_left(&in) && !in.overrun;) {
		uint64_t kind = tw_cursor_varint(&in);
		struct tw_cursor rows = tw_cursor_slice(&in, tw_cursor_varint(&in));
		in.overrun |= kind <= last;
		last = kind;
		for (size_t count = 0;
		     !in.overrun && kind < TW_COUNT(readers) && tw_cursor_left(&rows);
		     in.overrun |= rows.overrun) {
			if (count++ == TW_MAX_SUMMARY_ROWS)
				return tw_fail(decoder->err, TW_LIMIT, "record less of the program",
					       "the summary in %s is past the limit of %s rows",
					       decoder->recording->path,
					       tw_show_count(TW_MAX_SUMMARY_ROWS).text);
			if (!readers[kind](decoder, &rows))
				return tw_fail_memory(decoder->err);
		}
	}
	return (version && !in.overrun && decoder->out->unit == decoder->recording->unit) ||
	       fail_damaged(decoder);
}

bool tw_summary_decode(const struct tw_recording *recording, struct tw_functions *functions,
		       struct tw_summary *out, struct tw_error *err)
{
	tw_cleanup(free_decoder) struct summary_decoder decoder = {
		.recording = recording, .functions = functions, .out = out, .err = err
	};
	const struct tw_buffer *packed = &recording->summary;
	unsigned long long len = ZSTD_getFrameContentSize(packed->data, packed->len);
	if (len == ZSTD_CONTENTSIZE_ERROR || len == ZSTD_CONTENTSIZE_UNKNOWN)
		return fail_damaged(&decoder);
	if (len > TW_MAX_SUMMARY_BYTES)
		return tw_fail(err, TW_LIMIT, "record less of the program",
			       "the summary in %s is past the limit of %s", recording->path,
			       tw_show_size(TW_MAX_SUMMARY_BYTES).text);
	tw_vec_each(object, &recording->objects) {
		const struct tw_build_id *id = &(*object)->build_id;
		if (!tw_map_set(&decoder.objects, tw_hash_bytes(id->bytes, id->len),
				(uintptr_t)*object))
			return tw_fail_memory(err);
	}
	uint8_t *plain = out->stored = malloc(len + 1);
	if (!plain)
		return tw_fail_memory(err);
	if (ZSTD_decompress(plain, len, packed->data, packed->len) != len)
		return fail_damaged(&decoder);
	return read_sections(&decoder, tw_cursor_over(plain, len));
}
