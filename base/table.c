#include "base/table.h"

#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

void *tw_table_alloc(size_t size)
{
	if (size < TW_HUGE_PAGE / 4)
		return aligned_alloc(TW_CACHE_LINE, size);
	size = size < TW_HUGE_PAGE ? TW_HUGE_PAGE : size;
	void *table = aligned_alloc(TW_HUGE_PAGE, size);
	if (table)
		madvise(table, size, MADV_HUGEPAGE);
	return table;
}

void tw_heap_use_huge_pages(void)
{
	enum { MAX_MMAP_THRESHOLD = 32 << 20, HUGE_BYTES = MAX_MMAP_THRESHOLD - 2 * TW_HUGE_PAGE };
	static bool done;
	if (done)
		return;
	done = true;
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, MAX_MMAP_THRESHOLD);
	mallopt(M_TRIM_THRESHOLD, 2 * MAX_MMAP_THRESHOLD);
	// MADV_HUGEPAGE stays with that part of the heap after it is freed. It takes two blocks,
	// since a larger one would be mapped apart from the heap.
	void *first = tw_table_alloc(HUGE_BYTES);
	free(tw_table_alloc(HUGE_BYTES));
	free(first);
}
