#include "collector/ptrace/translation/text.h"

#include "base/cleanup.h"
#include "base/page.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/procfs.h"

#include <string.h>
#include <sys/stat.h>

// The first that overlaps the range, or null.
static const struct tw_text_area *find_area(const struct tw_text *text, uint64_t start,
					    uint64_t end)
{
	size_t low = 0, high = text->areas.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (text->areas.items[middle].end <= start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < text->areas.len && text->areas.items[low].start < end ? &text->areas.items[low]
									   : NULL;
}

bool tw_text_overlaps(const struct tw_text *text, uint64_t start, uint64_t end)
{
	return find_area(text, start, end);
}

static bool is_code(const struct tw_text *text, uint64_t page, bool is_volatile)
{
	const struct tw_text_area *area = find_area(text, page, page + 1);
	return area && area->is_volatile == is_volatile;
}

static bool load_page(const struct tw_text *text, uint64_t page, uint8_t *bytes)
{
	return pread(text->memory_fd, bytes, TW_PAGE_BYTES, (off_t)page) == TW_PAGE_BYTES;
}

static const uint8_t *copy_of(struct tw_text *text, uint64_t page)
{
	const uint64_t *known = tw_map_find(&text->pages, page);
	if (known)
		return (const uint8_t *)(uintptr_t)*known;
	tw_cleanup(tw_free) uint8_t *copy =
		is_code(text, page, false) ? malloc(TW_PAGE_BYTES) : NULL;
	if (!copy || !load_page(text, page, copy) ||
	    !tw_map_set(&text->pages, page, (uintptr_t)copy))
		return NULL;
	return tw_take(copy);
}

size_t tw_text_read(struct tw_text *text, uint64_t address, uint8_t *bytes, size_t len)
{
	size_t done = 0;
	while (done < len) {
		size_t offset = (address + done) % TW_PAGE_BYTES;
		size_t part = TW_MIN(len - done, TW_PAGE_BYTES - offset);
		const uint8_t *copy = copy_of(text, address + done - offset);
		if (!copy)
			break;
		memcpy(bytes + done, copy + offset, part);
		done += part;
	}
	return done;
}

size_t tw_text_read_volatile(struct tw_text *text, uint64_t address, uint8_t *bytes, size_t len)
{
	uint64_t end = tw_page_down(address);
	while (end < address + len && is_code(text, end, true) &&
	       tw_map_set(&text->volatile_pages, end, false))
		end += TW_PAGE_BYTES;
	ssize_t got = end > address ? pread(text->memory_fd, bytes, TW_MIN(len, end - address),
					    (off_t)address)
				    : 0;
	return TW_MAX(got, 0);
}

bool tw_text_admit(struct tw_text *text, uint64_t address, const uint8_t *bytes, size_t len)
{
	if (tw_seen_code_compare(&text->translated, address, bytes, len) != TW_SEEN_CHANGED)
		return tw_seen_code_store(&text->translated, address, bytes, len);
	(void)tw_vec_push(&text->outdated, (struct tw_patch_range){ address, address + len });
	return false;
}

static bool has_writable_alias(const struct tw_maps *maps, const struct tw_area *area)
{
	tw_vec_each(other, &maps->areas)
		if (other->shared && other->writable && other->inode == area->inode &&
		    other->device == area->device)
			return true;
	return false;
}

static bool is_stable(const struct tw_maps *maps, const struct tw_area *area)
{
	return !area->writable && !area->shared &&
	       (area->inode ? !has_writable_alias(maps, area) : !strcmp(area->name, "[vdso]"));
}

// The kernel emulates [vsyscall], and volatile code must be readable to be checked.
static void read_areas(struct tw_text *text, int32_t tid)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(tid, &maps);
	text->areas.len = 0;
	tw_vec_each(area, &maps.areas) {
		if (!area->executable || !strcmp(area->name, "[vsyscall]"))
			continue;
		struct tw_text_area code = { area->start, area->end, area->inode,
					     !is_stable(&maps, area) };
		if (area->readable || !code.is_volatile)
			(void)tw_vec_push(&text->areas, code); // or it is single-stepped
	}
}

// One range for all, as a JIT compiler changes the permissions of many pages at once.
static bool find_outdated(struct tw_text *text)
{
	struct tw_patch_range range = { UINT64_MAX, 0 };
	tw_map_each(slot, &text->volatile_pages)
		if (!slot->value && !is_code(text, slot->key, true)) {
			range.start = TW_MIN(range.start, slot->key);
			range.end = TW_MAX(range.end, slot->key + TW_PAGE_BYTES);
			slot->value = true;
		}
	return !range.end || tw_vec_push(&text->outdated, range);
}

bool tw_text_verify(struct tw_text *text, int32_t tid, uint64_t start, uint64_t end)
{
	read_areas(text, tid);
	if (!find_outdated(text))
		return false;
	tw_map_each(slot, &text->pages) {
		uint8_t present[TW_PAGE_BYTES];
		if (!is_code(text, slot->key, false))
			return false;
		if (slot->key + TW_PAGE_BYTES > start && slot->key < end &&
		    (!load_page(text, slot->key, present) ||
		     memcmp(present, (const void *)(uintptr_t)slot->value, TW_PAGE_BYTES) != 0))
			return false;
	}
	return true;
}

// A regular file that is empty after a write is one of /proc, and could be the program's `mem`.
bool tw_text_is_behind(const struct tw_text *text, int32_t tid, int fd)
{
	struct stat file;
	if (stat(tw_procfs_fd_path(tid, fd).text, &file) != 0 || !S_ISREG(file.st_mode))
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
	tw_map_free(&text->volatile_pages);
	tw_vec_free(&text->outdated);
	tw_seen_code_free(&text->translated);
}

void tw_text_free(struct tw_text *text)
{
	tw_text_forget(text);
	tw_vec_free(&text->areas);
}
