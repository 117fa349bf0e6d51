#include "decoder/pt/engines/blocks.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "base/table.h"
#include "base/vec.h"
#include "image/instruction.h"

#include <pthread.h>
#include <string.h>

enum {
	MAX_BLOCK_BYTES = 240,
	BLOCKS_IN_SLAB = TW_TABLE_SIZE(TW_HUGE_PAGE) / sizeof(struct tw_block)
};

// The blocks of one mapping, in one execution mode.
struct block_region {
	struct region_key {
		struct tw_mapping mapping;
		uint64_t bits;
	} key;
	struct tw_map blocks; // by address
};

struct tw_blocks {
	pthread_mutex_t lock;
	bool symbols;
	struct tw_map regions; // by a hash of their key
	TW_VEC(struct tw_block *) slabs;
	size_t unused; // in the last slab
};

struct tw_blocks *tw_blocks_create(bool symbols)
{
	struct tw_blocks *blocks = calloc(1, sizeof(*blocks));
	if (blocks) {
		// Adaptive: it is held for less time than a sleep on it would take.
		blocks->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
		blocks->symbols = symbols;
	}
	return blocks;
}

void tw_blocks_destroy(struct tw_blocks **blocks)
{
	if (!*blocks)
		return;
	tw_map_each(slot, &(*blocks)->regions) {
		struct block_region *region = (struct block_region *)slot->value;
		tw_map_free(&region->blocks);
		free(region);
	}
	tw_map_free(&(*blocks)->regions);
	tw_vec_each(slab, &(*blocks)->slabs)
		free(*slab);
	tw_vec_free(&(*blocks)->slabs);
	pthread_mutex_destroy(&(*blocks)->lock);
	free(*blocks);
	*blocks = NULL;
}

const uint8_t *tw_code_at(const struct tw_view *view, uint64_t address, size_t *len)
{
	struct tw_location location = tw_view_locate(view, address);
	if (location.image && location.mapping->object->original) {
		const struct tw_raw_code *patched = &location.mapping->object->code;
		*len = location.mapping->end - address;
		return patched->bytes + (address - patched->address);
	}
	const uint8_t *code =
		location.image ? tw_image_code(location.image, location.address, len) : NULL;
	if (code)
		*len = TW_MIN(*len, location.mapping->end - address);
	return code && *len ? code : NULL;
}

bool tw_stays_in_symbol(const struct tw_view *view, uint64_t from, uint64_t to)
{
	struct tw_location here = tw_view_locate(view, from);
	if (!here.image || to < here.mapping->start || to >= here.mapping->end)
		return false;
	return tw_image_symbol_at(here.image, here.address) ==
	       tw_image_symbol_at(here.image, here.address + (to - from));
}

static struct block_region *region_of(struct tw_blocks *blocks, const struct tw_mapping *mapping,
				      unsigned bits)
{
	struct region_key key = { *mapping, bits };
	// Keys with the same hash take the following numbers.
	uint64_t hash = mapping->start ^ (uintptr_t)mapping->object << 16;
	for (const uint64_t *slot; (slot = tw_map_find(&blocks->regions, hash)); hash++)
		if (!memcmp(&((struct block_region *)*slot)->key, &key, sizeof(key)))
			return (struct block_region *)*slot;
	tw_cleanup(tw_free) struct block_region *region = calloc(1, sizeof(*region));
	if (!region || !tw_map_set(&blocks->regions, hash, (uintptr_t)region))
		return NULL;
	region->key = key;
	return tw_take(region);
}

static struct tw_block *allocate(struct tw_blocks *blocks)
{
	if (!blocks->unused) {
		struct tw_block *slab = tw_table_alloc(BLOCKS_IN_SLAB * sizeof(*slab));
		if (!slab || !tw_vec_push(&blocks->slabs, slab)) {
			free(slab);
			return NULL;
		}
		blocks->unused = BLOCKS_IN_SLAB;
	}
	return *tw_vec_last(&blocks->slabs) + (BLOCKS_IN_SLAB - blocks->unused--);
}

static struct tw_block *intern(struct tw_blocks *blocks, struct block_region *region,
			       uint64_t address)
{
	uint64_t *slot = tw_map_insert(&region->blocks, address);
	if (slot && !*slot) {
		const struct tw_mapping *mapping = &region->key.mapping;
		bool inside = address >= mapping->start && address < mapping->end;
		struct tw_block *block = allocate(blocks);
		if (block)
			*block = (struct tw_block){ .start = address,
						    .kind = inside ? TW_BLOCK_UNDECODED
								   : TW_BLOCK_EXTERNAL };
		*slot = (uintptr_t)block;
	}
	return slot ? (struct tw_block *)*slot : NULL;
}

// MOV to a control register, with or without REX. It is no branch, but can disable tracing.
static bool sets_control_register(const uint8_t *code, size_t len)
{
	return len >= 3 && code[len - 3] == 0x0f && code[len - 2] == 0x22 &&
	       (len == 3 || (len == 4 && code[0] >> 4 == 4));
}

