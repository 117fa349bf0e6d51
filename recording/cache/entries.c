#include "recording/cache/entries.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "recording/cache/cache.h"
#include "recording/cache/sudo.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static void close_folder(DIR **folder)
{
	if (*folder)
		closedir(*folder);
}

static DIR *open_entry(DIR *cache, const char *id)
{
	int fd = openat(dirfd(cache), id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (fd >= 0 && !folder)
		close(fd);
	return folder;
}

// The next name in a folder that is not a folder itself, or null.
static const char *next_file(DIR *folder, struct stat *status)
{
	for (const struct dirent *file; (file = readdir(folder));)
		if (!fstatat(dirfd(folder), file->d_name, status, AT_SYMLINK_NOFOLLOW) &&
		    !S_ISDIR(status->st_mode))
			return file->d_name;
	return NULL;
}

static char *read_name(DIR *folder)
{
	tw_cleanup(tw_close_fd) int fd = openat(dirfd(folder), TW_CACHE_NAME_LEAF,
						O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char name[PATH_MAX];
	ssize_t len = fd < 0 ? 0 : read(fd, name, sizeof(name));
	return len > 0 ? strndup(name, (size_t)len) : NULL;
}

static bool read_entry(DIR *cache, const char *id, struct tw_cache_entry *out)
{
	size_t len = strlen(id);
	if (len < 2 || len >= sizeof(out->id.text) || strspn(id, "0123456789abcdef") != len)
		return false;
	tw_cleanup(close_folder) DIR *folder = open_entry(cache, id);
	struct stat status;
	if (!folder || fstat(dirfd(folder), &status))
		return false;
	*out = (struct tw_cache_entry){ .name = read_name(folder), .used = status.st_mtim };
	memcpy(out->id.text, id, len);
	for (const char *file; (file = next_file(folder, &status));) {
		out->bytes += (uint64_t)status.st_size;
		out->has_debug_files |= strstr(file, "debug") || strstr(file, "dw");
	}
	return true;
}

static int last_used_first(const void *a, const void *b)
{
	const struct tw_cache_entry *first = a, *second = b;
	int order = TW_COMPARE(second->used.tv_sec, first->used.tv_sec);
	order = order ? order : TW_COMPARE(second->used.tv_nsec, first->used.tv_nsec);
	return order ? order : strcmp(first->id.text, second->id.text);
}

bool tw_cache_list(struct tw_cache_listing *out, struct tw_error *err)
{
	tw_act_as_sudo_user();
	tw_cleanup(tw_free) char *users = tw_sudo_cache(), *own = tw_cache_root();
	if (!users && !own)
		return tw_fail(err, TW_SYSTEM, "set HOME", "there is no home folder");
	out->folder = tw_asprintf("%s/tickwise", users ? users : own);
	if (!out->folder)
		return tw_fail_memory(err);
	tw_cleanup(close_folder) DIR *cache = opendir(out->folder);
	if (!cache)
		return errno == ENOENT || tw_fail_errno(err, "cannot read %s", out->folder);
	for (const struct dirent *file; (file = readdir(cache));) {
		if (!tw_vec_reserve(&out->entries, out->entries.len + 1))
			return tw_fail_memory(err);
		out->entries.len +=
			read_entry(cache, file->d_name, &out->entries.items[out->entries.len]);
	}
	tw_vec_sort(&out->entries, last_used_first);
	return true;
}

void tw_cache_listing_free(struct tw_cache_listing *listing)
{
	tw_vec_each(entry, &listing->entries)
		free(entry->name);
	tw_vec_free(&listing->entries);
	free(listing->folder);
}

void tw_cache_choose_surplus(struct tw_cache_listing *listing, time_t oldest, uint64_t max_bytes)
{
	uint64_t total = 0;
	tw_vec_each(entry, &listing->entries)
		total += entry->bytes;
	for (size_t i = listing->entries.len; i-- > 0;) {
		struct tw_cache_entry *entry = &listing->entries.items[i];
		entry->is_surplus =
			!entry->is_needed && (entry->used.tv_sec < oldest || total > max_bytes);
		total -= entry->is_surplus ? entry->bytes : 0;
	}
}

// Removes the link by which perf and tickwise find the entry, unless perf has replaced it.
static void remove_link(const char *cache, const char *id)
{
	char link[PATH_MAX], target[PATH_MAX] = "";
	snprintf(link, sizeof(link), "%s/../.build-id/%.2s/%s", cache, id, id + 2);
	if (readlink(link, target, sizeof(target) - 1) > 0 &&
	    !strncmp(target, TW_CACHE_LINK_PREFIX, strlen(TW_CACHE_LINK_PREFIX)))
		unlink(link);
}

bool tw_cache_remove_surplus(const struct tw_cache_listing *listing, struct tw_error *err)
{
	tw_act_as_sudo_user();
	tw_cleanup(close_folder) DIR *cache = opendir(listing->folder);
	tw_vec_each(entry, &listing->entries) {
		if (!entry->is_surplus)
			continue;
		tw_cleanup(close_folder) DIR *folder =
			cache ? open_entry(cache, entry->id.text) : NULL;
		struct stat status;
		bool emptied = folder;
		for (const char *file; emptied && (file = next_file(folder, &status));)
			emptied = !unlinkat(dirfd(folder), file, 0);
		if ((!emptied || unlinkat(dirfd(cache), entry->id.text, AT_REMOVEDIR)) &&
		    errno != ENOENT)
			return tw_fail_errno(err, "cannot remove %s/%s", listing->folder,
					     entry->id.text);
		remove_link(listing->folder, entry->id.text);
	}
	return true;
}
