/* page.h: the size of a page of memory on x86-64, and rounding to it. */
#pragma once

#include <stdint.h>

#define TW_PAGE_BYTES ((uint64_t)4096)

static inline uint64_t tw_page_down(uint64_t address)
{
	return address & -TW_PAGE_BYTES;
}

static inline uint64_t tw_page_up(uint64_t address)
{
	return tw_page_down(address + TW_PAGE_BYTES - 1);
}
