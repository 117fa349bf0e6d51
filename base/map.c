#include "base/map.h"

#include <stdlib.h>

static size_t home_slot(const struct tw_map *map, uint64_t key)
{
	unsigned __int128 product = (unsigned __int128)key * 0x9e3779b97f4a7c15ULL;
	uint64_t mixed = ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0xd6e8feb86659fd93ULL;
	return (mixed >> 32) & (map->cap - 1);
}

// The key's slot, or the free one where it would go. A map is never more than half full.
static struct tw_map_slot *probe(const struct tw_map *map, uint64_t key)
{
	size_t at = home_slot(map, key);
	while (map->slots[at].used && map->slots[at].key != key)
		at = (at + 1) & (map->cap - 1);
	return &map->slots[at];
}

static bool grow(struct tw_map *map)
{
	struct tw_map larger = { .len = map->len, .cap = map->cap ? map->cap * 2 : 8 };
	larger.slots = calloc(larger.cap, sizeof(*larger.slots));
	if (!larger.slots)
		return false;
	tw_map_each(slot, map)
		*probe(&larger, slot->key) = *slot;
	free(map->slots);
	*map = larger;
	return true;
}

uint64_t *tw_map_find(const struct tw_map *map, uint64_t key)
{
	if (!map->len)
		return NULL;
	struct tw_map_slot *slot = probe(map, key);
	return slot->used ? &slot->value : NULL;
}

uint64_t *tw_map_insert(struct tw_map *map, uint64_t key)
{
	uint64_t *value = tw_map_find(map, key);
	if (value)
		return value;
	if (map->len >= map->cap / 2 && !grow(map))
		return NULL;
	struct tw_map_slot *slot = probe(map, key);
	*slot = (struct tw_map_slot){ .key = key, .used = true };
	map->len++;
	return &slot->value;
}

uint64_t tw_map_intern(struct tw_map *map, uint64_t key)
{
	uint64_t *value = tw_map_insert(map, key);
	if (value && !*value)
		*value = map->len;
	return value ? *value : 0;
}

bool tw_map_set(struct tw_map *map, uint64_t key, uint64_t value)
{
	uint64_t *slot = tw_map_insert(map, key);
	if (slot)
		*slot = value;
	return slot != NULL;
}

void tw_map_remove(struct tw_map *map, uint64_t key)
{
	if (!tw_map_find(map, key))
		return;
	size_t mask = map->cap - 1;
	size_t hole = probe(map, key) - map->slots;
	// Backward-shift deletion: later entries move into the hole, so that no probe stops early.
	for (size_t at = (hole + 1) & mask; map->slots[at].used; at = (at + 1) & mask) {
		if (((at - home_slot(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].used = false;
	map->len--;
}

void tw_map_free(struct tw_map *map)
{
	free(map->slots);
	*map = (struct tw_map){ 0 };
}

uint64_t tw_hash_bytes(const void *bytes, size_t len)
{
	uint64_t hash = 0xcbf29ce484222325ULL; // FNV-1a
	for (size_t i = 0; i < len; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ULL;
	return hash;
}
