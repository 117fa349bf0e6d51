#include "base/vec.h"

#include <stdint.h>
#include <string.h>

// Every TW_VEC has this layout. It is reached through memcpy, which may alias any of them.
struct any_vec {
	void *items;
	size_t len, cap;
};

bool tw_vec_grow(void *items, size_t *cap, size_t wanted, size_t item_size)
{
	size_t roomy = TW_MAX(wanted, *cap + *cap / 2 + 4);
	void *memory;
	memcpy(&memory, items, sizeof(memory));
	memory = reallocarray(memory, roomy, item_size);
	if (!memory)
		return false;
	memcpy(items, &memory, sizeof(memory));
	*cap = roomy;
	return true;
}

bool tw_vec_extend(void *items, size_t *len, size_t *cap, size_t wanted, size_t item_size)
{
	if (wanted > *cap && !tw_vec_grow(items, cap, wanted, item_size))
		return false;
	uint8_t *memory;
	memcpy(&memory, items, sizeof(memory));
	memset(memory + *len * item_size, 0, (wanted - *len) * item_size);
	*len = wanted;
	return true;
}

void tw_vec_free(void *vec)
{
	struct any_vec any;
	memcpy(&any, vec, sizeof(any));
	free(any.items);
	memset(vec, 0, sizeof(any));
}

void tw_vec_drop(void *items, size_t *len, size_t count, size_t item_size)
{
	*len -= count;
	if (count)
		memmove(items, (char *)items + count * item_size, *len * item_size);
}