static enum tw_block_kind block_kind_of(const struct tw_instruction *instruction,
					const uint8_t *code, bool in_kernel)
{
	static const uint8_t kinds[] = {
		[TW_INSN_PLAIN] = TW_BLOCK_PLAIN,
		[TW_INSN_CONDITIONAL] = TW_BLOCK_CONDITIONAL,
		[TW_INSN_JUMP] = TW_BLOCK_JUMP,
		[TW_INSN_CALL] = TW_BLOCK_CALL,
		[TW_INSN_INDIRECT_JUMP] = TW_BLOCK_INDIRECT_JUMP,
		[TW_INSN_INDIRECT_CALL] = TW_BLOCK_INDIRECT_CALL,
		[TW_INSN_RETURN] = TW_BLOCK_RETURN,
		[TW_INSN_SYSCALL] = TW_BLOCK_SYSCALL,
		[TW_INSN_SOFT_INT] = TW_BLOCK_SYSCALL,
	};
	if (in_kernel && instruction->kind == TW_INSN_FAR)
		return TW_BLOCK_SYSCALL;
	// Linux never filters by CR3, so the kernel's own moves to it leave tracing on.
	if (instruction->kind >= TW_COUNT(kinds) ||
	    (!in_kernel && instruction->kind == TW_INSN_PLAIN &&
	     sets_control_register(code, instruction->len)))
		return TW_BLOCK_UNSUPPORTED;
	return kinds[instruction->kind];
}

// A decoded block that is not yet in the graph, with the addresses of its successors.
struct block_draft {
	struct tw_block block;
	uint64_t next[2];
	bool has_next[2];
};

static struct block_draft decode(const struct tw_view *view, unsigned bits, uint64_t start)
{
	struct tw_block block = { .start = start, .kind = TW_BLOCK_UNSUPPORTED };
	uint64_t target = 0;
	size_t len = 0;
	const uint8_t *code = tw_code_at(view, start, &len);
	for (size_t at = 0; code && at < MAX_BLOCK_BYTES; at += block.len) {
		struct tw_instruction instruction;
		if (!tw_instruction_decode(code + at, len - at, start + at, bits, &instruction))
			break;
		enum tw_block_kind kind =
			block_kind_of(&instruction, code + at, tw_is_kernel_address(start));
		if (kind == TW_BLOCK_UNSUPPORTED)
			break;
		block.kind = kind;
		block.count++;
		block.last = at;
		block.len = instruction.len;
		target = instruction.target;
		if (kind != TW_BLOCK_PLAIN)
			break;
	}
	unsigned kind = block.kind;
	bool falls_through = kind == TW_BLOCK_CONDITIONAL || kind == TW_BLOCK_CALL ||
			     kind == TW_BLOCK_INDIRECT_CALL || kind == TW_BLOCK_PLAIN;
	bool direct =
		kind == TW_BLOCK_CONDITIONAL || kind == TW_BLOCK_CALL || kind == TW_BLOCK_JUMP;
	return (struct block_draft){ block,
				     { start + block.last + block.len, target },
				     { falls_through, direct } };
}

static void find_symbol_exits(struct block_draft *draft, const struct tw_view *view)
{
	struct tw_block *block = &draft->block;
	if (block->kind != TW_BLOCK_CONDITIONAL && block->kind != TW_BLOCK_JUMP)
		return;
	for (size_t edge = 0; edge < 2; edge++)
		block->leaves[edge] =
			draft->has_next[edge] &&
			!tw_stays_in_symbol(view, block->start + block->last, draft->next[edge]);
	if (block->kind == TW_BLOCK_CONDITIONAL && (block->leaves[0] || block->leaves[1]))
		block->kind = TW_BLOCK_CONDITIONAL_OUT;
}

static bool publish(struct tw_blocks *blocks, struct block_region *region, struct tw_block *block,
		    const struct block_draft *draft)
{
	for (size_t edge = 0; edge < 2; edge++) {
		if (draft->has_next[edge] &&
		    !(block->next[edge] = intern(blocks, region, draft->next[edge])))
			return false;
		block->leaves[edge] = draft->block.leaves[edge];
	}
	block->count = draft->block.count;
	block->last = draft->block.last;
	block->len = draft->block.len;
	__atomic_store_n(&block->kind, draft->block.kind, __ATOMIC_RELEASE);
	return true;
}

struct tw_block *tw_blocks_find(struct tw_blocks *blocks, const struct tw_view *view, unsigned bits,
				uint64_t address)
{
	const struct tw_mapping *mapping = tw_view_find(view, address);
	pthread_mutex_lock(&blocks->lock);
	struct block_region *region = region_of(blocks, mapping, bits);
	struct tw_block *block = region ? intern(blocks, region, address) : NULL;
	pthread_mutex_unlock(&blocks->lock);
	if (!block || tw_block_kind(block) != TW_BLOCK_UNDECODED)
		return block;

	// Outside the lock: two workers may decode one block, and neither waits for the other.
	struct block_draft draft = decode(view, bits, address);
	if (blocks->symbols)
		find_symbol_exits(&draft, view);
	pthread_mutex_lock(&blocks->lock);
	bool ok = block->kind != TW_BLOCK_UNDECODED || publish(blocks, region, block, &draft);
	pthread_mutex_unlock(&blocks->lock);
	return ok ? block : NULL;
}
