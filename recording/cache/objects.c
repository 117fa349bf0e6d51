#include "recording/cache/objects.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/map.h"
#include "image/elf/build_id.h"
#include "recording/cache/cache.h"
#include "recording/cache/identity.h"
#include "recording/cache/owner.h"

#include <elf.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

struct object {
	struct tw_object shown;
	struct tw_objects *all;
	struct tw_inode inode;
	atomic_bool sought;
	struct tw_image *image;
};

struct tw_objects {
	TW_VEC(struct object *) items;
	struct tw_map index_of_key;
	tw_members members;
	// The user's files and folders, then the members of all archives.
	TW_VEC(const char *) paths;
	size_t user_paths;
	struct tw_search search;
	char *sudo_cache;
	struct timespec written;
	pthread_mutex_t lock;
};

static bool add_user_path(struct tw_objects *objects, const char *path, struct tw_error *err)
{
	struct stat status;
	if (stat(path, &status))
		return tw_fail_errno(err, "cannot read --images %s", path);
	size_t members = objects->members.len;
	if (!S_ISDIR(status.st_mode) &&
	    !tw_archive_unpack(path, objects->search.notes, &objects->members, err))
		return false;
	return objects->members.len > members || tw_vec_push(&objects->paths, path) ||
	       tw_fail_memory(err);
}

bool tw_objects_create(const struct tw_search *search, tw_members *members, struct timespec written,
		       struct tw_objects **out, struct tw_error *err)
{
	tw_cleanup(tw_objects_destroy) struct tw_objects *objects = malloc(sizeof(*objects));
	if (!objects)
		return tw_fail_memory(err);
	*objects = (struct tw_objects){
		.members = *members,
		.search.notes = search ? search->notes : NULL,
		.sudo_cache = tw_sudo_cache(),
		.written = written,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	*members = (tw_members){ 0 };
	for (size_t i = 0; search && i < search->count; i++)
		if (!add_user_path(objects, search->paths[i], err))
			return false;
	objects->user_paths = objects->paths.len;
	tw_vec_each(member, &objects->members)
		if (!member->damaged && !tw_vec_push(&objects->paths, member->path))
			return tw_fail_memory(err);
	objects->search.paths = objects->paths.items;
	objects->search.count = objects->paths.len;
	*out = tw_take(objects);
	return true;
}

void tw_objects_destroy(struct tw_objects **objects)
{
	struct tw_objects *self = tw_take(*objects);
	if (!self)
		return;
	tw_vec_each(object, &self->items) {
		tw_image_close(&(*object)->image);
		free(*object);
	}
	tw_vec_free(&self->items);
	tw_vec_free(&self->paths);
	tw_map_free(&self->index_of_key);
	tw_members_free(&self->members);
	free(self->sudo_cache);
	free(self);
}

char *tw_object_member_name(const struct tw_object *object, const char *leaf)
{
	leaf = leaf ? leaf : tw_cache_leaf(object->name);
	if (object->build_id.len)
		return tw_cache_path(".", object->build_id, leaf);
	// A path from a recording is not fit to be a member's name, but a checksum of it is.
	struct tw_build_id path = tw_content_id(object->name, strlen(object->name));
	char *name;
	return asprintf(&name, "./without-id/%.16s-%" PRIu64 "/%s", tw_build_id_show(path).text,
			((const struct object *)object)->inode.number, leaf) < 0
		       ? NULL
		       : name;
}

static bool take_known(void *context, const char *path)
{
	struct object *object = context;
	if (path)
		object->image = tw_code_open_known(object->shown.name, path, object->shown.build_id,
						   &object->all->search);
	return object->image;
}

static bool take_on_trust(void *context, const char *path)
{
	struct object *object = context;
	struct tw_error ignored;
	return tw_image_open(object->shown.name, path, &object->all->search, &object->image,
			     &ignored);
}

typedef bool take_fn(void *object, const char *path);

static bool take_member(struct object *object, take_fn *take)
{
	tw_cleanup(tw_free) char *name = tw_object_member_name(&object->shown, NULL);
	tw_vec_each(member, &object->all->members)
		if (name && !member->damaged && !strcmp(member->name, name) &&
		    take(object, member->path))
			return true;
	return false;
}

static bool take_cached(struct object *object, const char *root)
{
	const char *leaves[] = { tw_cache_leaf(object->shown.name), NULL };
	for (size_t i = 0; i < TW_COUNT(leaves); i++) {
		tw_cleanup(tw_free) char *path =
			tw_cache_path(root, object->shown.build_id, leaves[i]);
		if (take_known(object, path))
			return true;
	}
	return false;
}

// Tries a folder as a copy of the traced machine's root, and as a heap of its files.
static bool take_in_folder(struct object *object, const char *folder, take_fn *take)
{
	const char *names[] = { object->shown.name, basename(object->shown.name) };
	for (size_t i = 0; i < TW_COUNT(names); i++) {
		char path[PATH_MAX];
		if (snprintf(path, sizeof(path), "%s/%s", folder, names[i]) < PATH_MAX &&
		    take(object, path))
			return true;
	}
	return false;
}

static bool take_own_vdso(struct object *object)
{
	const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	struct tw_error ignored;
	if (vdso && !strcmp(object->shown.name, "[vdso]") &&
	    tw_image_open_bytes("[vdso]", vdso, vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr),
				&image, &ignored) &&
	    tw_build_id_equal(tw_image_build_id(image), object->shown.build_id))
		object->image = tw_take(image);
	return object->image;
}

