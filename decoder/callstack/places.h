/* places.h: what the stack needs to know of a code address, remembered for speed.
 *
 * All of it comes from the code and its tables. Only tickwise.h's zone markers go by name. */
#pragma once

#include "base/map.h"
#include "decoder/functions.h"

enum tw_place_kind {
	TW_PLACE_FUNCTION,
	// Code that control only passes through. It never has a span of its own, unless the
	// trace ends before its destination is known.
	TW_PLACE_PLT,
	TW_PLACE_THUNK,  // a retpoline, or a stub that pushes its target and returns
	TW_PLACE_ORPHAN, // a cold part whose function is not known
	TW_PLACE_STUB,   // our own probe code
	TW_PLACE_ZONE_BEGIN,
	TW_PLACE_ZONE_END,
};

struct tw_place {
	uint64_t address;
	const struct tw_view *view;
	uint64_t low, size; // of its symbol, at run time
	uint64_t bias;
	struct tw_image *image; // null where nothing is known
	uint32_t function;      // of a zone marker, the zone
	uint8_t kind;           // enum tw_place_kind
	bool is_entry;
	bool guessed;        // its symbol may really be several functions
	bool never_switches; // set at the start of a symbol, once its habit is known
} __attribute__((aligned(64)));

struct tw_places {
	struct tw_functions *functions;
	struct tw_place *table; // open addressing; a null view marks a free slot
	unsigned bits;
	size_t len;
	struct tw_map kinds, habits; // by function
	bool *failed;                // set, with `err`, when memory runs out
	struct tw_error *err;
};

bool tw_places_init(struct tw_places *places, struct tw_functions *functions, bool *failed,
		    struct tw_error *err);
void tw_places_free(struct tw_places *places);
const struct tw_place *tw_places_search(struct tw_places *places, const struct tw_view *view,
					uint64_t address);

// Where an address most likely is in the table.
static inline struct tw_place *tw_place_slot(const struct tw_places *places, uint64_t address)
{
	return &places->table[address * 0x9e3779b97f4a7c15ULL >> (64 - places->bits)];
}

// Each address has one slot, which holds it for the last view that asked, or else is free.
static inline struct tw_place *tw_place_probe(const struct tw_places *places, uint64_t address)
{
	struct tw_place *place = tw_place_slot(places, address);
	while (__builtin_expect(place->address != address, false) && place->view)
		place = &places->table[(place + 1 - places->table) & ((1U << places->bits) - 1)];
	return place;
}

// The result lasts until the next lookup.
static inline const struct tw_place *tw_place_at(struct tw_places *places,
						 const struct tw_view *view, uint64_t address)
{
	const struct tw_place *place = tw_place_probe(places, address);
	return place->view == view ? place : tw_places_search(places, view, address);
}

// What a function does to the stack pointer.
enum tw_habit {
	TW_HABIT_KEEPS_STACK,
	TW_HABIT_LOADS_SP, // as longjmp and the unwinder do, and functions with a frame of any size
	TW_HABIT_SWITCHES, // loads it although its frame hangs on it, as a fiber switch does
};

enum tw_habit tw_place_habit(struct tw_places *places, const struct tw_place *place);
// Whether the instruction there overwrites the return address on top of the stack.
bool tw_place_writes_top(const struct tw_place *place);

// The zone that a symbol begins or ends, or null.
const char *tw_zone_of_marker(const char *symbol, enum tw_place_kind *kind);
