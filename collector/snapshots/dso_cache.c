#include "collector/snapshots/dso_cache.h"

#include "base/cleanup.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/tracee.h"
#include "recording/cache/cache.h"

#include <string.h>
#include <sys/stat.h>

static bool is_mapped_file(const char *path, const struct tw_area *area, struct stat *status)
{
	return stat(path, status) == 0 && S_ISREG(status->st_mode) && status->st_ino == area->inode;
}

// The file may be in another mount namespace, or have been replaced or deleted since.
static bool find_path(int32_t tid, const struct tw_area *area, struct tw_buffer *path,
		      struct stat *status)
{
	enum { AS_NAMED, IN_ITS_ROOT, PROGRAM, BY_ADDRESS, CANDIDATES };
	for (int candidate = 0; candidate < CANDIDATES; candidate++) {
		path->len = 0;
		if (candidate == AS_NAMED)
			tw_buffer_format(path, "%s", area->name);
		else if (candidate == IN_ITS_ROOT)
			tw_buffer_format(path, "/proc/%d/root%s", tid, area->name);
		else if (candidate == PROGRAM)
			tw_buffer_format(path, "/proc/%d/exe", tid);
		else
			tw_buffer_format(path, "/proc/%d/map_files/%lx-%lx", tid, area->start,
					 area->end);
		if (!path->failed && is_mapped_file((char *)path->data, area, status))
			return true;
	}
	// Some overlay file systems show one inode in the maps and another to stat.
	path->len = 0;
	tw_buffer_format(path, "/proc/%d/root%s", tid, area->name);
	return !area->deleted && !path->failed && stat((char *)path->data, status) == 0;
}

static struct tw_dso *find_or_add(struct tw_dso_cache *cache, uint64_t identity, const char *name,
				  bool *is_new)
{
	uint64_t *slot = tw_map_insert(&cache->by_identity, identity);
	*is_new = slot && !*slot;
	if (!*is_new)
		return slot ? (struct tw_dso *)(uintptr_t)*slot : NULL;
	struct tw_dso *dso = calloc(1, sizeof(*dso));
	if (dso)
		dso->name = strdup(name);
	if (!dso || !dso->name) {
		free(dso);
		tw_map_remove(&cache->by_identity, identity);
		return NULL;
	}
	*slot = (uintptr_t)dso;
	return dso;
}

static struct tw_dso *find_vdso(struct tw_dso_cache *cache, const struct tw_process *process,
				const struct tw_area *area)
{
	size_t len = area->end - area->start;
	tw_cleanup(tw_free) void *bytes = calloc(1, len);
	struct tw_error ignored;
	if (!bytes)
		return NULL;
	bool is_read = tw_tracee_read(process, area->start, bytes, len, &ignored), is_new;
	struct tw_dso *dso = find_or_add(cache, tw_hash_bytes(bytes, len), area->name, &is_new);
	if (dso && is_new && is_read)
		tw_image_open_bytes(area->name, bytes, len, &dso->image, &ignored);
	return dso;
}

struct tw_dso *tw_dso_cache_find(struct tw_dso_cache *cache, const struct tw_process *process,
				 int32_t tid, const struct tw_area *area)
{
	if (!strcmp(area->name, "[vdso]"))
		return find_vdso(cache, process, area);
	tw_cleanup(tw_buffer_free) struct tw_buffer path = { 0 };
	struct stat status = { 0 };
	bool found = find_path(tid, area, &path, &status), is_new;
	// A file that was rewritten in place is a new one.
	uint64_t identity[] = {
		area->device,           area->inode,
		status.st_size,         status.st_mtim.tv_sec,
		status.st_mtim.tv_nsec, tw_hash_bytes(area->name, strlen(area->name))
	};
	struct tw_dso *dso =
		find_or_add(cache, tw_hash_bytes(identity, sizeof(identity)), area->name, &is_new);
	struct tw_error ignored;
	if (!dso || !is_new || !found)
		return dso;
	snprintf(dso->root, sizeof(dso->root), "/proc/%d/root", tid);
	dso->search.root = dso->root;
	if (tw_image_open(area->name, (char *)path.data, &dso->search, &dso->image, &ignored))
		dso->path = (char *)tw_take(path.data);
	return dso;
}

static void keep_debug_files(struct tw_dso_cache *cache, struct tw_dso *dso, FILE *notes)
{
	struct tw_error err;
	dso->debug_files_kept = true;
	if (tw_cache_add_debug_files(dso->image, dso->build_id, &err) || cache->noted)
		return;
	cache->noted = true;
	tw_note(notes, "debug files are not kept with the recording: %s", err.cause);
}

void tw_dso_cache_finish(struct tw_dso_cache *cache, FILE *notes)
{
	tw_map_each(slot, &cache->by_identity) {
		struct tw_dso *dso = (struct tw_dso *)(uintptr_t)slot->value;
		if (dso->kept && !dso->debug_files_kept)
			keep_debug_files(cache, dso, notes);
	}
}

void tw_dso_cache_keep(struct tw_dso_cache *cache, struct tw_dso *dso, struct tw_writer *writer,
		       FILE *notes)
{
	if (dso->kept || !dso->image)
		return;
	dso->kept = true;
	struct tw_error err;
	size_t len;
	const uint8_t *bytes = tw_image_bytes(dso->image, &len);
	if (!(dso->path &&
	      tw_writer_keep_file(writer, dso->name, dso->path, &dso->build_id, &err)) &&
	    !tw_writer_keep_bytes(writer, dso->name, bytes, len, &dso->build_id, &err))
		tw_note(notes, "%s is not kept with the recording: %s", dso->name, err.cause);
	const char *debug_file = tw_image_debug_path(dso->image);
	if (!debug_file ||
	    strncmp(debug_file, TW_SYSTEM_DEBUG_FOLDER, strlen(TW_SYSTEM_DEBUG_FOLDER)) != 0)
		keep_debug_files(cache, dso, notes);
}

void tw_dso_cache_free(struct tw_dso_cache *cache)
{
	tw_map_each(slot, &cache->by_identity) {
		struct tw_dso *dso = (struct tw_dso *)(uintptr_t)slot->value;
		tw_image_close(&dso->image);
		free(dso->name);
		free(dso->path);
		free(dso);
	}
	tw_map_free(&cache->by_identity);
}
