#include "recording/cache/objects.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/wording.h"
#include "image/elf/build_id.h"
#include "image/elf/debuginfod.h"
#include "image/image.h"
#include "recording/cache/cache.h"
#include "recording/cache/identity.h"
#include "recording/cache/sudo.h"
#include "recording/format/jit_logs.h"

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

struct object_entry {
	struct tw_object base;
	struct tw_object_table *table;
	struct tw_inode inode;
	atomic_bool searched;
	bool guessed, withdrawn;
	struct tw_image *image;
};

struct tw_object_table {
	TW_VEC(struct object_entry *) items;
	struct tw_map index_of_key;
	tw_members members;
	// The `user_paths` files and folders of --images, then the members of all archives.
	TW_VEC(const char *) paths;
	TW_VEC(const char *) names; // of those that are members
	size_t user_paths;
	struct tw_search search;
	char *sudo_cache;
	struct timespec written;
	bool allows_guesses;
	pthread_mutex_t lock;
};

static bool add_user_path(struct tw_object_table *objects, const char *path, struct tw_error *err)
{
	struct stat status;
	if (stat(path, &status))
		return tw_fail_errno(err, "cannot read %s %s", TW_IMAGES_SETTING, path);
	size_t members = objects->members.len;
	if (!S_ISDIR(status.st_mode) &&
	    !tw_archive_unpack(path, objects->search.notes, &objects->members, err))
		return false;
	return objects->members.len > members || tw_vec_push(&objects->paths, path) ||
	       tw_fail_memory(err);
}

bool tw_object_table_create(const struct tw_search *search, tw_members *members,
			    struct timespec written, struct tw_object_table **out,
			    struct tw_error *err)
{
	tw_cleanup(tw_object_table_destroy) struct tw_object_table *objects =
		malloc(sizeof(*objects));
	if (!objects)
		return tw_fail_memory(err);
	*objects = (struct tw_object_table){
		.members = *members,
		.search.notes = search ? search->notes : NULL,
		.search.debuginfod = search ? search->debuginfod : NULL,
		.search.vmlinux = search ? search->vmlinux : NULL,
		.sudo_cache = tw_sudo_cache(),
		.written = written,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	*members = (tw_members){ 0 };
	for (size_t i = 0; search && i < search->count; i++)
		if (!add_user_path(objects, search->paths[i], err))
			return false;
	objects->user_paths = objects->paths.len;
	if (!tw_vec_fill(&objects->names, objects->user_paths))
		return tw_fail_memory(err);
	tw_vec_each(member, &objects->members)
		if (!member->damaged && (!tw_vec_push(&objects->paths, member->path) ||
					 !tw_vec_push(&objects->names, member->name)))
			return tw_fail_memory(err);
	objects->search.paths = objects->paths.items;
	objects->search.names = objects->names.items;
	objects->search.count = objects->paths.len;
	*out = tw_take(objects);
	return true;
}

void tw_object_table_destroy(struct tw_object_table **objects)
{
	struct tw_object_table *self = tw_take(*objects);
	if (!self)
		return;
	tw_vec_each(object, &self->items) {
		tw_image_close(&(*object)->image);
		free(*object);
	}
	tw_vec_free(&self->items);
	tw_vec_free(&self->paths);
	tw_vec_free(&self->names);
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
	// The recorded path is untrusted, so the member is named after its checksum.
	struct tw_build_id path = tw_content_id(object->name, strlen(object->name));
	return tw_asprintf("./without-id/%.16s-%" PRIu64 "/%s", tw_build_id_show(path).text,
			   ((const struct object_entry *)object)->inode.number, leaf);
}

static bool open_checked(void *context, const char *path)
{
	struct object_entry *object = context;
	if (path)
		object->image = tw_code_open_checked(object->base.name, path, object->base.build_id,
						     &object->table->search);
	return object->image;
}

static bool open_unchecked(void *context, const char *path)
{
	struct object_entry *object = context;
	struct tw_error ignored;
	return tw_image_open(object->base.name, path, &object->table->search, &object->image,
			     &ignored);
}

typedef bool open_fn(void *object, const char *path);

static bool try_bundle(struct object_entry *object, open_fn *try_open)
{
	tw_cleanup(tw_free) char *name = tw_object_member_name(&object->base, NULL);
	tw_vec_each(member, &object->table->members)
		if (name && !member->damaged && !strcmp(member->name, name) &&
		    try_open(object, member->path))
			return true;
	return false;
}

static bool try_cache(struct object_entry *object, const char *root)
{
	const struct tw_build_id id = object->base.build_id;
	tw_cleanup(tw_free) char *path = tw_cache_path(root, id, tw_cache_leaf(object->base.name));
	tw_cleanup(tw_free) char *old_layout = tw_cache_path(root, id, NULL);
	if (!open_checked(object, path))
		return open_checked(object, old_layout);
	tw_cache_mark_used(root, id);
	return true;
}

// Tries the folder as a sysroot, then as a flat directory of files.
static bool try_folder(struct object_entry *object, const char *folder, open_fn *try_open)
{
	const char *names[] = { object->base.name, basename(object->base.name) };
	for (size_t i = 0; i < TW_COUNT(names); i++) {
		char path[PATH_MAX];
		if (snprintf(path, sizeof(path), "%s/%s", folder, names[i]) < PATH_MAX &&
		    try_open(object, path))
			return true;
	}
	return false;
}

static bool try_own_vdso(struct object_entry *object)
{
	const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	struct tw_error ignored;
	if (vdso && !strcmp(object->base.name, "[vdso]") &&
	    tw_image_open_bytes("[vdso]", vdso, vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr),
				&image, &ignored) &&
	    (!object->base.build_id.len ||
	     tw_build_id_equal(tw_image_build_id(image), object->base.build_id)))
		object->image = tw_take(image);
	return object->image;
}

