#include "collector/translator/cache.h"

#include <linux/rseq.h>
#include <string.h>

// A stop of the thread costs as much as translating tens of blocks, so each stop also translates
// some that may run next.
#define BLOCKS_PER_STOP 48
#define MAX_WANTED (BLOCKS_PER_STOP * (TW_RECORD_MAX_CONDITIONALS + 2 + TW_BLOCK_MAX_PIECES))
#define SPARE_LABELS 65536 // for the threads that are running when the cache fills up
// Following branches copies their targets. In a large program that costs more cache misses than it
// saves records.
#define FOLLOW_BRANCHES_BELOW (8u << 20)
#define BLOCK_ALIGNMENT 16
#define MAX_SECTION_BYTES 4096
#define OPCODE_JMP 0xe9

struct tw_cache_label {
	uint32_t block; // its index plus 1, or 0
	// The offset of a jump that waits for the block, or 0. Its spare bytes hold the next one.
	uint32_t waiting;
};

// Enough to translate a block again, which takes less memory than keeping its recovery points.
struct tw_cached_block {
	uint32_t offset, label;
	uint32_t volatile_at; // where `volatile_code` has its source
	struct tw_block_piece pieces[TW_BLOCK_MAX_PIECES];
	uint16_t linked_entry, native_entry;
	int16_t breakpoint;
	bool in_lookup, is_section, is_volatile;
};

struct wanted_block {
	uint64_t ip;
	bool in_lookup;
};

struct wanted_blocks {
	struct wanted_block items[MAX_WANTED];
	size_t len;
};

void tw_cache_reset(struct tw_translation_cache *cache)
{
	if (cache->used)
		memset(cache->memory, 0, TW_FIRST_BLOCK_AT);
	memset(cache->memory, TW_OPCODE_INT3, TW_LOOKUP_TABLE_AT);
	cache->used = TW_FIRST_BLOCK_AT;
	tw_cache_free(cache);
}

void tw_cache_free(struct tw_translation_cache *cache)
{
	tw_vec_free(&cache->addresses);
	tw_vec_free(&cache->labels);
	tw_map_free(&cache->label_of);
	tw_vec_free(&cache->blocks);
	tw_buffer_free(&cache->volatile_code);
	tw_vec_free(&cache->breakpoints);
	tw_vec_free(&cache->sections);
}

bool tw_cache_is_full(const struct tw_translation_cache *cache)
{
	return cache->size - cache->used < BLOCKS_PER_STOP * TW_BLOCK_MAX_BYTES ||
	       cache->labels.len > TW_MAX_LABELS - SPARE_LABELS;
}

bool tw_cache_label(struct tw_translation_cache *cache, uint64_t ip, uint32_t *label)
{
	uint64_t *known = tw_map_insert(&cache->label_of, ip);
	if (known && !*known && cache->labels.len < TW_MAX_LABELS &&
	    tw_vec_reserve(&cache->addresses, cache->addresses.len + 1) &&
	    tw_vec_push(&cache->labels, (struct tw_cache_label){ 0 })) {
		cache->addresses.items[cache->addresses.len++] = ip;
		*known = cache->labels.len;
	}
	*label = known && *known ? *known - 1 : 0;
	return known && *known;
}

static const struct tw_cached_block *block_of(const struct tw_translation_cache *cache,
					      uint32_t label)
{
	uint32_t number = cache->labels.items[label].block;
	return number ? &cache->blocks.items[number - 1] : NULL;
}

int tw_cache_breakpoint(const struct tw_translation_cache *cache, uint64_t ip)
{
	tw_vec_each(each, &cache->breakpoints)
		if (*each == ip)
			return (int)(each - cache->breakpoints.items);
	return -1;
}

const struct tw_rseq_section *tw_cache_section_at(const struct tw_translation_cache *cache,
						  uint64_t ip)
{
	tw_vec_each(section, &cache->sections)
		if (ip >= section->start && ip < section->end)
			return section;
	return NULL;
}

static void store32(struct tw_translation_cache *cache, uint32_t offset, uint32_t value)
{
	memcpy(cache->memory + offset, &value, sizeof(value));
}

static uint32_t load32(const struct tw_translation_cache *cache, uint32_t offset)
{
	uint32_t value;
	memcpy(&value, cache->memory + offset, sizeof(value));
	return value;
}

