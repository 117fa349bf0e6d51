#include "collector/session/image_cache.h"

#include "base/cleanup.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/tracee.h"

#include <string.h>
#include <sys/stat.h>

static bool leads_to(const char *path, const struct tw_area *area, struct stat *status)
{
	return stat(path, status) == 0 && S_ISREG(status->st_mode) && status->st_ino == area->inode;
}

// The file may be in another mount namespace, or have been replaced or deleted since.
static bool find_path(int32_t tid, const struct tw_area *area, struct tw_buffer *path,
		      struct stat *status)
{
	enum { OWN_NAME, IN_ITS_ROOT, PROGRAM, BY_ADDRESS, WAYS };
	for (int way = 0; way < WAYS; way++) {
		path->len = 0;
		if (way == OWN_NAME)
			tw_buffer_format(path, "%s", area->name);
		else if (way == IN_ITS_ROOT)
			tw_buffer_format(path, "/proc/%d/root%s", tid, area->name);
		else if (way == PROGRAM)
			tw_buffer_format(path, "/proc/%d/exe", tid);
		else
			tw_buffer_format(path, "/proc/%d/map_files/%lx-%lx", tid, area->start,
					 area->end);
		if (!path->failed && leads_to((char *)path->data, area, status))
			return true;
	}
	// Some overlay file systems show one inode in the maps and another to stat.
	path->len = 0;
	tw_buffer_format(path, "/proc/%d/root%s", tid, area->name);
	return !area->deleted && !path->failed && stat((char *)path->data, status) == 0;
}

static struct tw_shelved *shelve(struct tw_shelf *shelf, uint64_t identity, const char *name,
				 bool *is_new)
{
	uint64_t *slot = tw_map_insert(&shelf->by_identity, identity);
	*is_new = slot && !*slot;
	if (!*is_new)
		return slot ? (struct tw_shelved *)(uintptr_t)*slot : NULL;
	struct tw_shelved *shelved = calloc(1, sizeof(*shelved));
	if (shelved)
		shelved->name = strdup(name);
	if (!shelved || !shelved->name) {
		free(shelved);
		tw_map_remove(&shelf->by_identity, identity);
		return NULL;
	}
	*slot = (uintptr_t)shelved;
	return shelved;
}

static struct tw_shelved *find_vdso(struct tw_shelf *shelf, const struct tw_process *process,
				    const struct tw_area *area)
{
	size_t len = area->end - area->start;
	tw_cleanup(tw_free) void *bytes = calloc(1, len);
	struct tw_error ignored;
	if (!bytes)
		return NULL;
	bool is_read = tw_tracee_read(process, area->start, bytes, len, &ignored), is_new;
	struct tw_shelved *shelved = shelve(shelf, tw_hash_bytes(bytes, len), area->name, &is_new);
	if (shelved && is_new && is_read)
		tw_image_open_bytes(area->name, bytes, len, &shelved->image, &ignored);
	return shelved;
}

struct tw_shelved *tw_shelf_find(struct tw_shelf *shelf, const struct tw_process *process,
				 int32_t tid, const struct tw_area *area)
{
	if (!strcmp(area->name, "[vdso]"))
		return find_vdso(shelf, process, area);
	tw_cleanup(tw_buffer_free) struct tw_buffer path = { 0 };
	struct stat status = { 0 };
	bool found = find_path(tid, area, &path, &status), is_new;
	uint64_t facts[] = {
		area->device,           area->inode,
		status.st_size,         status.st_mtim.tv_sec,
		status.st_mtim.tv_nsec, tw_hash_bytes(area->name, strlen(area->name))
	};
	struct tw_shelved *shelved =
		shelve(shelf, tw_hash_bytes(facts, sizeof(facts)), area->name, &is_new);
	struct tw_error ignored;
	if (shelved && is_new && found &&
	    tw_image_open(area->name, (char *)path.data, &shelf->search, &shelved->image, &ignored))
		shelved->path = (char *)tw_take(path.data);
	return shelved;
}

void tw_shelf_keep(struct tw_shelved *shelved, struct tw_writer *writer, FILE *notes)
{
	if (shelved->kept || !shelved->image)
		return;
	shelved->kept = true;
	struct tw_error err;
	if (shelved->path &&
	    tw_writer_keep_file(writer, shelved->name, shelved->path, &shelved->build_id, &err))
		return;
	size_t len;
	const uint8_t *bytes = tw_image_bytes(shelved->image, &len);
	if (!tw_writer_keep_bytes(writer, shelved->name, bytes, len, &shelved->build_id, &err))
		tw_note(notes, "%s is not kept with the recording: %s", shelved->name, err.cause);
}

void tw_shelf_free(struct tw_shelf *shelf)
{
	tw_map_each(slot, &shelf->by_identity) {
		struct tw_shelved *shelved = (struct tw_shelved *)(uintptr_t)slot->value;
		tw_image_close(&shelved->image);
		tw_vec_free(&shelved->sites);
		free(shelved->name);
		free(shelved->path);
		free(shelved);
	}
	tw_map_free(&shelf->by_identity);
}
