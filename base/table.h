/* table.h: allocates large, randomly accessed tables so that they cause few TLB misses. */
#pragma once

#include <stddef.h>

enum { TW_CACHE_LINE = 64, TW_HUGE_PAGE = 2 << 20 };

// The size of a table that is allocated whole, however little it comes to hold. A fuzzer's inputs
// are short: it would spend its time on clearing such tables, and never fill one.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define TW_TABLE_SIZE(size) ((size) / 256)
#else
#define TW_TABLE_SIZE(size) (size)
#endif

// `size` is a power of two. The table starts on a cache line, and a large one lies in huge pages if
// the kernel has any. It is not cleared; free() it. Null when memory runs out.
void *tw_table_alloc(size_t size);

// Makes malloc keep what is freed, and take its first tens of megabytes from huge pages. This is
// for a short-lived process, in which page faults would otherwise take a tenth of the time.
void tw_heap_use_huge_pages(void);