// The opcode replaces the INT3 last, so a running thread finds either the trap or the whole jump.
static void link_jump(struct tw_translation_cache *cache, uint32_t jump,
		      const struct tw_cached_block *to)
{
	store32(cache, jump + 1, to->offset + to->linked_entry - (jump + 5));
	__atomic_store_n(cache->memory + jump, OPCODE_JMP, __ATOMIC_RELEASE);
}

static void await_block(struct tw_translation_cache *cache, uint32_t jump, uint32_t label)
{
	store32(cache, jump + 1, cache->labels.items[label].waiting);
	cache->labels.items[label].waiting = jump;
}

// Breakpoints and the edges of critical sections come only at the start of a block.
static size_t source_limit(const struct tw_translation_cache *cache, uint64_t ip, bool starts_block)
{
	uint64_t len = TW_BLOCK_MAX_SOURCE;
	tw_vec_each(breakpoint, &cache->breakpoints)
		if (*breakpoint >= ip + starts_block)
			len = TW_MIN(len, *breakpoint - ip);
	tw_vec_each(section, &cache->sections) {
		if (section->start > ip)
			len = TW_MIN(len, section->start - ip);
		else if (section->end > ip)
			len = starts_block ? TW_MIN(len, section->end - ip) : 0;
	}
	return len;
}

struct block_reading {
	const struct tw_translation_cache *cache;
	const struct tw_cached_block *cached;
};

// A block that has pieces already is being translated again.
static size_t read_piece(const void *context, uint64_t ip, unsigned piece, uint8_t *code)
{
	const struct block_reading *reading = context;
	const struct tw_translation_cache *cache = reading->cache;
	const struct tw_cached_block *cached = reading->cached;
	size_t len = cached->pieces[piece].len;
	if (cached->is_volatile) {
		memcpy(code, cache->volatile_code.data + cached->volatile_at, len);
		return len;
	}
	if (!cached->pieces[0].len && (!piece || cache->used < FOLLOW_BRANCHES_BELOW))
		len = source_limit(cache, ip, !piece);
	return cache->reader.read_code(cache->reader.context, ip, code, len);
}

static bool translate(const struct tw_translation_cache *cache,
		      const struct tw_cached_block *cached, struct tw_translated_block *out)
{
	uint64_t ip = cache->addresses.items[cached->label];
	struct block_reading reading = { cache, cached };
	struct tw_block_source source = {
		.ip = ip,
		.read = read_piece,
		.context = &reading,
		.label = cached->label,
		.cache_address = cache->address,
		.offset = cached->offset,
		.in_lookup = cached->in_lookup,
		.is_volatile = cached->is_volatile,
		.breakpoint = cached->breakpoint,
		.section = cached->is_section ? tw_cache_section_at(cache, ip) : NULL,
	};
	return tw_block_translate(&source, out);
}

// Whether the address is that of a `struct rseq_cs` for code that follows its use, and is new.
static bool find_section(struct tw_translation_cache *cache, struct tw_block_constant constant)
{
	uint64_t ip = constant.ip;
	const struct tw_code_reader *reader = &cache->reader;
	struct rseq_cs found;
	if (!reader->read_data(reader->context, constant.value, &found, sizeof(found)) ||
	    found.version || found.start_ip <= ip || found.start_ip - ip > MAX_SECTION_BYTES ||
	    found.post_commit_offset - 1 >= MAX_SECTION_BYTES ||
	    found.abort_ip - found.start_ip < found.post_commit_offset ||
	    tw_cache_section_at(cache, found.start_ip))
		return false;
	struct tw_rseq_section section = { .start = found.start_ip,
					   .end = found.start_ip + found.post_commit_offset,
					   .abort = found.abort_ip };
	size_t len = sizeof(section.signature);
	return reader->read_code(reader->context, section.abort - len,
				 (uint8_t *)&section.signature, len) == len &&
	       tw_vec_push(&cache->sections, section);
}

static void want(struct wanted_blocks *wanted, uint64_t ip, bool in_lookup)
{
	if (wanted->len < MAX_WANTED)
		wanted->items[wanted->len++] = (struct wanted_block){ ip, in_lookup };
}

