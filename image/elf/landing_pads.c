/* landing_pads.c: reads the call-site tables of .gcc_except_table, as gcc, clang and rustc write
 * them. */
#include "image/elf/eh_frame.h"
#include "image/elf/unwind.h"

#include <dwarf.h>

struct lsda_table {
	struct tw_cursor rows;
	uint64_t code, pads; // the base addresses of the rows' offsets
	uint8_t encoding;
};

struct lsda_call_site {
	uint64_t start, end, pad; // a pad of 0 is none
};

static struct lsda_table call_sites_of(const struct tw_image *image, const struct tw_fde *frame)
{
	struct lsda_table sites = { .code = frame->start, .pads = frame->start };
	if (!frame->lsda)
		return sites;
	struct tw_cursor cur = tw_image_cursor(image, frame->lsda);
	uint8_t pads_encoding = (uint8_t)tw_cursor_le(&cur, 1);
	if (pads_encoding != DW_EH_PE_omit)
		sites.pads = tw_read_pointer(image, &cur, frame->lsda, pads_encoding);
	if (tw_cursor_le(&cur, 1) != DW_EH_PE_omit)
		tw_read_leb(&cur, false); // the offset of the type table
	sites.encoding = (uint8_t)tw_cursor_le(&cur, 1);
	sites.rows = tw_cursor_slice(&cur, tw_read_leb(&cur, false));
	return cur.overrun ? (struct lsda_table){ 0 } : sites;
}

static bool next_call_site(const struct tw_image *image, const struct tw_fde *frame,
			   struct lsda_table *sites, struct lsda_call_site *out)
{
	if (tw_cursor_left(&sites->rows) == 0)
		return false;
	uint64_t previous_end = out->end;
	out->start = sites->code + tw_read_pointer(image, &sites->rows, 0, sites->encoding);
	out->end = out->start + tw_read_pointer(image, &sites->rows, 0, sites->encoding);
	uint64_t pad = tw_read_pointer(image, &sites->rows, 0, sites->encoding);
	out->pad = pad ? sites->pads + pad : 0;
	tw_read_leb(&sites->rows, false); // its action
	// Stop at a row outside the FDE: when clang splits a function, each part's table length
	// runs to the end of the last part's table.
	return !sites->rows.overrun && previous_end <= out->start && out->start <= out->end &&
	       out->end <= frame->end;
}

static void read_pads(struct tw_image *image, void *data)
{
	tw_addresses *pads = data;
	const tw_fdes *frames = tw_image_fdes(image);
	tw_vec_each(frame, frames) {
		struct lsda_table sites = call_sites_of(image, frame);
		for (struct lsda_call_site site = { 0 };
		     next_call_site(image, frame, &sites, &site);)
			if (site.start < site.end && site.pad && !tw_vec_push(pads, site.pad))
				break;
	}
	tw_sort_unique(pads);
}

const uint64_t *tw_image_landing_pads(struct tw_image *image, size_t *count)
{
	static const struct tw_lazy_reader reader = { TW_LAZY_LANDING_PADS, sizeof(tw_addresses),
						      read_pads, tw_vec_free };
	const tw_addresses *pads = tw_image_table(image, &reader);
	*count = pads ? pads->len : 0;
	return pads ? pads->items : NULL;
}

bool tw_image_is_landing_pad(struct tw_image *image, uint64_t address)
{
	size_t count;
	const uint64_t *pads = tw_image_landing_pads(image, &count);
	size_t before = tw_count_up_to(pads, count, sizeof(*pads), address);
	return before > 0 && pads[before - 1] == address;
}

uint64_t tw_image_landing_pad_for(struct tw_image *image, uint64_t return_address)
{
	uint64_t call = return_address - 1;
	const struct tw_fde *frame = tw_image_fde_at(image, call);
	if (!frame)
		return 0;
	struct lsda_table sites = call_sites_of(image, frame);
	for (struct lsda_call_site site = { 0 }; next_call_site(image, frame, &sites, &site);)
		if (call < site.end)
			return call >= site.start ? site.pad : 0;
	return 0;
}
