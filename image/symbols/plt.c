/* plt.c: finds PLT entries, and names each after what the slot that it jumps through will hold.
 *
 * Linkers differ in the size and order of entries, so both are taken from the code. */
#include "base/map.h"
#include "image/elf/relocations.h"
#include "image/symbols/demangle.h"
#include "image/symbols/symbols.h"

#include <inttypes.h>

enum { ENTRY_ALIGNMENT = 8 };

struct plt {
	struct tw_image *image;
	const tw_claims *symbols;
	tw_claims *claims;
	struct tw_map unnamed; // from a slot to the index of its entry's claim
	uint64_t got;          // what %ebx holds in 32-bit code
};

static bool skip(struct tw_cursor *code, const char *bytes)
{
	size_t len = strlen(bytes);
	return tw_cursor_left(code) >= len && memcmp(code->data + code->pos, bytes, len) == 0 &&
	       tw_cursor_take(code, len);
}

// The slot that an entry at this address jumps through, or 0.
static uint64_t slot_of(const struct plt *plt, uint64_t address)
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

static bool claim_entries(struct plt *plt, const struct tw_region *region)
{
	struct tw_claim claim = { .address = region->start,
				  .name = region->name,
				  .source = TW_CLAIM_PLT };
	if (!slot_of(plt, region->start) && !tw_vec_push(plt->claims, claim))
		return false;
	claim.name = NULL;
	for (uint64_t offset = 0; offset < region->end - region->start; offset += ENTRY_ALIGNMENT) {
		claim.address = region->start + offset;
		uint64_t slot = slot_of(plt, claim.address);
		if (slot && (!tw_map_set(&plt->unnamed, slot, plt->claims->len) ||
			     !tw_vec_push(plt->claims, claim)))
			return false;
	}
	return true;
}

// Any ifunc's own name comes before the name of its resolver, which shares its address.
static const char *ifunc_at(const tw_claims *symbols, uint64_t address)
{
	struct tw_claim names[16];
	size_t count = 0;
	for (size_t i = tw_vec_count_up_to(symbols, address);
	     i-- > 0 && symbols->items[i].address == address && count < TW_COUNT(names);)
		if (symbols->items[i].resolver)
			names[count++] = symbols->items[i];
	return count ? tw_best_claim(names, names + count)->name : NULL;
}

// False ends the search: when every entry has its name, or when memory runs out.
static bool name_entry(void *context, const struct tw_relocation *relocation)
{
	struct plt *plt = context;
	const uint64_t *index = tw_map_find(&plt->unnamed, relocation->slot);
	if (!index)
		return true;
	struct tw_claim *claim = &plt->claims->items[*index];
	tw_map_remove(&plt->unnamed, relocation->slot);
	const char *name = relocation->is_ifunc ? ifunc_at(plt->symbols, relocation->address)
						: relocation->symbol;
	if (name)
		claim->name = tw_image_format(plt->image, "%.*s@plt",
					      (int)tw_name_unversioned_len(name), name);
	else if (relocation->is_ifunc)
		claim->name = tw_image_format(plt->image, "%s+0x%" PRIx64 "@plt",
					      basename(plt->image->name), relocation->address);
	struct tw_claim resolver = { .address = relocation->address,
				     .source = TW_CLAIM_GUESS,
				     .resolver = true };
	return (!relocation->is_ifunc || tw_vec_push(plt->claims, resolver)) && plt->unnamed.len;
}

bool tw_claim_plt(struct tw_image *image, const tw_claims *symbols, tw_claims *claims)
{
	struct plt plt = { .image = image, .symbols = symbols, .claims = claims };
	struct tw_section got;
	if (image->is_32bit && (tw_elf_section_named(&image->elf, ".got.plt", &got) ||
				tw_elf_section_named(&image->elf, ".got", &got)))
		plt.got = got.header.sh_addr;
	bool ok = true;
	tw_vec_each(region, &image->regions)
		ok = ok && (region->kind != TW_SYMBOL_PLT || claim_entries(&plt, region));
	if (ok && plt.unnamed.len)
		tw_each_relocation(image, name_entry, &plt);
	tw_map_free(&plt.unnamed);
	return ok;
}
