#include "recording/cache/cache.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/limits.h"
#include "image/dwarf/source.h"
#include "image/elf/build_id.h"
#include "recording/cache/identity.h"
#include "recording/cache/sudo.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

const char *tw_cache_leaf(const char *name)
{
	return strcmp(name, "[vdso]") ? "elf" : "vdso";
}

// Like `mkdir -p` on the path's directory. A failure shows when the path is used.
static void make_parents(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = 0;
		mkdir(path, 0700);
		*slash = '/';
	}
}

// perf expects each entry to be a symlink to a directory. It names those after the files' paths,
// which the traced program controls. Ours all go under tickwise/, where entries.c finds them.
static bool make_entry(const char *root, struct tw_build_id id, struct tw_error *err)
{
	tw_cleanup(tw_free) char *entry = tw_cache_path(root, id, NULL);
	if (!entry)
		return tw_fail_memory(err);
	struct stat status;
	if (!stat(entry, &status) && S_ISDIR(status.st_mode))
		return true;
	char target[80];
	snprintf(target, sizeof(target), TW_CACHE_LINK_PREFIX "%s", tw_build_id_show(id).text);
	tw_cleanup(tw_free) char *folder =
		tw_asprintf("%.*s/%s/", (int)(strrchr(entry, '/') - entry), entry, target);
	if (!folder)
		return tw_fail_memory(err);
	make_parents(folder);
	// Remove a dangling symlink, or a file from perf's old cache layout.
	if (!lstat(entry, &status) && (stat(entry, &status) || !S_ISDIR(status.st_mode)))
		unlink(entry);
	return !symlink(target, entry) || errno == EEXIST ||
	       tw_fail_errno(err, "cannot write %s", entry);
}

static bool store(const char *path, const void *bytes, size_t len, struct tw_error *err)
{
	tw_cleanup(tw_output_discard) struct tw_output output = { 0 };
	// Remove anything but a regular file: writing would follow a symlink, or block on a FIFO.
	struct stat status;
	if (!lstat(path, &status) && !S_ISREG(status.st_mode))
		unlink(path);
	if (!tw_output_open(path, &output, err))
		return false;
	if (len)
		fwrite(bytes, 1, len, output.stream);
	return tw_output_commit(&output, err);
}

static size_t image_size(const struct tw_image *image)
{
	size_t len;
	tw_image_bytes(image, &len);
	return len;
}

static bool is_own_copy(const char *path)
{
	struct stat status;
	return !lstat(path, &status) && S_ISREG(status.st_mode) && status.st_nlink == 1;
}

// If the cache has different code under this id, sets `*taken` and stores nothing.
static bool add_with_id(const char *root, const struct tw_image *image, struct tw_build_id id,
			bool *taken, struct tw_error *err)
{
	const char *name = tw_image_name(image);
	tw_cleanup(tw_free) char *path = tw_cache_path(root, id, tw_cache_leaf(name));
	if (!path)
		return tw_fail(err, TW_SYSTEM, "set HOME", "there is no home folder");
	tw_cleanup(tw_image_close) struct tw_image *cached =
		tw_code_open_checked(name, path, id, NULL);
	*taken = cached && !tw_same_code(cached, image);
	// Of two files with the same code, the larger has the more symbols.
	bool cached_is_best = cached && image_size(cached) >= image_size(image);
	if (*taken)
		return true;
	size_t len;
	const uint8_t *bytes = tw_image_bytes(cached_is_best ? cached : image, &len);
	if (!(cached_is_best && is_own_copy(path)) &&
	    !(make_entry(root, id, err) && store(path, bytes, len, err)))
		return false;
	tw_cleanup(tw_free) char *label = tw_cache_path(root, id, TW_CACHE_NAME_LEAF);
	tw_cache_mark_used(root, id);
	return !label || is_own_copy(label) || store(label, name, strlen(name), err);
}

static bool add_to(const char *root, const struct tw_image *image, struct tw_build_id *id,
		   struct tw_error *err)
{
	bool taken = true;
	*id = tw_image_build_id(image);
	if (id->len && !add_with_id(root, image, *id, &taken, err))
		return false;
	if (!taken)
		return true;
	size_t len;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	*id = tw_content_id(bytes, len);
	return add_with_id(root, image, *id, &taken, err);
}

bool tw_cache_add(const struct tw_image *image, struct tw_build_id *id, struct tw_error *err)
{
	tw_cleanup(tw_free) char *root = tw_sudo_cache();
	tw_act_as_sudo_user();
	return add_to(root, image, id, err);
}

// The entry's id is that of one build, so a copy of the same size is taken to be the same file.
static bool add_part(const struct tw_debug_part *part, struct tw_build_id id, struct tw_error *err)
{
	tw_cleanup(tw_file_unmap) struct tw_mapped file = { 0 };
	if (!tw_file_map(part->path, TW_MAX_IMAGE_BYTES, &file, err))
		return false;
	tw_cleanup(tw_free) char *root = tw_sudo_cache();
	tw_cleanup(tw_free) char *path = tw_cache_path(root, id, part->leaf);
	tw_act_as_sudo_user();
	struct stat status;
	return !path ||
	       (is_own_copy(path) && !stat(path, &status) && (size_t)status.st_size == file.len) ||
	       (make_entry(root, id, err) && store(path, file.data, file.len, err));
}

bool tw_cache_add_debug_files(struct tw_image *image, struct tw_build_id id, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_debug_parts parts = { 0 };
	if (!tw_image_debug_parts(image, &parts))
		return tw_fail_memory(err);
	tw_vec_each(part, &parts)
		if (!add_part(part, id, err))
			return false;
	return true;
}

static bool store_leaf(const char *root, struct tw_build_id id, const char *leaf, const void *bytes,
		       size_t len, struct tw_error *err)
{
	tw_cleanup(tw_free) char *path = tw_cache_path(root, id, leaf);
	if (!path)
		return tw_fail(err, TW_SYSTEM, "set HOME", "there is no home folder");
	tw_cleanup(tw_file_unmap) struct tw_mapped old = { 0 };
	struct tw_error ignored;
	bool is_there = is_own_copy(path) && tw_file_map(path, len, &old, &ignored) &&
			old.len == len && (!len || !memcmp(old.data, bytes, len));
	return is_there || (make_entry(root, id, err) && store(path, bytes, len, err));
}

bool tw_cache_add_kernel(const struct tw_buffer files[TW_KCORE_FILES], struct tw_build_id *id,
			 struct tw_error *err)
{
	tw_cleanup(tw_free) char *root = tw_sudo_cache();
	tw_act_as_sudo_user();
	*id = tw_content_id(files[TW_KCORE_TEXT].data, files[TW_KCORE_TEXT].len);
	for (size_t i = 0; i < TW_KCORE_FILES; i++)
		if (!store_leaf(root, *id, tw_kcore_file_name(i), files[i].data, files[i].len, err))
			return false;
	tw_cache_mark_used(root, *id);
	return store_leaf(root, *id, TW_CACHE_NAME_LEAF, TW_KERNEL_IMAGE, strlen(TW_KERNEL_IMAGE),
			  err);
}

void tw_cache_mark_used(const char *root, struct tw_build_id id)
{
	tw_cleanup(tw_free) char *entry = tw_cache_path(root, id, NULL);
	tw_act_as_sudo_user();
	if (entry)
		utimensat(AT_FDCWD, entry, NULL, 0);
}
