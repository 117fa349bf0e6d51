/* sort.h: sorts and searches arrays whose items begin with a uint64_t address. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

void tw_sort_by_address(void *items, size_t len, size_t size);
#define tw_vec_sort_by_address(vec) \
	tw_sort_by_address((vec)->items, (vec)->len, tw_vec_item_size(vec))

typedef TW_VEC(uint64_t) tw_addresses;
// Sorts, and removes duplicates.
void tw_sort_unique(tw_addresses *addresses);

// How many items begin at or before an address.
static inline size_t tw_count_up_to(const void *items, size_t len, size_t size, uint64_t address)
{
	size_t low = 0;
	while (low < len) {
		size_t middle = low + (len - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * size) <= address)
			low = middle + 1;
		else
			len = middle;
	}
	return low;
}

#define tw_vec_count_up_to(vec, address) \
	tw_count_up_to((vec)->items, (vec)->len, tw_vec_item_size(vec), address)

// The last item that begins at or before an address, or null.
#define tw_vec_at_or_before(vec, address) \
	({ \
		size_t count_ = tw_vec_count_up_to(vec, address); \
		count_ ? &(vec)->items[count_ - 1] : NULL; \
	})
