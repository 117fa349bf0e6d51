#include "collector/ptrace/guardian/rewrite.h"

#include "base/page.h"

#include <string.h>
#include <unistd.h>

#define LONGEST_SPAN (16 * TW_PAGE_BYTES)

// Gives the number of leading patches that share a span. No page of it is without a patch.
static size_t find_span(const struct tw_patch *patches, size_t count, struct tw_patch_range *span)
{
	*span = (struct tw_patch_range){ patches->address, patches->address + patches->len };
	size_t taken = 1;
	for (; taken < count; taken++) {
		uint64_t start = patches[taken].address, end = start + patches[taken].len;
		struct tw_patch_range wider = { TW_MIN(span->start, start),
						TW_MAX(span->end, end) };
		if (start >= span->end + TW_PAGE_BYTES || end + TW_PAGE_BYTES <= span->start ||
		    wider.end - wider.start > LONGEST_SPAN)
			break;
		*span = wider;
	}
	return taken;
}

// A span may overlap earlier ones, whose patches it must not undo.
static void inherit_overlap(const struct tw_rewrite *rewrite, struct tw_patch_range span,
			    uint8_t *after)
{
	size_t offset = 0;
	tw_vec_each(earlier, &rewrite->spans) {
		uint64_t start = TW_MAX(earlier->start, span.start);
		uint64_t end = TW_MIN(earlier->end, span.end);
		if (start < end)
			memcpy(after + (start - span.start),
			       rewrite->after.data + offset + (start - earlier->start),
			       end - start);
		offset += earlier->end - earlier->start;
	}
}

// False if the span cannot be read.
static bool add_span(struct tw_rewrite *rewrite, int fd, struct tw_patch_range span,
		     const struct tw_patch *patches, size_t count)
{
	size_t len = span.end - span.start;
	uint8_t *before = tw_buffer_room(&rewrite->before, len);
	uint8_t *after = tw_buffer_room(&rewrite->after, len);
	rewrite->failed |=
		!before || !after || !tw_vec_reserve(&rewrite->spans, rewrite->spans.len + 1);
	if (rewrite->failed || pread(fd, before, len, (off_t)span.start) != (ssize_t)len)
		return false;
	memcpy(after, before, len);
	inherit_overlap(rewrite, span, after);
	uint64_t copied_page = 0;
	for (const struct tw_patch *patch = patches; patch < patches + count; patch++) {
		uint8_t *place = after + (patch->address - span.start);
		if (memcmp(place, patch->original, patch->len) != 0) {
			rewrite->mismatches++;
			continue;
		}
		memcpy(place, patch->bytes, patch->len);
		// Writing a byte as it is takes the copy-on-write fault now, outside the pause.
		if (tw_page_down(patch->address) != copied_page)
			(void)!pwrite(fd, before + (place - after), 1, (off_t)patch->address);
		copied_page = tw_page_down(patch->address);
	}
	rewrite->before.len += len;
	rewrite->after.len += len;
	rewrite->spans.items[rewrite->spans.len++] = span;
	return true;
}

void tw_rewrite_add(struct tw_rewrite *rewrite, int fd, const struct tw_patch *patches,
		    size_t count)
{
	for (size_t first = 0, taken; first < count; first += taken) {
		struct tw_patch_range span;
		taken = find_span(patches + first, count - first, &span);
		if (add_span(rewrite, fd, span, patches + first, taken))
			continue;
		// Part of it has been unmapped, so go on one by one.
		taken = find_span(patches + first, 1, &span);
		rewrite->mismatches += !add_span(rewrite, fd, span, patches + first, 1);
	}
}

bool tw_rewrite_is_current(const struct tw_rewrite *rewrite, int fd)
{
	static uint8_t present[LONGEST_SPAN];
	const uint8_t *before = rewrite->before.data;
	tw_vec_each(span, &rewrite->spans) {
		size_t len = span->end - span->start;
		if (pread(fd, present, len, (off_t)span->start) != (ssize_t)len ||
		    memcmp(present, before, len) != 0)
			return false;
		before += len;
	}
	return true;
}

bool tw_rewrite_write(const struct tw_rewrite *rewrite, int fd)
{
	bool whole = true;
	const uint8_t *after = rewrite->after.data;
	tw_vec_each(span, &rewrite->spans) {
		size_t len = span->end - span->start;
		whole &= pwrite(fd, after, len, (off_t)span->start) == (ssize_t)len;
		after += len;
	}
	return whole;
}

void tw_rewrite_free(struct tw_rewrite *rewrite)
{
	tw_vec_free(&rewrite->spans);
	tw_buffer_free(&rewrite->before);
	tw_buffer_free(&rewrite->after);
	*rewrite = (struct tw_rewrite){ 0 };
}
