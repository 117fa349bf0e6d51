#include "collector/ptrace/translation/text.h"

#include "base/cleanup.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/procfs.h"

#include <string.h>
#include <sys/stat.h>

#define PAGE_BYTES 4096

bool tw_text_overlaps(const struct tw_text *text, uint64_t start, uint64_t end)
{
	size_t low = 0, high = text->areas.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (text->areas.items[middle].end <= start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < text->areas.len && text->areas.items[low].start < end;
}

static bool load_page(const struct tw_text *text, uint64_t page, uint8_t *bytes)
{
	return pread(text->memory_fd, bytes, PAGE_BYTES, (off_t)page) == PAGE_BYTES;
}

static const uint8_t *copy_of(struct tw_text *text, uint64_t page)
{
	const uint64_t *known = tw_map_find(&text->pages, page);
	if (known)
		return (const uint8_t *)(uintptr_t)*known;
	tw_cleanup(tw_free) uint8_t *copy =
		tw_text_overlaps(text, page, page + 1) ? malloc(PAGE_BYTES) : NULL;
	if (!copy || !load_page(text, page, copy) ||
	    !tw_map_set(&text->pages, page, (uintptr_t)copy))
		return NULL;
	return tw_take(copy);
}

size_t tw_text_read(struct tw_text *text, uint64_t address, uint8_t *bytes, size_t len)
{
	size_t done = 0;
	while (done < len) {
		size_t offset = (address + done) % PAGE_BYTES;
		size_t part = TW_MIN(len - done, PAGE_BYTES - offset);
		const uint8_t *copy = copy_of(text, address + done - offset);
		if (!copy)
			break;
		memcpy(bytes + done, copy + offset, part);
		done += part;
	}
	return done;
}

static bool has_writable_alias(const struct tw_maps *maps, const struct tw_area *area)
{
	tw_vec_each(other, &maps->areas)
		if (other->shared && other->writable && other->inode == area->inode &&
		    other->device == area->device)
			return true;
	return false;
}

// The kernel emulates [vsyscall], and runs the program's instructions out of line in [uprobes].
static bool is_fit(const struct tw_maps *maps, const struct tw_area *area, bool all_watched)
{
	if (!area->executable || area->writable || area->shared)
		return false;
	if (area->inode)
		return !has_writable_alias(maps, area);
	return !strcmp(area->name, "[vdso]") ||
	       (all_watched && strcmp(area->name, "[vsyscall]") != 0 &&
		strcmp(area->name, "[uprobes]") != 0);
}

bool tw_text_verify(struct tw_text *text, int32_t tid, bool all_watched, uint64_t start,
		    uint64_t end)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(tid, &maps);
	text->areas.len = 0;
	tw_vec_each(area, &maps.areas)
		if (is_fit(&maps, area, all_watched) &&
		    !tw_vec_push(&text->areas,
				 (struct tw_text_area){ area->start, area->end, area->inode }))
			break;
	tw_map_each(slot, &text->pages) {
		uint8_t present[PAGE_BYTES];
		if (!tw_text_overlaps(text, slot->key, slot->key + 1))
			return false;
		if (slot->key + PAGE_BYTES > start && slot->key < end &&
		    (!load_page(text, slot->key, present) ||
		     memcmp(present, (const void *)(uintptr_t)slot->value, PAGE_BYTES) != 0))
			return false;
	}
	return true;
}

// A regular file that is empty after a write is one of /proc, and could be the program's `mem`.
bool tw_text_is_behind(const struct tw_text *text, int32_t tid, int fd)
{
	char name[24];
	struct stat file;
	snprintf(name, sizeof(name), "fd/%d", fd);
	if (stat(tw_procfs_path(tid, name).text, &file) != 0 || !S_ISREG(file.st_mode))
		return false;
	tw_vec_each(area, &text->areas)
		if (area->inode == file.st_ino)
			return true;
	return !file.st_size;
}

void tw_text_forget(struct tw_text *text)
{
	tw_map_each(slot, &text->pages)
		free((void *)(uintptr_t)slot->value);
	tw_map_free(&text->pages);
}

void tw_text_free(struct tw_text *text)
{
	tw_text_forget(text);
	tw_vec_free(&text->areas);
}
