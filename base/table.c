#include "base/table.h"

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
