/* objects.h: the table of files that the traced processes mapped (perf's DSOs). Each is searched
 * for on first use.
 *
 * Invariant: trace is never decoded against the wrong code. A file is used only if it has the
 * recorded id or, where perf recorded none, if it is provably unchanged or the user names it. */
#pragma once

#include "image/address_space/space.h"
#include "recording/format/archive.h"

#include <time.h>

struct tw_object_table;

// As in an MMAP2 record. Inode numbers are reused, but with a new generation. Either is 0 if it is
// unknown.
struct tw_inode {
	uint64_t number, generation;
};

// Takes ownership of the members of the recording's bundle, and unpacks any archives among the
// paths of `search`. `written` is the recording's modification time.
bool tw_object_table_create(const struct tw_search *search, tw_members *members,
			    struct timespec written, struct tw_object_table **out,
			    struct tw_error *err);
void tw_object_table_destroy(struct tw_object_table **objects);

// Finds an object, or adds it with the next index. `name` must be interned, and outlive the table.
// Null when memory runs out.
struct tw_object *tw_object_table_get(struct tw_object_table *objects, const char *name,
				      struct tw_build_id id, struct tw_inode inode);

// The name in a bundle of the object's file `leaf`, or of its image if that is null. The caller
// frees the name.
char *tw_object_member_name(const struct tw_object *object, const char *leaf);
