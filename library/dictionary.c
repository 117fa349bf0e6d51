#include "library/dictionary.h"

#include <string.h>

// Counts from 1; 0 when memory runs out.
static uint64_t number_by_content(struct tw_dictionary *dictionary, const char *text)
{
	// A text whose hash is taken by another goes under the next free key.
	for (uint64_t key = tw_hash_bytes(text, strlen(text));; key++) {
		uint64_t *number = tw_map_insert(&dictionary->by_hash, key);
		if (!number)
			return 0;
		if (!*number) {
			if (!tw_vec_push(&dictionary->texts, strdup(text)) ||
			    !*tw_vec_last(&dictionary->texts))
				return 0;
			return *number = dictionary->texts.len;
		}
		if (!strcmp(dictionary->texts.items[*number - 1], text))
			return *number;
	}
}

int32_t tw_dictionary_find_slowly(struct tw_dictionary *dictionary, struct tw_recent_text *recent,
				  const char *text)
{
	if (!text)
		return -1;
	uint64_t *number = tw_map_insert(&dictionary->by_address, (uintptr_t)text);
	if (!number || (!*number && !(*number = number_by_content(dictionary, text))))
		return TW_DICTIONARY_FAILED;
	*recent = (struct tw_recent_text){ text, *number };
	return recent->number - 1;
}

void tw_dictionary_free(struct tw_dictionary *dictionary)
{
	tw_vec_each(text, &dictionary->texts)
		free(*text);
	tw_vec_free(&dictionary->texts);
	tw_map_free(&dictionary->by_address);
	tw_map_free(&dictionary->by_hash);
}
