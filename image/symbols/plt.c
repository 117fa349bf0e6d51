/* plt.c: finds PLT entries, and names each after the relocation of its GOT slot.
 *
 * Linkers differ in the size and order of entries, so both are read from the code. */
#include "base/map.h"
#include "image/elf/relocations.h"
#include "image/symbols/demangle.h"
#include "image/symbols/table.h"

#include <inttypes.h>

enum { ENTRY_ALIGNMENT = 8 };

struct plt_reader {
	struct tw_image *image;
	const tw_symbol_candidates *symbols;
	tw_symbol_candidates *candidates;
	struct tw_map unnamed; // from a slot to the index of its entry's candidate
	uint64_t got;          // what %ebx holds in 32-bit code
};

static bool skip(struct tw_cursor *code, const char *bytes)
{
	size_t len = strlen(bytes);
	return tw_cursor_left(code) >= len && memcmp(code->data + code->pos, bytes, len) == 0 &&
	       tw_cursor_take(code, len);
}

// The slot that an entry at this address jumps through, or 0.
static uint64_t slot_of(const struct plt_reader *plt, uint64_t address)
{
	struct tw_cursor code = tw_image_cursor(plt->image, address);
	skip(&code, plt->image->is_32bit ? "\xf3\x0f\x1e\xfb" : "\xf3\x0f\x1e\xfa"); // endbr
	if (skip(&code, "\x41\xbb")) // mold's `mov $index,%r11d`
		tw_cursor_take(&code, 4);
	skip(&code, "\xf2"); // bnd
	bool from_got = plt->image->is_32bit && skip(&code, "\xff\xa3");
	// The second is the `mov slot(%rip),%r11` of lld's retpoline entries.
	if (!from_got && !skip(&code, "\xff\x25") && !skip(&code, "\x4c\x8b\x1d"))
		return 0;
	uint64_t operand = (uint64_t)(int32_t)tw_cursor_le(&code, 4);
	if (code.overrun)
		return 0;
	if (plt->image->is_32bit)
		return (uint32_t)(operand + (from_got ? plt->got : 0));
	return address + code.pos + operand;
}

static bool add_entries(struct plt_reader *plt, const struct tw_code_region *region)
{
	struct tw_symbol_candidate candidate = { .address = region->start,
						 .name = region->name,
						 .source = TW_CANDIDATE_PLT };
	if (!slot_of(plt, region->start) && !tw_vec_push(plt->candidates, candidate))
		return false;
	candidate.name = NULL;
	for (uint64_t offset = 0; offset < region->end - region->start; offset += ENTRY_ALIGNMENT) {
		candidate.address = region->start + offset;
		uint64_t slot = slot_of(plt, candidate.address);
		if (slot && (!tw_map_set(&plt->unnamed, slot, plt->candidates->len) ||
			     !tw_vec_push(plt->candidates, candidate)))
			return false;
	}
	return true;
}

// The best STT_GNU_IFUNC name at an address. The resolver's ordinary symbol there is ignored.
static const char *ifunc_at(const tw_symbol_candidates *symbols, uint64_t address)
{
	struct tw_symbol_candidate names[16];
	size_t count = 0;
	for (size_t i = tw_vec_count_up_to(symbols, address);
	     i-- > 0 && symbols->items[i].address == address && count < TW_COUNT(names);)
		if (symbols->items[i].resolver)
			names[count++] = symbols->items[i];
	return count ? tw_best_candidate(names, names + count)->name : NULL;
}

// False ends the search: when every entry has its name, or when memory runs out.
static bool name_entry(void *context, const struct tw_relocation *relocation)
{
	struct plt_reader *plt = context;
	const uint64_t *index = tw_map_find(&plt->unnamed, relocation->slot);
	if (!index)
		return true;
	struct tw_symbol_candidate *candidate = &plt->candidates->items[*index];
	tw_map_remove(&plt->unnamed, relocation->slot);
	const char *name = relocation->is_ifunc ? ifunc_at(plt->symbols, relocation->address)
						: relocation->symbol;
	if (name)
		candidate->name = tw_image_own_string(
			plt->image,
			tw_asprintf("%.*s@plt", (int)tw_name_unversioned_len(name), name));
	else if (relocation->is_ifunc)
		candidate->name = tw_image_own_string(
			plt->image, tw_asprintf("%s+0x%" PRIx64 "@plt", basename(plt->image->name),
						relocation->address));
	struct tw_symbol_candidate resolver = { .address = relocation->address,
						.source = TW_CANDIDATE_GUESS,
						.resolver = true };
	return (!relocation->is_ifunc || tw_vec_push(plt->candidates, resolver)) &&
	       plt->unnamed.len;
}

bool tw_add_plt_candidates(struct tw_image *image, const tw_symbol_candidates *symbols,
			   tw_symbol_candidates *candidates)
{
	struct plt_reader plt = { .image = image, .symbols = symbols, .candidates = candidates };
	struct tw_section got;
	if (image->is_32bit && (tw_elf_section_named(&image->elf, ".got.plt", &got) ||
				tw_elf_section_named(&image->elf, ".got", &got)))
		plt.got = got.header.sh_addr;
	bool ok = true;
	tw_vec_each(region, &image->regions)
		ok = ok && (region->kind != TW_SYMBOL_PLT || add_entries(&plt, region));
	if (ok && plt.unnamed.len)
		tw_each_relocation(image, name_entry, &plt);
	tw_map_free(&plt.unnamed);
	return ok;
}
