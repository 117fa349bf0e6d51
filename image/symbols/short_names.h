/* short_names.h: shortens C++ and Rust names for people to read.
 *
 * A short name has no return type, and only those template arguments and parameters that tell it
 * from the other names in its set: "std::vector<int, …>::push_back".
 *
 * Invariant: different names of one set have different short names, and match.h accepts each short
 * name for its full one. For one thread at a time. */
#pragma once

#include "image/types.h"

struct tw_short_names;

// Adds the names that short names must differ from. It is called before each new name is shortened,
// so a program without such names never pays for it.
typedef void tw_name_supplier(void *context, struct tw_short_names *names);

// Either may be null. The set frees `context`, also on failure. Null when memory runs out.
struct tw_short_names *tw_short_names_create(tw_name_supplier *supply, void *context);
void tw_short_names_destroy(struct tw_short_names **names);

// The name, which may be mangled, and the image must outlive the set.
void tw_short_names_add(struct tw_short_names *names, const char *name);
void tw_short_names_add_image(struct tw_short_names *names, struct tw_image *image);

// The answer for a name never changes, and lasts as long as both the set and `full`. It is `full`
// itself if there is nothing to shorten, if `names` is null, or if memory runs out.
const char *tw_short_name(struct tw_short_names *names, const char *full);

// The same for a name of any language, in at most `width` columns, or TW_MIN_NAME_WIDTH if that is
// more. Outer scopes go first. If what is left could be another function, a tag such as "#k3f9a"
// follows.
enum { TW_MIN_NAME_WIDTH = 24 };
const char *tw_short_name_within(struct tw_short_names *names, const char *full, size_t width);
