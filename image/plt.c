/* plt.c: finds PLT entries, and names each after what the slot that it jumps through will hold.
 *
 * Linkers differ in the size and order of entries, so both are taken from the code. */
#include "base/map.h"
#include "image/demangle.h"
#include "image/symbols.h"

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

static bool name_entry(struct plt *plt, const struct tw_elf_symbols *table, const GElf_Rela *entry)
{
	const uint64_t *index = tw_map_find(&plt->unnamed, entry->r_offset);
	if (!index)
		return true;
	struct tw_claim *claim = &plt->claims->items[*index];
	tw_map_remove(&plt->unnamed, entry->r_offset);
	GElf_Sym symbol;
	uint64_t resolver = (uint64_t)entry->r_addend;
	bool is_ifunc = GELF_R_TYPE(entry->r_info) ==
			(plt->image->is_32bit ? R_386_IRELATIVE : R_X86_64_IRELATIVE);
	const char *name = is_ifunc ? ifunc_at(plt->symbols, resolver)
				    : tw_elf_symbol(table, GELF_R_SYM(entry->r_info), &symbol);
	if (name)
		claim->name = tw_image_format(plt->image, "%.*s@plt",
					      (int)tw_name_unversioned_len(name), name);
	else if (is_ifunc)
		claim->name = tw_image_format(plt->image, "%s+0x%" PRIx64 "@plt",
					      basename(plt->image->name), resolver);
	struct tw_claim found = { .address = resolver, .source = TW_CLAIM_GUESS, .resolver = true };
	return !is_ifunc || tw_vec_push(plt->claims, found);
}

static bool read_relocation(const struct tw_image *image, Elf_Data *data, size_t index,
			    GElf_Rela *out)
{
	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, (int)index, out);
	GElf_Rel plain;
	if (!gelf_getrel(data, (int)index, &plain))
		return false;
	struct tw_cursor slot = tw_image_cursor(image, plain.r_offset);
	*out = (GElf_Rela){ plain.r_offset, plain.r_info,
			    (int64_t)tw_cursor_le(&slot, tw_image_word_size(image)) };
	return true;
}

// Those that matter here come last, after what may be a million relative ones.
static bool read_relocations(struct plt *plt, Elf_Scn *section)
{
	const struct tw_elf *elf = &plt->image->elf;
	GElf_Shdr header;
	if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
	    (header.sh_type != SHT_RELA && header.sh_type != SHT_REL))
		return true;
	Elf_Data *data = elf_getdata(section, NULL);
	if (!data || !data->d_buf)
		return true;
	struct tw_elf_symbols table = tw_elf_symbols(elf, elf_getscn(elf->handle, header.sh_link));
	size_t count = data->d_size / gelf_fsize(elf->handle, data->d_type, 1, EV_CURRENT);
	GElf_Rela entry;
	while (count-- > 0 && plt->unnamed.len && read_relocation(plt->image, data, count, &entry))
		if (!name_entry(plt, &table, &entry))
			return false;
	return true;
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
	size_t sections = 0;
	elf_getshdrnum(image->elf.handle, &sections);
	while (ok && plt.unnamed.len && sections-- > 0)
		ok = read_relocations(&plt, elf_getscn(image->elf.handle, sections));
	tw_map_free(&plt.unnamed);
	return ok;
}
