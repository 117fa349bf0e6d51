/* seen_code.h: a sparse copy of the code that a program has been seen to hold. A zeroed one is
 * empty. */
#pragma once

#include "base/map.h"

struct tw_seen_code {
	struct tw_map pages;
};

enum tw_seen {
	TW_SEEN_SAME,
	TW_SEEN_NEW,
	TW_SEEN_CHANGED
}; // of several bytes, the last that holds

enum tw_seen tw_seen_code_compare(const struct tw_seen_code *seen, uint64_t address,
				  const uint8_t *bytes, size_t len);
// False when memory runs out.
bool tw_seen_code_store(struct tw_seen_code *seen, uint64_t address, const uint8_t *bytes,
			size_t len);
void tw_seen_code_forget(struct tw_seen_code *seen, uint64_t start, uint64_t end);
void tw_seen_code_free(struct tw_seen_code *seen);
