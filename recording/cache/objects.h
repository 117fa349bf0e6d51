/* objects.h: the table of files that the traced processes mapped (perf's DSOs). Each is searched
 * for on first use.
 *
 * Invariant: a file is used only if it has the recorded id. Where perf recorded none, it must be
 * provably unchanged, or named by the user, or a guess that the decoder has tested. */
#pragma once

#include "base/file.h"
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
// Adds an object for generated code, with the next index. Null when memory runs out.
struct tw_object *tw_object_table_add_code(struct tw_object_table *objects, const char *name,
					   const struct tw_raw_code *code);
// Adds an object of the kernel, with the next index. Takes ownership of its image, which is null if
// it is missing. Null when memory runs out.
struct tw_object *tw_object_table_add_kernel(struct tw_object_table *objects, const char *name,
					     struct tw_image *image);
// Looks for an image as an object's `load` does. The caller closes it. Null if it is missing.
struct tw_image *tw_object_table_find(struct tw_object_table *objects, const char *name,
				      struct tw_build_id id);
// The paths of --images, which have no `names`, and then the members of all archives.
const struct tw_search *tw_object_table_search(const struct tw_object_table *objects);

// Finds a jitdump file: in the bundle, under --images, or at its path if that has the same inode.
bool tw_object_table_map_jitdump(const struct tw_object_table *objects, const char *path,
				 struct tw_inode inode, struct tw_mapped *out);
// The name in a bundle of a jitdump file, for the caller to free.
char *tw_jitdump_member_name(const char *path);

// From now on, an image that has no id and is not found otherwise is guessed to be this machine's
// vDSO, or the file at its path. The caller must test those guesses. False if there can be none, or
// they were allowed before.
bool tw_object_table_allow_guesses(struct tw_object_table *objects);
// Whether a guessed image has been loaded for it, and is not withdrawn.
bool tw_object_is_guessed(const struct tw_object *object);
// While its guess is withdrawn, an object's image is missing. No flow may be open at a change.
void tw_object_withdraw_guess(struct tw_object *object, bool withdrawn);

// The name in a bundle of the object's file `leaf`, or of its image if that is null. The caller
// frees the name.
char *tw_object_member_name(const struct tw_object *object, const char *leaf);
