#include "recording/cache/cache.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "image/elf/build_id.h"
#include "recording/cache/identity.h"
#include "recording/cache/owner.h"

#include <errno.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

const char *tw_cache_leaf(const char *name)
{
	return strcmp(name, "[vdso]") ? "elf" : "vdso";
}

// Makes the folders that lead to a path. A failure shows when the path is used.
static void make_parents(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = 0;
		mkdir(path, 0700);
		*slash = '/';
	}
}

// perf expects each entry to be a link to a folder. It names the folders after the files' paths,
// which come from the traced program; ours lie together, where they are also easy to remove.
static bool make_entry(const char *root, struct tw_build_id id, struct tw_error *err)
{
	tw_cleanup(tw_free) char *entry = tw_cache_path(root, id, NULL);
	if (!entry)
		return tw_fail_memory(err);
	struct stat status;
	if (!stat(entry, &status) && S_ISDIR(status.st_mode))
		return true;
	char target[80], *folder;
	snprintf(target, sizeof(target), "../../tickwise/%s", tw_build_id_show(id).text);
	if (asprintf(&folder, "%.*s/%s/", (int)(strrchr(entry, '/') - entry), entry, target) < 0)
		return tw_fail_memory(err);
	make_parents(folder);
	free(folder);
	// What is there is a link to nothing, or a file from a cache of perf's old layout.
	if (!lstat(entry, &status) && (stat(entry, &status) || !S_ISDIR(status.st_mode)))
		unlink(entry);
	return !symlink(target, entry) || errno == EEXIST ||
	       tw_fail_errno(err, "cannot write %s", entry);
}

static bool store(const char *path, const struct tw_image *image, struct tw_error *err)
{
	size_t len;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	tw_cleanup(tw_output_discard) struct tw_output output = { 0 };
	// Writing follows a symbolic link, and would wait on a FIFO.
	struct stat status;
	if (!lstat(path, &status) && !S_ISREG(status.st_mode))
		unlink(path);
	if (!tw_output_open(path, &output, err))
		return false;
	fwrite(bytes, 1, len, output.stream);
	return tw_output_commit(&output, err);
}

static size_t image_size(const struct tw_image *image)
{
	size_t len;
	tw_image_bytes(image, &len);
	return len;
}

static struct tw_build_id content_id(const struct tw_image *image)
{
	size_t len;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	return tw_content_id(bytes, len);
}

static bool is_own_copy(const char *path)
{
	struct stat status;
	return !lstat(path, &status) && S_ISREG(status.st_mode) && status.st_nlink == 1;
}

// Sets `*taken`, and keeps nothing, if the cache has other code under this id.
static bool keep_as(const char *root, const struct tw_image *image, struct tw_build_id id,
		    bool *taken, struct tw_error *err)
{
	const char *name = tw_image_name(image);
	tw_cleanup(tw_free) char *path = tw_cache_path(root, id, tw_cache_leaf(name));
	if (!path)
		return tw_fail(err, TW_SYSTEM, "set HOME", "there is no home folder");
	tw_cleanup(tw_image_close) struct tw_image *kept = tw_code_open_known(name, path, id, NULL);
	*taken = kept && !tw_same_code(kept, image);
	// Of two files with the same code, the larger has the more symbols.
	bool kept_is_best = kept && image_size(kept) >= image_size(image);
	if (*taken || (kept_is_best && is_own_copy(path)))
		return true;
	return make_entry(root, id, err) && store(path, kept_is_best ? kept : image, err);
}

static bool keep_in(const char *root, const struct tw_image *image, struct tw_build_id *id,
		    struct tw_error *err)
{
	bool taken = true;
	*id = tw_image_build_id(image);
	if (id->len && !keep_as(root, image, *id, &taken, err))
		return false;
	if (!taken)
		return true;
	*id = content_id(image);
	return keep_as(root, image, *id, &taken, err);
}

bool tw_cache_keep(const struct tw_image *image, struct tw_build_id *id, struct tw_error *err)
{
	tw_cleanup(tw_free) char *root = tw_sudo_cache();
	struct tw_owner owner;
	if (!root || !tw_sudo_owner(&owner))
		return keep_in(NULL, image, id, err);
	// With the user's own rights, a link in the user's cache cannot lead root's writes astray.
	gid_t gid = setfsgid(owner.gid);
	uid_t uid = setfsuid(owner.uid);
	bool kept = keep_in(root, image, id, err);
	setfsuid(uid);
	setfsgid(gid);
	return kept;
}
