/* code_cache.h: a cache of what the call stack needs to know about a code address.
 *
 * It is all derived from the instructions and the unwind tables. Only tickwise.h's zone markers and
 * the parts of the kernel in kernel_code.h are recognised by name. */
#pragma once

#include "base/map.h"
#include "decoder/functions.h"
#include "decoder/spans/builder.h"

enum tw_code_kind {
	TW_CODE_FUNCTION,
	// Code that control only passes through. It never has a span of its own, unless the
	// trace ends before its destination is known.
	TW_CODE_PLT,
	TW_CODE_THUNK,        // a retpoline, or a stub that pushes its target and returns
	TW_CODE_UNOWNED_COLD, // a cold part whose function is not known
	TW_CODE_STUB,         // our own probe code
	TW_CODE_ZONE_BEGIN,
	TW_CODE_ZONE_END,
};

struct tw_code_info {
	uint64_t address;
	const struct tw_view *view;
	uint64_t low, size; // of its symbol, at run time
	uint64_t bias;
	struct tw_image *image; // null where nothing is known
	uint32_t function;      // of a zone marker, the zone
	uint8_t kind;           // enum tw_code_kind
	uint8_t part;           // enum tw_runtime_part
	bool is_entry;
	bool guessed; // its symbol may really be several functions
	bool lacks_tail_calls;
	bool never_switches; // set at the start of a symbol, once its tw_sp_use is known
} __attribute__((aligned(64)));

struct tw_code_cache {
	struct tw_functions *functions;
	struct tw_code_info *table; // open addressing; a null view marks a free slot
	unsigned bits;
	size_t len;
	struct tw_map kinds, sp_uses; // by function
	struct tw_builder *builder;   // is failed when memory runs out
};

void tw_code_cache_init(struct tw_code_cache *cache, struct tw_functions *functions,
			struct tw_builder *builder);
void tw_code_cache_free(struct tw_code_cache *cache);
// Forgets all addresses.
void tw_code_cache_clear(struct tw_code_cache *cache);
const struct tw_code_info *tw_code_cache_search(struct tw_code_cache *cache,
						const struct tw_view *view, uint64_t address);

// Where an address most likely is in the table.
static inline struct tw_code_info *tw_code_cache_slot(const struct tw_code_cache *cache,
						      uint64_t address)
{
	return &cache->table[address * 0x9e3779b97f4a7c15ULL >> (64 - cache->bits)];
}

// Finds the slot of an address, or the free one where it belongs. The entry may be for another
// view.
static inline struct tw_code_info *tw_code_cache_probe(const struct tw_code_cache *cache,
						       uint64_t address)
{
	struct tw_code_info *info = tw_code_cache_slot(cache, address);
	while (__builtin_expect(info->address != address, false) && info->view)
		info = &cache->table[(info + 1 - cache->table) & ((1U << cache->bits) - 1)];
	return info;
}

// The result lasts until the next lookup.
static inline const struct tw_code_info *
tw_code_cache_get(struct tw_code_cache *cache, const struct tw_view *view, uint64_t address)
{
	const struct tw_code_info *info = tw_code_cache_probe(cache, address);
	return info->view == view ? info : tw_code_cache_search(cache, view, address);
}

// What a function does to the stack pointer.
enum tw_sp_use {
	TW_SP_KEPT,
	TW_SP_LOADED,   // as longjmp and the unwinder do, and functions that use alloca
	TW_SP_SWITCHED, // loads it while the CFA is based on it, as a fiber switch does
};

enum tw_sp_use tw_code_sp_use(struct tw_code_cache *cache, const struct tw_code_info *info);
// Whether its symbol starts by calling into itself, or returns at once to an address that it has
// just pushed.
bool tw_code_is_thunk(const struct tw_code_info *info);
// Whether the instruction there overwrites the return address on top of the stack.
bool tw_code_writes_top(const struct tw_code_info *info);

// The zone that a symbol begins or ends, or null.
const char *tw_zone_of_marker(const char *symbol, enum tw_code_kind *kind);
