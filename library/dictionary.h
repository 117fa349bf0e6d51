/* dictionary.h: numbers the distinct texts of a column, and keeps a copy of each. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

#define TW_DICTIONARY_RECENT_BITS 12
#define TW_DICTIONARY_FAILED (-2)

struct tw_recent_text {
	const char *text;
	int32_t number; // counted from 1, so that a zeroed entry stands for the null text
};

// A zeroed one is empty.
struct tw_dictionary {
	TW_VEC(char *) texts;
	struct tw_map by_address, by_hash;
	struct tw_recent_text recent[1 << TW_DICTIONARY_RECENT_BITS]; // direct-mapped
};

int32_t tw_dictionary_find_slowly(struct tw_dictionary *dictionary, struct tw_recent_text *recent,
				  const char *text);

// The index of a text, which must stay unchanged at its address while the dictionary is added to.
// -1 for null, and TW_DICTIONARY_FAILED when memory runs out.
static inline int32_t tw_dictionary_index(struct tw_dictionary *dictionary, const char *text)
{
	struct tw_recent_text *recent =
		&dictionary->recent[(uintptr_t)text * 0x9e3779b97f4a7c15ULL >>
				    (64 - TW_DICTIONARY_RECENT_BITS)];
	return recent->text == text ? recent->number - 1
				    : tw_dictionary_find_slowly(dictionary, recent, text);
}

void tw_dictionary_free(struct tw_dictionary *dictionary);