static bool link_exits(struct tw_translation_cache *cache, const struct tw_translated_block *block,
		       uint32_t offset, struct wanted_blocks *wanted)
{
	uint32_t labels[TW_COUNT(block->exits)];
	for (size_t i = 0; i < block->exit_count; i++)
		if (!tw_cache_label(cache, block->exits[i].target, &labels[i]))
			return false;
	for (size_t i = 0; i < block->call_count; i++)
		want(wanted, block->return_addresses[i], true);
	for (size_t i = 0; i < block->exit_count; i++) {
		const struct tw_block_exit *link = &block->exits[i];
		uint32_t record = offset + link->record_at;
		store32(cache, record, load32(cache, record) | labels[i] << TW_RECORD_LABEL_SHIFT);
		if (block_of(cache, labels[i])) {
			link_jump(cache, offset + link->jump_at, block_of(cache, labels[i]));
		} else {
			await_block(cache, offset + link->jump_at, labels[i]);
			want(wanted, link->target, false);
		}
	}
	return true;
}

// Lets running threads reach a block that is complete.
static void publish(struct tw_translation_cache *cache, const struct tw_cached_block *cached,
		    uint16_t mismatch_at)
{
	struct tw_cache_label *label = &cache->labels.items[cached->label];
	cache->blocks.items[cache->blocks.len++] = *cached;
	label->block = cache->blocks.len;
	if (cached->in_lookup) {
		uint32_t *first = (uint32_t *)(cache->memory + TW_LOOKUP_TABLE_AT) +
				  cache->addresses.items[cached->label] % TW_LOOKUP_ENTRIES;
		uint32_t displacement = cached->offset + mismatch_at;
		store32(cache, displacement, *first - (displacement + sizeof(uint32_t)));
		__atomic_store_n(first, cached->offset, __ATOMIC_RELEASE);
	}
	while (label->waiting) {
		uint32_t jump = label->waiting;
		label->waiting = load32(cache, jump + 1);
		link_jump(cache, jump, cached);
	}
}

// Translates twice: the first time finds how much code the block has to check.
static bool translate_volatile(struct tw_translation_cache *cache, struct tw_cached_block *cached,
			       struct tw_translated_block *out)
{
	uint64_t ip = cache->addresses.items[cached->label];
	size_t len = TW_MIN(source_limit(cache, ip, true), TW_BLOCK_MAX_VOLATILE_SOURCE);
	uint8_t *copy = tw_buffer_room(&cache->volatile_code, len);
	cached->is_volatile = true;
	cached->volatile_at = cache->volatile_code.len;
	cached->pieces[0].len =
		copy ? cache->reader.read_volatile_code(cache->reader.context, ip, copy, len) : 0;
	if (!cached->pieces[0].len || !translate(cache, cached, out))
		return false;
	cached->pieces[0] = out->pieces[0];
	cache->volatile_code.len += cached->pieces[0].len;
	return translate(cache, cached, out);
}

static bool translate_new(struct tw_translation_cache *cache, struct tw_cached_block *cached,
			  struct tw_translated_block *out)
{
	for (bool again = true; again;) {
		memset(cached->pieces, 0, sizeof(cached->pieces));
		cached->is_volatile = false;
		if (!translate(cache, cached, out) && !translate_volatile(cache, cached, out))
			return false;
		again = false;
		for (size_t i = 0; i < out->constant_count; i++)
			again |= find_section(cache, out->constants[i]);
	}
	memcpy(cached->pieces, out->pieces, sizeof(cached->pieces));
	cached->linked_entry = out->linked_entry;
	cached->native_entry = out->native_entry;
	return true;
}

