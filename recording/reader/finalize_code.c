/* finalize_code.c: replays the records of code that no file holds into an address space.
 *
 * Each version of a function is an object of its own, which never changes. So a patch makes a copy,
 * and the views from before it keep the old bytes. */
#include "recording/reader/steps.h"

#include "base/limits.h"

// Overlapping pieces of unnamed code are joined, so that no instruction lies across two objects.
#define MAX_JOINED_BYTES (16 << 10)
// For the same reason a patch to an image copies its whole function, unless that is larger.
#define MAX_COPIED_BYTES (64 << 10)
// No instruction of 64-bit code begins with this, so the decoder stops at it.
#define UNKNOWN_BYTE 0x06

struct code_replay {
	struct tw_parser *parser;
	struct tw_space *space;
	const char *image;
	const struct tw_code_record *record;
	struct tw_error *err;
};

static const struct tw_mapping *code_from(const struct code_replay *replay, uint64_t address)
{
	return tw_view_code_from(tw_space_view(replay->space, UINT64_MAX, NULL), address);
}

static const uint8_t *bytes_at(const struct tw_mapping *mapping, uint64_t address)
{
	return mapping->object->code.bytes + (address - mapping->object->code.address);
}

// Room for a new version, which lasts as long as the recording.
static uint8_t *allocate(const struct code_replay *replay, uint64_t size)
{
	struct tw_parser *parser = replay->parser;
	if (!tw_parser_check_limit(parser, parser->code_bytes += size, TW_MAX_CODE_COPY_BYTES,
				   "bytes of patched code", replay->err))
		return NULL;
	uint8_t *bytes = malloc(size);
	if (bytes && tw_vec_push(&parser->recording->copies, bytes))
		return bytes;
	free(bytes);
	(void)tw_fail_memory(replay->err);
	return NULL;
}

// Maps the part of `code` from `start` to `end`.
static bool put(const struct code_replay *replay, struct tw_raw_code code, uint64_t start,
		uint64_t end, bool replaces)
{
	struct tw_recording *recording = replay->parser->recording;
	struct tw_mapping mapping = { start, end, start - code.address,
				      tw_object_table_add_code(recording->object_table,
							       replay->image, &code) };
	if (!mapping.object || !tw_vec_push(&recording->objects, mapping.object))
		return tw_fail_memory(replay->err);
	return tw_parser_check_limit(replay->parser, replay->parser->code_versions++,
				     TW_MAX_CODE_VERSIONS, "pieces of JIT code", replay->err) &&
	       tw_space_map_code(replay->space, replay->record->time, &mapping, replaces,
				 replay->err);
}

static bool load(const struct code_replay *replay, struct tw_raw_code code)
{
	uint64_t end = code.address + code.size;
	const struct tw_mapping *old = code_from(replay, code.address);
	return put(replay, code, code.address, end, old && old->start < end);
}

static bool move(const struct code_replay *replay)
{
	const struct tw_code_record *record = replay->record;
	const struct tw_mapping *old = code_from(replay, record->old_address);
	if (!old || old->object->code.address != record->old_address)
		return true;
	struct tw_raw_code code = old->object->code;
	code.address = record->address;
	code.size = TW_MIN(code.size, record->size);
	return load(replay, code);
}

static const uint8_t *written_at(const struct code_replay *replay, uint64_t address)
{
	return replay->record->bytes + (address - replay->record->address);
}

static bool changes(const struct code_replay *replay, const struct tw_mapping *old, uint64_t start,
		    uint64_t end)
{
	start = TW_MAX(start, old->start);
	end = TW_MIN(end, old->end);
	return memcmp(bytes_at(old, start), written_at(replay, start), end - start) != 0;
}

static bool patch_function(const struct code_replay *replay, const struct tw_mapping *old,
			   uint64_t start, uint64_t end)
{
	if (!changes(replay, old, start, end))
		return true;
	struct tw_raw_code code = old->object->code;
	uint8_t *bytes = allocate(replay, code.size);
	if (!bytes)
		return false;
	code.bytes = memcpy(bytes, code.bytes, code.size);
	memcpy(bytes + (start - code.address), written_at(replay, start), end - start);
	return put(replay, code, old->start, old->end, true);
}

// No function lies between `start` and `end`.
static bool write_unnamed(const struct code_replay *replay, uint64_t start, uint64_t end)
{
	const struct tw_mapping *first = code_from(replay, start), *last = NULL;
	bool changed = false;
	for (const struct tw_mapping *old = first; old && old->start < end;
	     old = code_from(replay, old->end)) {
		changed |= changes(replay, old, start, end);
		last = old;
	}
	uint64_t low = last ? TW_MIN(start, first->start) : start;
	uint64_t high = last ? TW_MAX(end, last->end) : end;
	if (last && !changed && low == last->start && high == last->end)
		return true;
	struct tw_raw_code code = { NULL, start, end - start, written_at(replay, start) };
	if (high - low > code.size && high - low <= MAX_JOINED_BYTES) {
		uint8_t *bytes = allocate(replay, high - low);
		if (!bytes)
			return false;
		memcpy(bytes, bytes_at(first, TW_MAX(low, first->start)), start - low);
		memcpy(bytes + (start - low), code.bytes, code.size);
		memcpy(bytes + (end - low), bytes_at(last, TW_MIN(end, last->end)), high - end);
		code = (struct tw_raw_code){ NULL, low, high - low, bytes };
	}
	return put(replay, code, code.address, code.address + code.size, changed);
}

