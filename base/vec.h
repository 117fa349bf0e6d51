/* vec.h: growable arrays. A zeroed one is empty; growing returns false when memory runs out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define TW_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TW_MAX(a, b) ((a) > (b) ? (a) : (b))
// -1, 0 or 1, for qsort.
#define TW_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define TW_VEC(type) \
	struct { \
		type *items; \
		size_t len, cap; \
	}

bool tw_vec_grow(void *items, size_t *cap, size_t wanted, size_t item_size);
bool tw_vec_extend(void *items, size_t *len, size_t *cap, size_t wanted, size_t item_size);
void tw_vec_drop(void *items, size_t *len, size_t count, size_t item_size);

#define tw_vec_item_size(vec) sizeof(__typeof__(*(vec)->items))

// Makes room for `wanted` items in all.
#define tw_vec_reserve(vec, wanted) \
	((wanted) <= (vec)->cap || \
	 tw_vec_grow(&(vec)->items, &(vec)->cap, wanted, tw_vec_item_size(vec)))

// Appends zeroed items until there are at least `wanted`.
#define tw_vec_fill(vec, wanted) \
	((wanted) <= (vec)->len || \
	 tw_vec_extend(&(vec)->items, &(vec)->len, &(vec)->cap, wanted, tw_vec_item_size(vec)))

#define tw_vec_push(vec, ...) \
	(tw_vec_reserve(vec, (vec)->len + 1) && \
	 ((vec)->items[(vec)->len] = (__VA_ARGS__), (vec)->len++, true))

#define tw_vec_last(vec) (&(vec)->items[(vec)->len - 1])

#define tw_vec_each(item, vec) \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->len; item++)

// Removes the first `count` items.
#define tw_vec_drop_first(vec, count) \
	tw_vec_drop((vec)->items, &(vec)->len, count, tw_vec_item_size(vec))

#define tw_vec_sort(vec, compare) \
	((vec)->len ? qsort((vec)->items, (vec)->len, tw_vec_item_size(vec), compare) : (void)0)

// Frees the items of any TW_VEC and empties it. Also serves as a tw_cleanup function.
void tw_vec_free(void *vec);