// Whether it has added one.
static bool add_block(struct tw_translation_cache *cache, struct wanted_block request,
		      struct wanted_blocks *wanted)
{
	const struct tw_rseq_section *section = tw_cache_section_at(cache, request.ip);
	struct tw_cached_block cached = { .offset = cache->used,
					  .in_lookup = request.in_lookup,
					  .is_section = section };
	if ((section && section->start != request.ip) ||
	    !tw_cache_label(cache, request.ip, &cached.label))
		return false;
	const struct tw_cached_block *known = block_of(cache, cached.label);
	if (known && (known->in_lookup || !request.in_lookup))
		return false;
	struct tw_translated_block block;
	cached.breakpoint = (int16_t)tw_cache_breakpoint(cache, request.ip);
	if (!translate_new(cache, &cached, &block))
		return false;
	if (cached.is_volatile &&
	    !cache->reader.admit_volatile_code(cache->reader.context, request.ip,
					       cache->volatile_code.data + cached.volatile_at,
					       cached.pieces[0].len))
		return false;
	memcpy(cache->memory + cached.offset, block.bytes, block.len);
	if (!tw_vec_reserve(&cache->blocks, cache->blocks.len + 1) ||
	    !link_exits(cache, &block, cached.offset, wanted))
		return false;
	cache->used += (block.len + BLOCK_ALIGNMENT - 1) & -BLOCK_ALIGNMENT;
	publish(cache, &cached, block.mismatch_at);
	return true;
}

uint64_t tw_cache_entry(struct tw_translation_cache *cache, uint64_t ip, bool in_lookup)
{
	struct wanted_blocks wanted;
	wanted.len = 0;
	want(&wanted, ip, in_lookup);
	size_t budget = tw_cache_is_full(cache) ? 0 : BLOCKS_PER_STOP;
	for (size_t i = 0; i < wanted.len && budget; i++)
		budget -= add_block(cache, wanted.items[i], &wanted);
	const uint64_t *number = tw_map_find(&cache->label_of, ip);
	const struct tw_cached_block *block =
		number && *number ? block_of(cache, *number - 1) : NULL;
	return block ? cache->address + block->offset + block->native_entry : 0;
}

// The entry of the old block becomes a jump to the one that will replace it.
static void retire(struct tw_translation_cache *cache, const struct tw_cached_block *block)
{
	uint32_t entry = block->offset + block->linked_entry;
	if (cache->memory[entry] == TW_OPCODE_INT3 || cache->memory[entry] == OPCODE_JMP)
		return;
	cache->memory[entry] = TW_OPCODE_INT3;
	const struct tw_cached_block *newest = block_of(cache, block->label);
	if (newest == block)
		cache->labels.items[block->label].block = 0;
	if (newest && newest != block)
		link_jump(cache, entry, newest);
	else
		await_block(cache, entry, block->label);
}

void tw_cache_drop(struct tw_translation_cache *cache, uint64_t start, uint64_t end)
{
	tw_vec_each(block, &cache->blocks)
		for (size_t i = 0; i < TW_BLOCK_MAX_PIECES && block->pieces[i].len; i++) {
			uint64_t ip = cache->addresses.items[block->label] + block->pieces[i].start;
			if (ip < end && ip + block->pieces[i].len > start)
				retire(cache, block);
		}
}

bool tw_cache_add_breakpoint(struct tw_translation_cache *cache, uint64_t ip)
{
	if (tw_cache_breakpoint(cache, ip) >= 0)
		return true;
	if (cache->breakpoints.len == TW_MAX_WATCHED_ADDRESSES ||
	    !tw_vec_push(&cache->breakpoints, ip))
		return false;
	tw_cache_drop(cache, ip, ip + 1);
	return true;
}

struct tw_recovery_point tw_cache_recovery_point(const struct tw_translation_cache *cache,
						 uint64_t address)
{
	uint32_t offset = address - cache->address;
	if (offset < TW_FIRST_BLOCK_AT)
		return (struct tw_recovery_point){ .kind = TW_RECOVER_LOOKUP,
						   .spilled = 1 << TW_RAX | 1 << TW_RCX };
	const struct tw_cached_block *cached = cache->blocks.items;
	for (size_t len = cache->blocks.len; len > 1; len -= len / 2)
		if (cached[len / 2].offset <= offset)
			cached += len / 2;
	struct tw_translated_block block;
	translate(cache, cached, &block);
	const struct tw_recovery_point *point = &block.points[block.point_count - 1];
	while (point->at > offset - cached->offset)
		point--;
	return *point;
}

uint64_t tw_cache_final_branch(const struct tw_translation_cache *cache, uint64_t ip,
			       int32_t *stack_change)
{
	struct tw_translated_block block;
	translate(cache, block_of(cache, *tw_map_find(&cache->label_of, ip) - 1), &block);
	*stack_change = block.stack_change;
	return block.branch_ip;
}