static const struct tw_mapping *first_function(const struct code_replay *replay, uint64_t start,
					       uint64_t end)
{
	const struct tw_mapping *mapping = code_from(replay, start);
	while (mapping && mapping->start < end && !mapping->object->code.function)
		mapping = code_from(replay, mapping->end);
	return mapping && mapping->start < end ? mapping : NULL;
}

static bool write_bytes(const struct code_replay *replay)
{
	uint64_t end = replay->record->address + replay->record->size, next;
	for (uint64_t at = replay->record->address; at < end; at = next) {
		const struct tw_mapping *function = first_function(replay, at, end);
		bool inside = function && function->start <= at;
		next = inside ? TW_MIN(function->end, end) : function ? function->start : end;
		if (!(inside ? patch_function(replay, function, at, next)
			     : write_unnamed(replay, at, next)))
			return false;
	}
	return true;
}

bool tw_replay_code(struct tw_parser *parser, struct tw_space *space, const char *image,
		    const struct tw_code_record *record, struct tw_error *err)
{
	struct code_replay replay = { parser, space, image, record, err };
	switch (record->change) {
	case TW_CODE_LOADED:
		return load(&replay,
			    (struct tw_raw_code){ *record->name ? record->name : NULL,
						  record->address, record->size, record->bytes });
	case TW_CODE_MOVED:
		return move(&replay);
	case TW_CODE_WRITTEN:
		return write_bytes(&replay);
	default:
		return true;
	}
}

static struct tw_image *load_original(struct tw_object *patched)
{
	return patched->original->load(patched->original);
}

// Makes a patched copy of the function, in an image, that holds the bytes from `start` to `end`.
static bool patch_image(const struct code_replay *replay, struct tw_location at, uint64_t start,
			uint64_t end)
{
	struct tw_mapping copy = *at.mapping;
	struct tw_object *original = copy.object->original;
	uint32_t symbol = tw_image_symbol_at(at.image, at.address);
	if (!original) {
		const struct tw_symbol *function =
			symbol == TW_NO_SYMBOL ? NULL : &tw_image_symbols(at.image, NULL)[symbol];
		bool whole = function && function->size <= MAX_COPIED_BYTES;
		uint64_t low = whole ? start - (at.address - function->address) : start;
		copy.start = TW_MAX(low, copy.start);
		copy.end = TW_MIN(whole ? TW_MAX(low + function->size, end) : end, copy.end);
		copy.offset += copy.start - at.mapping->start;
	}
	size_t size = copy.end - copy.start, present = size;
	const uint8_t *old =
		original ? bytes_at(&copy, copy.start)
			 : tw_image_code(at.image, at.address - (start - copy.start), &present);
	if (present < size ||
	    !memcmp(old + (start - copy.start), written_at(replay, start), end - start))
		return true;
	struct tw_object *object = (void *)allocate(replay, sizeof(*object) + size);
	if (!object)
		return false;
	uint8_t *bytes = memcpy(object + 1, old, size);
	memcpy(bytes + (start - copy.start), written_at(replay, start), end - start);
	*object = *copy.object;
	object->original = original ? original : copy.object;
	object->load = load_original;
	object->code = (struct tw_raw_code){ NULL, copy.start, size, bytes };
	copy.object = object;
	return tw_space_map(replay->space, replay->record->time, &copy, replay->err);
}

static bool write_kernel_bytes(struct code_replay *replay)
{
	uint64_t end = replay->record->address + replay->record->size, next;
	for (uint64_t start = replay->record->address; start < end; start = next) {
		struct tw_location at =
			tw_view_locate(tw_space_view(replay->space, UINT64_MAX, NULL), start);
		if (!at.image)
			return true;
		next = TW_MIN(at.mapping->end, end);
		replay->image = at.mapping->object->name;
		if (!(at.mapping->object->anonymous
			      ? patch_function(replay, at.mapping, start, next)
			      : patch_image(replay, at, start, next)))
			return false;
	}
	return true;
}

static bool load_kernel_function(const struct code_replay *replay)
{
	const struct tw_code_record *record = replay->record;
	struct tw_raw_code code = { record->name, record->address, record->size, record->bytes };
	if (!code.bytes) {
		uint8_t *bytes = allocate(replay, code.size);
		if (!bytes)
			return false;
		code.bytes = memset(bytes, UNKNOWN_BYTE, code.size);
	}
	if (!load(replay, code))
		return false;
	// Generated code shows only through anonymous memory, which its own object stands for.
	struct tw_mapping mapping = *code_from(replay, code.address);
	return tw_space_map(replay->space, record->time, &mapping, replay->err);
}

bool tw_replay_kernel_code(struct tw_parser *parser, struct tw_space *space, const char *image,
			   const struct tw_code_record *record, struct tw_error *err)
{
	struct code_replay replay = { parser, space, image, record, err };
	return record->change == TW_CODE_LOADED ? load_kernel_function(&replay)
						: write_kernel_bytes(&replay);
}
