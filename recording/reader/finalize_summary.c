/* finalize_summary.c: puts the newest summary whose pages are all sound back together. */
#include "recording/reader/steps.h"

#include "base/cleanup.h"
#include "recording/format/summary_page.h"

typedef TW_VEC(struct tw_summary_page) page_list;

static int newest_first(const void *left, const void *right)
{
	const struct tw_summary_page *a = left, *b = right;
	return a->generation != b->generation ? TW_COMPARE(b->generation, a->generation)
					      : TW_COMPARE(a->index, b->index);
}

// Each page is copied before it is checked, as the recorder may still be overwriting it.
static bool copy_sound_pages(const struct tw_recording *recording, page_list *out, bool *damaged)
{
	tw_vec_each(blob, &recording->blobs) {
		struct tw_summary_page page;
		struct tw_cursor cursor = tw_cursor_over(blob->data, blob->len);
		if (blob->kind != TW_BLOB_SUMMARY)
			continue;
		if (!tw_cursor_read(&cursor, &page, sizeof(page)) ||
		    page.crc != tw_summary_page_crc(&page))
			*damaged = true;
		else if (!tw_vec_push(out, page))
			return false;
	}
	return true;
}

// Whether the pages from `first` on begin with a whole summary.
static bool is_whole(const struct tw_summary_page *first, size_t left)
{
	uint64_t count = tw_summary_page_count(first->len);
	for (uint64_t i = 0; i < count; i++)
		if (i == left || first[i].index != i || first[i].generation != first->generation)
			return false;
	return count;
}

bool tw_finalize_summary(struct tw_parser *parser, FILE *notes, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	tw_cleanup(tw_vec_free) page_list pages = { 0 };
	bool damaged = false;
	if (!copy_sound_pages(recording, &pages, &damaged))
		return tw_fail_memory(err);
	tw_vec_sort(&pages, newest_first);
	size_t first = 0;
	while (first < pages.len && !is_whole(&pages.items[first], pages.len - first))
		first++;
	if ((damaged || first) && !recording->cut_off) {
		tw_note(notes, "the summary in %s is damaged%s", recording->path,
			first < pages.len ? "; reading the newest copy that is whole" : "");
		recording->cut_off = true;
	}
	if (first == pages.len)
		return true;
	const struct tw_summary_page *page = &pages.items[first];
	size_t len = page->len;
	for (size_t at = 0; at < len; at += TW_SUMMARY_PAGE_BYTES)
		tw_buffer_add(&recording->summary, page++->bytes,
			      TW_MIN(len - at, TW_SUMMARY_PAGE_BYTES));
	return !recording->summary.failed || tw_fail_memory(err);
}
