#include "output/page/page.h"

#include "base/cleanup.h"
#include "output/export/deflate.h"
#include "output/page/metadata.h"

#include <string.h>

// The page before and after its data. embed.py generates them.
extern const char tw_page_head[], tw_page_tail[];

static bool compress_data(struct tw_export *job, struct tw_buffer *gzip, struct tw_error *err)
{
	tw_cleanup(tw_page_spans_free) struct tw_page_spans spans = { 0 };
	tw_cleanup(tw_buffer_free) struct tw_buffer metadata = { 0 };
	if (!tw_page_gather(&metadata, &spans, job, err))
		return false;
	tw_buffer_add(&metadata, "", 1);

	tw_cleanup(tw_deflate_free) struct tw_deflate deflate = { 0 };
	tw_deflate(&deflate, &metadata, gzip, false);
	for (size_t i = 0; i < TW_COLUMNS; i++)
		tw_deflate(&deflate, &spans.columns[i], gzip, i == TW_COLUMNS - 1);
	return !gzip->failed || tw_fail_memory(err);
}

// Takes one to three bytes.
static void add_base64(struct tw_buffer *out, const uint8_t *bytes, size_t len)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	uint32_t bits = 0;
	for (size_t i = 0; i < len; i++)
		bits |= (uint32_t)bytes[i] << (16 - 8 * i);
	char group[4] = { '=', '=', '=', '=' };
	for (size_t i = 0; i <= len; i++)
		group[i] = digits[bits >> (18 - 6 * i) & 63];
	tw_buffer_add(out, group, sizeof(group));
}

bool tw_export_page(struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer gzip = { 0 };
	if (!compress_data(job, &gzip, err))
		return false;
	tw_buffer_add(&job->out, tw_page_head, strlen(tw_page_head));
	for (size_t at = 0; at < gzip.len; at += 3) {
		add_base64(&job->out, gzip.data + at, TW_MIN(gzip.len - at, 3));
		if (!tw_export_flush_if_full(job, err))
			return false;
	}
	tw_buffer_add(&job->out, tw_page_tail, strlen(tw_page_tail));
	return true;
}
