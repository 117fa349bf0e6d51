/* cache.h: the code cache of one address space: translates blocks on demand, and links them.
 *
 * Threads may run in the cache while it grows. The functions that take code away say that none may.
 * A label is a small number for an address in the program, which stands for it in branch logs. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/vec.h"
#include "collector/translator/block.h"

// The program's memory.
struct tw_code_reader {
	// Gives the number of bytes that may be translated. They must stay the same until a reset.
	size_t (*read_code)(void *context, uint64_t address, uint8_t *bytes, size_t len);
	// The same for code that may change at any time, and so is not given by `read_code`.
	size_t (*read_volatile_code)(void *context, uint64_t address, uint8_t *bytes, size_t len);
	// Is asked before a block that was made from such code is added.
	bool (*admit_volatile_code)(void *context, uint64_t address, const uint8_t *bytes,
				    size_t len);
	bool (*read_data)(void *context, uint64_t address, void *bytes, size_t len);
	void *context;
};

// Set the first four members, zero the rest, and reset it.
struct tw_translation_cache {
	uint8_t *memory;
	uint64_t address; // of `memory`, in the program
	uint32_t size;
	struct tw_code_reader reader;

	uint32_t used;
	TW_VEC(uint64_t) addresses;            // by label
	TW_VEC(struct tw_cache_label) labels;  // likewise
	struct tw_map label_of;                // by address
	TW_VEC(struct tw_cached_block) blocks; // by offset
	struct tw_buffer volatile_code;        // as it was translated
	TW_VEC(uint64_t) breakpoints;
	TW_VEC(struct tw_rseq_section) sections;
};

// Empties it. No thread may be in it, and no log may still need its labels.
void tw_cache_reset(struct tw_translation_cache *cache);
void tw_cache_free(struct tw_translation_cache *cache);
// Whether it must be reset before more is translated.
bool tw_cache_is_full(const struct tw_translation_cache *cache);

// False when memory runs out.
bool tw_cache_label(struct tw_translation_cache *cache, uint64_t ip, uint32_t *label);

// Where a record leads. The program can write to its log, so the label is not trusted.
static inline uint64_t tw_cache_target(const struct tw_translation_cache *cache,
				       tw_log_record record)
{
	uint32_t label = record >> TW_RECORD_LABEL_SHIFT;
	return label < cache->addresses.len ? cache->addresses.items[label] : 0;
}

// Where a thread at `ip` enters the cache; 0 if that instruction must be single-stepped. With
// `in_lookup`, indirect branches will find the block too.
uint64_t tw_cache_entry(struct tw_translation_cache *cache, uint64_t ip, bool in_lookup);

// Drops the blocks that were made from code in a range. No thread may be in the cache.
void tw_cache_drop(struct tw_translation_cache *cache, uint64_t start, uint64_t end);

// The index of a breakpoint in `tw_thread_control.armed`, or -1.
int tw_cache_breakpoint(const struct tw_translation_cache *cache, uint64_t ip);
// No thread may be in the cache. False if there is no room.
bool tw_cache_add_breakpoint(struct tw_translation_cache *cache, uint64_t ip);

static inline bool tw_cache_contains(const struct tw_translation_cache *cache, uint64_t address)
{
	return address - cache->address < cache->size;
}

// For an address in the cache at which a thread has stopped.
struct tw_recovery_point tw_cache_recovery_point(const struct tw_translation_cache *cache,
						 uint64_t address);
// Of the indirect branch that ends the block at `ip`: its address, and what it added to RSP.
uint64_t tw_cache_final_branch(const struct tw_translation_cache *cache, uint64_t ip,
			       int32_t *stack_change);
// The critical section that contains an address of the program, or null.
const struct tw_rseq_section *tw_cache_section_at(const struct tw_translation_cache *cache,
						  uint64_t ip);