static bool find_by_id(struct object_entry *object)
{
	const struct tw_object_table *table = object->table;
	const char *name = object->base.name;
	if (try_bundle(object, open_checked) || try_cache(object, NULL) ||
	    (table->sudo_cache && try_cache(object, table->sudo_cache)) ||
	    (*name == '/' && open_checked(object, name)) || try_own_vdso(object))
		return true;
	// Try the likely places first. They also work for a content id, which the search by
	// build-id cannot find.
	for (size_t i = 0; i < table->user_paths; i++)
		if (open_checked(object, table->paths.items[i]) ||
		    try_cache(object, table->paths.items[i]) ||
		    try_folder(object, table->paths.items[i], open_checked))
			return true;
	if (tw_search_by_id(&table->search, object->base.build_id, open_checked, object))
		return true;
	if (tw_is_content_id(object->base.build_id))
		return false;
	tw_cleanup(tw_free) char *fetched = tw_debuginfod_fetch(
		table->search.debuginfod, TW_FETCH_IMAGE, object->base.build_id, name);
	return open_checked(object, fetched);
}

static bool is_unchanged(const struct object_entry *object)
{
	tw_cleanup(tw_close_fd) int fd = -1;
	uint64_t size;
	struct tw_error ignored;
	struct stat status;
	if (!tw_file_open(object->base.name, &fd, &size, &ignored) || fstat(fd, &status) ||
	    status.st_ino != object->inode.number)
		return false;
	uint64_t generation = 0;
	if (object->inode.generation && !ioctl(fd, FS_IOC_GETVERSION, &generation) &&
	    generation != object->inode.generation)
		return false;
	// Unlike mtime, ctime cannot be set back.
	const struct timespec *written = &object->table->written;
	return status.st_ctim.tv_sec != written->tv_sec
		       ? status.st_ctim.tv_sec < written->tv_sec
		       : status.st_ctim.tv_nsec <= written->tv_nsec;
}

// perf leaves out build-ids when it writes to a pipe, is killed or is given -B.
static bool find_without_id(struct object_entry *object)
{
	const struct tw_object_table *table = object->table;
	const char *name = object->base.name;
	if (try_bundle(object, open_unchecked) ||
	    (*name == '/' && is_unchanged(object) && open_unchecked(object, name)))
		return true;
	for (size_t i = 0; i < table->user_paths; i++) {
		const char *path = table->paths.items[i];
		if ((!strcmp(basename(path), basename(name)) && open_unchecked(object, path)) ||
		    try_folder(object, path, open_unchecked)) {
			tw_note(table->search.notes,
				"the recording has no build-id for %s, so the file of that name in "
				"%s is used unchecked",
				name, TW_IMAGES_SETTING);
			return true;
		}
	}
	return false;
}

static bool guess(struct object_entry *object)
{
	const char *name = object->base.name;
	return object->guessed =
		       object->table->allows_guesses &&
		       (try_own_vdso(object) || (*name == '/' && open_unchecked(object, name)));
}

static void find_image(struct object_entry *object)
{
	const struct tw_object *base = &object->base;
	struct tw_error ignored;
	if (base->code.size)
		tw_image_open_code(base->name, &base->code, &object->image, &ignored);
	if (base->anonymous ||
	    (base->build_id.len ? find_by_id(object) : find_without_id(object) || guess(object)))
		return;
	if (*base->name == '/' && !access(base->name, R_OK))
		tw_note(object->table->search.notes,
			"%s %s the file that ran, so it is not used; give that file with %s",
			base->name, base->build_id.len ? "is not" : "may not be",
			TW_IMAGES_SETTING);
}

static struct tw_image *load(struct tw_object *base)
{
	struct object_entry *object = (struct object_entry *)base;
	if (atomic_load_explicit(&object->searched, memory_order_acquire))
		return object->withdrawn ? NULL : object->image;
	pthread_mutex_lock(&object->table->lock);
	if (!object->searched)
		find_image(object);
	object->searched = true;
	pthread_mutex_unlock(&object->table->lock);
	return object->image;
}