static bool seek_by_id(struct object *object)
{
	const struct tw_objects *all = object->all;
	const char *name = object->shown.name;
	if (take_member(object, take_known) || take_cached(object, NULL) ||
	    (all->sudo_cache && take_cached(object, all->sudo_cache)) ||
	    (*name == '/' && take_known(object, name)) || take_own_vdso(object))
		return true;
	// These likely places also serve for a content id, which a search by build-id cannot find.
	for (size_t i = 0; i < all->user_paths; i++)
		if (take_known(object, all->paths.items[i]) ||
		    take_cached(object, all->paths.items[i]) ||
		    take_in_folder(object, all->paths.items[i], take_known))
			return true;
	return tw_search_by_id(&all->search, object->shown.build_id, take_known, object);
}

static bool is_unchanged(const struct object *object)
{
	tw_cleanup(tw_close_fd) int fd = -1;
	uint64_t size;
	struct tw_error ignored;
	struct stat status;
	if (!tw_file_open(object->shown.name, &fd, &size, &ignored) || fstat(fd, &status) ||
	    status.st_ino != object->inode.number)
		return false;
	uint64_t generation = 0;
	if (object->inode.generation && !ioctl(fd, FS_IOC_GETVERSION, &generation) &&
	    generation != object->inode.generation)
		return false;
	// Unlike mtime, ctime cannot be set back.
	const struct timespec *written = &object->all->written;
	return status.st_ctim.tv_sec != written->tv_sec
		       ? status.st_ctim.tv_sec < written->tv_sec
		       : status.st_ctim.tv_nsec <= written->tv_nsec;
}

// perf leaves out build-ids when it writes to a pipe, is killed or is given -B.
static bool seek_without_id(struct object *object)
{
	const struct tw_objects *all = object->all;
	const char *name = object->shown.name;
	if (take_member(object, take_on_trust) ||
	    (*name == '/' && is_unchanged(object) && take_on_trust(object, name)))
		return true;
	for (size_t i = 0; i < all->user_paths; i++) {
		const char *path = all->paths.items[i];
		if ((!strcmp(basename(path), basename(name)) && take_on_trust(object, path)) ||
		    take_in_folder(object, path, take_on_trust)) {
			tw_note(all->search.notes,
				"the recording has no build-id for %s, so the file of that name in "
				"--images is used unchecked",
				name);
			return true;
		}
	}
	return false;
}

static void seek(struct object *object)
{
	const struct tw_object *shown = &object->shown;
	if (shown->anonymous ||
	    (shown->build_id.len ? seek_by_id(object) : seek_without_id(object)))
		return;
	if (*shown->name == '/' && !access(shown->name, R_OK))
		tw_note(object->all->search.notes,
			"%s %s the file that ran, so it is not used; give that file with --images",
			shown->name, shown->build_id.len ? "is not" : "may not be");
}

static struct tw_image *load(struct tw_object *shown)
{
	struct object *object = (struct object *)shown;
	if (atomic_load_explicit(&object->sought, memory_order_acquire))
		return object->image;
	pthread_mutex_lock(&object->all->lock);
	if (!object->sought)
		seek(object);
	object->sought = true;
	pthread_mutex_unlock(&object->all->lock);
	return object->image;
}

// The kernel's names for memory that no file backs, and for files that exist only in memory.
static bool is_anonymous(const char *name)
{
	static const char *const prefixes[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
						"/memfd:" };
	for (size_t i = 0; i < TW_COUNT(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return !*name || (*name == '[' && strncmp(name, "[vdso", 5) != 0);
}

static bool is_same(const struct object *a, const struct object *b)
{
	if (a->shown.build_id.len || b->shown.build_id.len)
		return tw_build_id_equal(a->shown.build_id, b->shown.build_id);
	return a->shown.name == b->shown.name && !memcmp(&a->inode, &b->inode, sizeof(a->inode));
}

struct tw_object *tw_objects_get(struct tw_objects *objects, const char *name,
				 struct tw_build_id id, struct tw_inode inode)
{
	bool anonymous = !id.len && is_anonymous(name);
	struct object wanted = {
		.shown = { name, id, objects->items.len, anonymous, load },
		.all = objects,
		.inode = anonymous ? (struct tw_inode){ 0 } : inode,
	};
	const uint64_t by_name[] = { (uintptr_t)name, wanted.inode.number,
				     wanted.inode.generation };
	uint64_t key =
		id.len ? tw_hash_bytes(id.bytes, id.len) : tw_hash_bytes(by_name, sizeof(by_name));
	for (const uint64_t *index; (index = tw_map_find(&objects->index_of_key, key)); key++)
		if (is_same(objects->items.items[*index], &wanted))
			return &objects->items.items[*index]->shown;
	struct object *object = malloc(sizeof(*object));
	if (!object || !tw_map_set(&objects->index_of_key, key, objects->items.len) ||
	    !tw_vec_push(&objects->items, object)) {
		free(object);
		return NULL;
	}
	*object = wanted;
	return &object->shown;
}
