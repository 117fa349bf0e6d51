/* sort.c: a radix sort. With qsort, sorting takes a third of the time to load a large program. */
#include "base/sort.h"

#include "base/cleanup.h"

#include <string.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, FEW = 256 };

struct sort_key {
	uint64_t address;
	size_t index;
};

static int by_address(const void *a, const void *b)
{
	return TW_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t len,
			  unsigned shift)
{
	size_t next[DIGITS + 1] = { 0 };
	for (size_t i = 0; i < len; i++)
		next[(from[i].address >> shift) % DIGITS + 1]++;
	for (size_t digit = 1; digit < DIGITS; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < len; i++)
		to[next[(from[i].address >> shift) % DIGITS]++] = from[i];
}

void tw_sort_by_address(void *items, size_t len, size_t size)
{
	// Two arrays of keys, and then a copy of the items.
	tw_cleanup(tw_free) struct sort_key *room =
		len < FEW ? NULL : reallocarray(NULL, len, 2 * sizeof(struct sort_key) + size);
	if (!room) {
		if (len)
			qsort(items, len, size, by_address);
		return;
	}
	struct sort_key *keys = room, *spare = room + len;
	const char *copy = memcpy(room + 2 * len, items, len * size);
	uint64_t differing = 0;
	for (size_t i = 0; i < len; i++) {
		keys[i] = (struct sort_key){ *(const uint64_t *)(copy + i * size), i };
		differing |= keys[i].address ^ keys[0].address;
	}
	for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
		struct sort_key *sorted = spare;
		sort_by_digit(keys, sorted, len, shift);
		spare = keys;
		keys = sorted;
	}
	for (size_t i = 0; i < len; i++)
		memcpy((char *)items + i * size, copy + keys[i].index * size, size);
}

void tw_sort_unique(tw_addresses *addresses)
{
	tw_vec_sort_by_address(addresses);
	size_t kept = 0;
	tw_vec_each(address, addresses)
		if (kept == 0 || *address != addresses->items[kept - 1])
			addresses->items[kept++] = *address;
	addresses->len = kept;
}
