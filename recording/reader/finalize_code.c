/* finalize_code.c: replays the records of code that no file holds into an address space.
 *
 * Each version of a function is an object of its own, which never changes. So a patch makes a copy,
 * and the views from before it keep the old bytes. */
#include "recording/reader/steps.h"

#include "base/limits.h"

// Overlapping pieces of unnamed code are joined, so that no instruction lies across two objects.
#define MAX_JOINED_BYTES (16 << 10)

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
				   "bytes of patched JIT code", replay->err))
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
