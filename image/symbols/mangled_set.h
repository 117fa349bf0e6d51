/* mangled_set.h: symbols that have not been demangled, and the search for those that a function's
 * own name may be in. Private to image/symbols.
 *
 * Demangling all names of a large program takes longer than decoding a snapshot of it. But the
 * C++ and Rust manglings spell out an identifier, after its length. */
#pragma once

#include "base/vec.h"
#include "image/symbols/name_syntax.h"

#include <stdint.h>

// A Bloom filter of how the identifiers in a name begin.
typedef unsigned __int128 tw_identifier_filter;

struct tw_mangled_name {
	const char *name;
	tw_identifier_filter identifiers;
};

// A zeroed one is empty.
struct tw_mangled_set {
	TW_VEC(struct tw_mangled_name) names;
	size_t searches;
};

// The name must outlive the set. False when memory runs out.
bool tw_mangled_set_add(struct tw_mangled_set *set, const char *name);

// Takes out at least the names whose innermost scope is `scope`, and passes each to `take`.
void tw_mangled_set_take(struct tw_mangled_set *set, struct tw_substring scope,
			 void (*take)(void *context, const char *name), void *context);
