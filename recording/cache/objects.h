/* objects.h: the files that a recording's processes had mapped, and the search for their bytes.
 *
 * Invariant: other bytes are never decoded in an image's place. A file is taken only if it has the
 * recorded id or, where perf recorded none, if it is provably unchanged or the user names it. */
#pragma once

#include "image/address_space/space.h"
#include "recording/bundle/archive.h"

#include <time.h>

struct tw_objects;

// A file system gives a number to another file as soon as it is free, but in a new generation.
// Either is 0 if it is unknown.
struct tw_inode {
	uint64_t number, generation;
};

// Takes over the members of the recording's bundle, and unpacks the archives among `search`.
// `written` is when the recording was last written.
bool tw_objects_create(const struct tw_search *search, tw_members *members, struct timespec written,
		       struct tw_objects **out, struct tw_error *err);
void tw_objects_destroy(struct tw_objects **objects);

// Finds an object, or adds it with the next index. Equal names must be equal pointers, and outlive
// the objects. Null when memory runs out.
struct tw_object *tw_objects_get(struct tw_objects *objects, const char *name,
				 struct tw_build_id id, struct tw_inode inode);

// What a bundle calls the object's image, or its file `leaf`. The caller frees the name.
char *tw_object_member_name(const struct tw_object *object, const char *leaf);
