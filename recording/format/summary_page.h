/* summary_page.h: how a summary that is saved again and again fits in a file that does not grow.
 *
 * A summary is cut into pages, each a blob of one size. The file has two sets of them, which are
 * overwritten in turn, so a writer that is killed in one leaves the other whole. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

#define TW_SUMMARY_PAGE_BYTES 4096

struct tw_summary_page {
	uint32_t crc;        // the CRC-32 of all that follows
	uint32_t index;      // among the pages of its summary, from 0
	uint64_t generation; // counts the summaries that have been saved, from 1
	uint64_t len;        // of that whole summary
	uint8_t bytes[TW_SUMMARY_PAGE_BYTES];
};

static inline uint32_t tw_summary_page_crc(const struct tw_summary_page *page)
{
	size_t skipped = sizeof(page->crc);
	return crc32_z(0, (const uint8_t *)page + skipped, sizeof(*page) - skipped);
}

static inline uint64_t tw_summary_page_count(uint64_t len)
{
	return len / TW_SUMMARY_PAGE_BYTES + (len % TW_SUMMARY_PAGE_BYTES > 0);
}
