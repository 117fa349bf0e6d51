#include "library/pages.h"

#include "base/table.h"

#include <sys/mman.h>

#define FIRST_SIZE ((size_t)64 << 10)

// Huge pages survive a move only between addresses that are aligned to them.
static uint8_t *map_aligned(size_t size)
{
	uint8_t *start = mmap(NULL, size + TW_HUGE_PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED)
		return NULL;
	size_t before = -(uintptr_t)start % TW_HUGE_PAGE;
	if (before)
		munmap(start, before);
	munmap(start + before + size, TW_HUGE_PAGE - before);
	return start + before;
}

bool tw_pages_grow(struct tw_pages *pages, size_t wanted)
{
	size_t size = pages->size ? pages->size : FIRST_SIZE;
	while (size < wanted)
		size *= 2;
	uint8_t *data = map_aligned(size);
	if (!data)
		return false;
	if (pages->data && mremap(pages->data, pages->size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
				  data) == MAP_FAILED) {
		munmap(data, size);
		return false;
	}
	// With small pages, the faults would take longer than decoding does.
	if (size > TW_HUGE_PAGE)
		madvise(data, size, MADV_HUGEPAGE);
	*pages = (struct tw_pages){ data, size };
	return true;
}

void tw_pages_free(struct tw_pages *pages)
{
	if (pages->data)
		munmap(pages->data, pages->size);
	*pages = (struct tw_pages){ 0 };
}
