/* map.h: a hash table from integers to integers. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tw_map_slot {
	uint64_t key, value;
	bool used;
};

struct tw_map {
	struct tw_map_slot *slots;
	size_t len, cap;
};

// The value of a key, or null. Pointers into a map last until the next insertion or removal.
uint64_t *tw_map_find(const struct tw_map *map, uint64_t key);
// The value of a key, added as zero if it is new. Null when memory runs out.
uint64_t *tw_map_insert(struct tw_map *map, uint64_t key);
// Numbers the keys of a map from 1, in the order in which they are first seen. 0 when memory runs
// out.
uint64_t tw_map_intern(struct tw_map *map, uint64_t key);
bool tw_map_set(struct tw_map *map, uint64_t key, uint64_t value);
void tw_map_remove(struct tw_map *map, uint64_t key);
void tw_map_free(struct tw_map *map);

// Visits the entries in no useful order.
#define tw_map_each(slot, map) \
	for (struct tw_map_slot *slot = (map)->slots; slot && slot < (map)->slots + (map)->cap; \
	     slot++) \
		if (slot->used)

uint64_t tw_hash_bytes(const void *bytes, size_t len);
