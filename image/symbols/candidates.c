/* candidates.c: the claims that symbol tables make on code, and the choice among an address's
 * names. */
#include "image/elf/debug_file.h"
#include "image/symbols/demangle.h"
#include "image/symbols/symbols.h"

static bool is_hidden(Elf_Data *versions, size_t index)
{
	GElf_Versym version;
	return versions && versions->d_buf && gelf_getversym(versions, (int)index, &version) &&
	       (version & 0x8000);
}

static bool claim_table(const struct tw_image *image, const struct tw_elf *elf, uint32_t type,
			tw_claims *claims)
{
	struct tw_section section;
	if (!elf || !tw_elf_section_of_type(elf, type, &section))
		return true;
	struct tw_elf_symbols table = tw_elf_symbols(elf, section.handle);
	Elf_Data *versions =
		type == SHT_DYNSYM && tw_elf_section_of_type(elf, SHT_GNU_versym, &section)
			? elf_getdata(section.handle, NULL)
			: NULL;
	for (size_t i = 1; i < table.count; i++) {
		GElf_Sym symbol;
		const char *name = tw_elf_symbol(&table, i, &symbol);
		if (!name || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS)
			continue;
		int what = GELF_ST_TYPE(symbol.st_info);
		if (what != STT_FUNC && what != STT_GNU_IFUNC && what != STT_NOTYPE)
			continue;
		const struct tw_region *region = tw_image_region_at(image, symbol.st_value);
		if (!region || region->kind == TW_SYMBOL_PLT)
			continue;
		struct tw_claim claim = {
			.address = symbol.st_value,
			.size = symbol.st_size,
			.name = name,
			.source = what == STT_NOTYPE ? TW_CLAIM_LABEL : TW_CLAIM_FUNCTION,
			.local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
			.secondary =
				GELF_ST_BIND(symbol.st_info) == STB_WEAK || is_hidden(versions, i),
			.resolver = what == STT_GNU_IFUNC,
		};
		if (!tw_vec_push(claims, claim))
			return false;
	}
	return true;
}

bool tw_claim_symbols(struct tw_image *image, tw_claims *claims, bool *stripped)
{
	if (!claim_table(image, &image->elf, SHT_SYMTAB, claims))
		return false;
	if (claims->len == 0 && !claim_table(image, tw_debug_file(image), SHT_SYMTAB, claims))
		return false;
	*stripped = claims->len == 0;
	// A full table repeats the dynamic one, but `strip -K` leaves one that is not full.
	return claim_table(image, &image->elf, SHT_DYNSYM, claims);
}

// Lower is better. Of __GI___libc_malloc, __libc_malloc and malloc, people know the last.
// strchr beats the weak `index`, and lseek both the outdated llseek and lseek64.
static uint64_t obscurity(const struct tw_claim *claim)
{
	size_t len = tw_name_unversioned_len(claim->name);
	bool old_version = claim->name[len] == '@' && claim->name[len + 1] != '@';
	uint64_t underscores = tw_name_is_mangled(claim->name) ? 0 : strspn(claim->name, "_");
	bool internal = strncmp(claim->name, "__GI_", 5) == 0;
	bool secondary = claim->secondary || old_version ||
			 (len > 2 && memcmp(claim->name + len - 2, "64", 2) == 0);
	return (uint64_t)claim->source << 48 | (uint64_t)internal << 43 |
	       (uint64_t)claim->local << 42 | TW_MIN(underscores, 3) << 40 |
	       (uint64_t)secondary << 39 | TW_MIN(len, UINT32_MAX);
}

const struct tw_claim *tw_best_claim(const struct tw_claim *first, const struct tw_claim *end)
{
	const struct tw_claim *best = first;
	for (const struct tw_claim *claim = first + 1;
	     claim < end && claim->address == first->address; claim++) {
		if (!claim->name)
			continue;
		int order = best->name ? TW_COMPARE(obscurity(claim), obscurity(best)) : -1;
		if (order < 0 || (order == 0 && strcmp(claim->name, best->name) < 0))
			best = claim;
	}
	return best;
}
