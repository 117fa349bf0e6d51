/* table.h: allocates large, randomly accessed tables so that they cause few TLB misses. */
#pragma once

#include <stddef.h>

enum { TW_CACHE_LINE = 64, TW_HUGE_PAGE = 2 << 20 };

// `size` is a power of two. The table starts on a cache line, and a large one lies in huge pages if
// the kernel has any. It is not cleared; free() it. Null when memory runs out.
void *tw_table_alloc(size_t size);
