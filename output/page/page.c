#include "output/page/page.h"

#include "base/cleanup.h"
#include "output/export/deflate.h"
#include "output/page/facts.h"

#include <string.h>

// The page before and after its data. embed.py makes them.
extern const char tw_page_head[], tw_page_tail[];

static bool pack(const struct tw_export *job, struct tw_buffer *packed, struct tw_error *err)
{
	tw_cleanup(tw_page_spans_free) struct tw_page_spans spans = {
		.labels.functions = tw_timeline_functions(job->timeline),
	};
	tw_cleanup(tw_buffer_free) struct tw_buffer facts = { 0 };
	if (!tw_page_add_spans(&spans, job, false, err) ||
	    !tw_page_add_facts(&facts, &spans, job, err))
		return false;
	tw_buffer_add(&facts, "", 1);

	tw_cleanup(tw_deflate_free) struct tw_deflate deflate = { 0 };
	tw_deflate(&deflate, &facts, packed, false);
	for (size_t i = 0; i < TW_COLUMNS; i++)
		tw_deflate(&deflate, &spans.columns[i], packed, i == TW_COLUMNS - 1);
	return !packed->failed || tw_fail_memory(err);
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

bool tw_export_page(const struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer packed = { 0 };
	tw_cleanup(tw_buffer_free) struct tw_buffer out = { 0 };
	if (!pack(job, &packed, err))
		return false;
	tw_buffer_add(&out, tw_page_head, strlen(tw_page_head));
	for (size_t at = 0; at < packed.len; at += 3) {
		add_base64(&out, packed.data + at, TW_MIN(packed.len - at, 3));
		if (!tw_export_spill(job, &out, err))
			return false;
	}
	tw_buffer_add(&out, tw_page_tail, strlen(tw_page_tail));
	return tw_export_flush(job, &out, err);
}
