/* mangled_set.h: symbols that have not been demangled, and the search for those that a function's
 * own name may be in. Private to image/symbols.
 *
 * Demangling all names of a large program takes longer than decoding a snapshot of it. But the
 * C++ and Rust manglings spell out an identifier, after its length. */
#pragma once

#include "base/vec.h"
#include "image/symbols/name_syntax.h"

#include <stdint.h>

// Each name has a Bloom filter of how its identifiers begin. The filters of a group are stored
// transposed, a bit of each in every word, so that a search tests all of them at once.
struct tw_mangled_group {
	const char *names[64];
	uint64_t filters[256];
	uint64_t unfiltered; // the names that may hold any identifier
	uint64_t present;    // those that have not been taken out
};

// A zeroed one is empty.
struct tw_mangled_set {
	TW_VEC(struct tw_mangled_group) groups;
	size_t added, searches;
};

// The name must outlive the set. False when memory runs out.
bool tw_mangled_set_add(struct tw_mangled_set *set, const char *name);

// Takes out at least the names whose innermost scope is `scope`, and passes each to `take`.
void tw_mangled_set_take(struct tw_mangled_set *set, struct tw_substring scope,
			 void (*take)(void *context, const char *name), void *context);