bool tw_object_table_allow_guesses(struct tw_object_table *objects)
{
	if (objects->allows_guesses)
		return false;
	tw_vec_each(object, &objects->items)
		objects->allows_guesses |= !(*object)->base.build_id.len &&
					   !(*object)->base.anonymous && !(*object)->base.is_kernel;
	return objects->allows_guesses;
}

bool tw_object_is_guessed(const struct tw_object *object)
{
	const struct object_entry *entry = (const struct object_entry *)object;
	return entry->guessed && !entry->withdrawn;
}

void tw_object_withdraw_guess(struct tw_object *object, bool withdrawn)
{
	((struct object_entry *)object)->withdrawn = withdrawn;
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

static bool is_same(const struct object_entry *a, const struct object_entry *b)
{
	if (a->base.build_id.len || b->base.build_id.len)
		return tw_build_id_equal(a->base.build_id, b->base.build_id);
	return a->base.name == b->base.name && !memcmp(&a->inode, &b->inode, sizeof(a->inode));
}

struct tw_object *tw_object_table_get(struct tw_object_table *objects, const char *name,
				      struct tw_build_id id, struct tw_inode inode)
{
	// A JIT compiler maps its jitdump file only so that perf sees the name.
	bool anonymous = !id.len && (is_anonymous(name) || tw_is_jitdump_path(name));
	struct object_entry wanted = {
		.base = { name, id, objects->items.len, anonymous, .load = load },
		.table = objects,
		.inode = anonymous ? (struct tw_inode){ 0 } : inode,
	};
	const uint64_t by_name[] = { (uintptr_t)name, wanted.inode.number,
				     wanted.inode.generation };
	uint64_t key =
		id.len ? tw_hash_bytes(id.bytes, id.len) : tw_hash_bytes(by_name, sizeof(by_name));
	for (const uint64_t *index; (index = tw_map_find(&objects->index_of_key, key)); key++)
		if (is_same(objects->items.items[*index], &wanted))
			return &objects->items.items[*index]->base;
	struct object_entry *object = malloc(sizeof(*object));
	if (!object || !tw_map_set(&objects->index_of_key, key, objects->items.len) ||
	    !tw_vec_push(&objects->items, object)) {
		free(object);
		return NULL;
	}
	*object = wanted;
	return &object->base;
}

struct tw_object *tw_object_table_add_code(struct tw_object_table *objects, const char *name,
					   const struct tw_raw_code *code)
{
	struct object_entry *object = malloc(sizeof(*object));
	if (!object || !tw_vec_push(&objects->items, object)) {
		free(object);
		return NULL;
	}
	*object = (struct object_entry){
		.base = { name, .index = objects->items.len - 1, true, load, *code },
		.table = objects,
	};
	return &object->base;
}

struct tw_object *tw_object_table_add_kernel(struct tw_object_table *objects, const char *name,
					     struct tw_image *image)
{
	struct tw_object *base =
		tw_object_table_add_code(objects, name, &(struct tw_raw_code){ 0 });
	if (!base) {
		tw_image_close(&image);
		return NULL;
	}
	struct object_entry *object = (struct object_entry *)base;
	base->anonymous = false;
	base->is_kernel = true;
	object->searched = true;
	object->image = image;
	if (image)
		base->build_id = tw_image_build_id(image);
	return base;
}

struct tw_image *tw_object_table_find(struct tw_object_table *objects, const char *name,
				      struct tw_build_id id)
{
	struct object_entry wanted = { .base = { .name = name, .build_id = id }, .table = objects };
	find_by_id(&wanted);
	return wanted.image;
}

const struct tw_search *tw_object_table_search(const struct tw_object_table *objects)
{
	return &objects->search;
}

char *tw_jitdump_member_name(const char *path)
{
	struct tw_build_id folder = tw_content_id(path, strlen(path));
	return tw_asprintf("./jitdump/%.16s/%s", tw_build_id_show(folder).text, basename(path));
}

static bool map_jitdump(const char *path, struct tw_mapped *out)
{
	struct tw_error ignored;
	return path && tw_file_map(path, TW_MAX_IMAGE_BYTES, out, &ignored);
}

bool tw_object_table_map_jitdump(const struct tw_object_table *objects, const char *path,
				 struct tw_inode inode, struct tw_mapped *out)
{
	tw_cleanup(tw_free) char *name = tw_jitdump_member_name(path);
	tw_vec_each(member, &objects->members)
		if (name && !member->damaged && !strcmp(member->name, name))
			return map_jitdump(member->path, out);
	for (size_t i = 0; i < objects->user_paths; i++) {
		const char *given = objects->paths.items[i];
		tw_cleanup(tw_free) char *rooted = tw_asprintf("%s/%s", given, path);
		tw_cleanup(tw_free) char *flat = tw_asprintf("%s/%s", given, basename(path));
		if ((!strcmp(basename(given), basename(path)) && map_jitdump(given, out)) ||
		    map_jitdump(rooted, out) || map_jitdump(flat, out))
			return true;
	}
	struct stat status;
	return !stat(path, &status) && (!inode.number || status.st_ino == inode.number) &&
	       map_jitdump(path, out);
}
