#include "collector/ptrace/seen_code.h"

#include "base/vec.h"

#include <string.h>

#define PAGE_BYTES 1024

struct seen_page {
	uint8_t bytes[PAGE_BYTES];
	bool known[PAGE_BYTES];
};

static struct seen_page *page_at(const struct tw_seen_code *seen, uint64_t address)
{
	const uint64_t *page = tw_map_find(&seen->pages, address / PAGE_BYTES);
	return page ? (struct seen_page *)(uintptr_t)*page : NULL;
}

enum tw_seen tw_seen_code_compare(const struct tw_seen_code *seen, uint64_t address,
				  const uint8_t *bytes, size_t len)
{
	enum tw_seen result = TW_SEEN_SAME;
	const struct seen_page *page = NULL;
	for (size_t i = 0; i < len; i++) {
		size_t at = (address + i) % PAGE_BYTES;
		if (!i || !at)
			page = page_at(seen, address + i);
		if (!page || !page->known[at])
			result = TW_SEEN_NEW;
		else if (page->bytes[at] != bytes[i])
			return TW_SEEN_CHANGED;
	}
	return result;
}

static struct seen_page *add_page(struct tw_seen_code *seen, uint64_t address)
{
	struct seen_page *page = calloc(1, sizeof(*page));
	if (page && tw_map_set(&seen->pages, address / PAGE_BYTES, (uintptr_t)page))
		return page;
	free(page);
	return NULL;
}

bool tw_seen_code_store(struct tw_seen_code *seen, uint64_t address, const uint8_t *bytes,
			size_t len)
{
	for (size_t done = 0, part; done < len; done += part) {
		size_t at = (address + done) % PAGE_BYTES;
		struct seen_page *page =
			page_at(seen, address + done) ?: add_page(seen, address + done);
		if (!page)
			return false;
		part = TW_MIN(len - done, PAGE_BYTES - at);
		memcpy(page->bytes + at, bytes + done, part);
		memset(page->known + at, true, part);
	}
	return true;
}

static void forget_in_page(struct tw_seen_code *seen, uint64_t base, uint64_t start, uint64_t end)
{
	struct seen_page *page = page_at(seen, base);
	start = TW_MAX(start, base);
	end = TW_MIN(end, base + PAGE_BYTES);
	if (page && start < end)
		memset(page->known + (start - base), false, end - start);
}

void tw_seen_code_forget(struct tw_seen_code *seen, uint64_t start, uint64_t end)
{
	if ((end - start) / PAGE_BYTES > seen->pages.len) {
		tw_map_each(slot, &seen->pages)
			forget_in_page(seen, slot->key * PAGE_BYTES, start, end);
		return;
	}
	for (uint64_t page = start / PAGE_BYTES; page <= end / PAGE_BYTES; page++)
		forget_in_page(seen, page * PAGE_BYTES, start, end);
}

void tw_seen_code_free(struct tw_seen_code *seen)
{
	tw_map_each(slot, &seen->pages)
		free((void *)(uintptr_t)slot->value);
	tw_map_free(&seen->pages);
}
