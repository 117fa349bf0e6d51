/* rseq.c: a descriptor (struct rseq_cs) need not be in a section of any name, so all data is
 * searched for its shape. In position-independent code, relocations give its two pointers. */
#include "collector/sources/probe/analysis/rseq.h"

#include "base/cleanup.h"

#include <linux/rseq.h>
#include <string.h>

enum { KNOWN_FLAGS = 7, LONGEST_SECTION = 4096 };

// The descriptor at the first aligned offset from `*at` on, going by all but its pointers.
static bool next_candidate(const struct tw_load_segment *segment, uint64_t *at, struct rseq_cs *out)
{
	for (*at += -(segment->address + *at) % sizeof(*out); *at + sizeof(*out) <= segment->size;
	     *at += sizeof(*out)) {
		memcpy(out, segment->bytes + *at, sizeof(*out));
		if (!out->version && out->flags <= KNOWN_FLAGS && out->post_commit_offset &&
		    out->post_commit_offset <= LONGEST_SECTION)
			return true;
	}
	return false;
}

// A table of functions and small numbers can have the same shape. So if both pointers lead to the
// starts of symbols, the usual signature must confirm it.
static bool is_plausible(struct tw_image *image, const struct tw_critical_section *section)
{
	size_t len;
	if (section->abort - section->start < section->length ||
	    !tw_image_code(image, section->abort, &len) ||
	    !tw_image_code(image, section->start, &len))
		return false;
	uint32_t count, index = tw_image_symbol_at(image, section->start);
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	uint32_t handler = tw_image_symbol_at(image, section->abort);
	const uint8_t *signature = tw_image_code(image, section->abort - 4, &len);
	return index != TW_NO_SYMBOL && handler != TW_NO_SYMBOL &&
	       (symbols[index].address != section->start ||
		symbols[handler].address != section->abort ||
		(signature && !memcmp(signature, TW_RSEQ_SIGNATURE, 4)));
}

bool tw_rseq_find(struct tw_image *image, const tw_load_segments *segments, bool absolute,
		  tw_critical_sections *out)
{
	tw_cleanup(tw_map_free) struct tw_map pointers = { 0 };
	struct rseq_cs found;
	tw_vec_each(segment, segments)
		for (uint64_t at = 0; next_candidate(segment, &at, &found); at += sizeof(found)) {
			uint64_t address = segment->address + at;
			if (!tw_map_set(&pointers, address + offsetof(struct rseq_cs, start_ip),
					found.start_ip) ||
			    !tw_map_set(&pointers, address + offsetof(struct rseq_cs, abort_ip),
					found.abort_ip))
				return false;
		}
	// Otherwise any two numbers of the right size would pass for pointers.
	if (!absolute && tw_elf_lists_relocations(image))
		tw_map_each(slot, &pointers)
			slot->value = UINT64_MAX;
	tw_elf_relocate(image, &pointers);
	tw_vec_each(segment, segments)
		for (uint64_t at = 0; next_candidate(segment, &at, &found); at += sizeof(found)) {
			uint64_t address = segment->address + at;
			struct tw_critical_section section = {
				*tw_map_find(&pointers,
					     address + offsetof(struct rseq_cs, start_ip)),
				found.post_commit_offset,
				*tw_map_find(&pointers,
					     address + offsetof(struct rseq_cs, abort_ip)),
			};
			if (is_plausible(image, &section) && !tw_vec_push(out, section))
				return false;
		}
	return true;
}
