/* candidates.c: reads candidates from ELF symbol tables, and ranks the names of an address. */
#include "image/elf/debug_file.h"
#include "image/elf/sections.h"
#include "image/symbols/demangle.h"
#include "image/symbols/table.h"

static bool is_hidden(Elf_Data *versions, size_t index)
{
	GElf_Versym version;
	return versions && versions->d_buf && gelf_getversym(versions, (int)index, &version) &&
	       (version & 0x8000);
}

static bool add_table(const struct tw_image *image, const struct tw_elf *elf, uint32_t type,
		      tw_symbol_candidates *candidates)
{
	struct tw_section section;
	if (!elf || !tw_elf_section_of_type(elf, type, &section))
		return true;
	struct tw_elf_symbols table = tw_elf_symbols(elf, section.handle);
	Elf_Data *versions =
		type == SHT_DYNSYM && tw_elf_section_of_type(elf, SHT_GNU_versym, &section)
			? elf_getdata(section.handle, NULL)
			: NULL;
	if (!tw_vec_reserve(candidates, candidates->len + table.count))
		return false;
	for (size_t i = 1; i < table.count; i++) {
		GElf_Sym symbol;
		const char *name = tw_elf_symbol(&table, i, &symbol);
		if (!name || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS)
			continue;
		int what = GELF_ST_TYPE(symbol.st_info);
		if (what != STT_FUNC && what != STT_GNU_IFUNC && what != STT_NOTYPE)
			continue;
		const struct tw_code_region *region = tw_image_region_at(image, symbol.st_value);
		if (!region || region->kind == TW_SYMBOL_PLT)
			continue;
		struct tw_symbol_candidate candidate = {
			.address = symbol.st_value,
			.size = symbol.st_size,
			.name = name,
			.source = what == STT_NOTYPE ? TW_CANDIDATE_LABEL : TW_CANDIDATE_FUNCTION,
			.local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
			.secondary =
				GELF_ST_BIND(symbol.st_info) == STB_WEAK || is_hidden(versions, i),
			.resolver = what == STT_GNU_IFUNC,
		};
		if (!tw_vec_push(candidates, candidate))
			return false;
	}
	return true;
}

static void read_mini_debug_info(struct tw_image *image, void *elf)
{
	tw_elf_open_mini_debug_info(&image->elf, elf);
}

static void close_elf(void *elf)
{
	tw_elf_close(elf);
}

static const struct tw_elf *mini_debug_info(struct tw_image *image)
{
	static const struct tw_lazy_reader reader = { TW_LAZY_MINI_DEBUG_INFO,
						      sizeof(struct tw_elf), read_mini_debug_info,
						      close_elf };
	const struct tw_elf *elf = tw_image_table(image, &reader);
	return elf && elf->handle ? elf : NULL;
}

bool tw_add_elf_candidates(struct tw_image *image, tw_symbol_candidates *candidates, bool *stripped)
{
	if (!add_table(image, &image->elf, SHT_SYMTAB, candidates))
		return false;
	if (candidates->len == 0 && !add_table(image, tw_debug_file(image), SHT_SYMTAB, candidates))
		return false;
	if (candidates->len == 0 &&
	    !add_table(image, mini_debug_info(image), SHT_SYMTAB, candidates))
		return false;
	*stripped = candidates->len == 0;
	// .symtab normally repeats .dynsym, but not after `strip -K`.
	return add_table(image, &image->elf, SHT_DYNSYM, candidates);
}

// Lower is better. Of __GI___libc_malloc, __libc_malloc and malloc, people know the last.
// strchr beats the weak `index`, and lseek both the outdated llseek and lseek64.
static uint64_t name_rank(const struct tw_symbol_candidate *candidate)
{
	size_t len = tw_name_unversioned_len(candidate->name);
	bool old_version = candidate->name[len] == '@' && candidate->name[len + 1] != '@';
	uint64_t underscores =
		tw_name_is_mangled(candidate->name) ? 0 : strspn(candidate->name, "_");
	bool internal = strncmp(candidate->name, "__GI_", 5) == 0;
	bool secondary = candidate->secondary || old_version ||
			 (len > 2 && memcmp(candidate->name + len - 2, "64", 2) == 0);
	return (uint64_t)candidate->source << 48 | (uint64_t)internal << 43 |
	       (uint64_t)candidate->local << 42 | TW_MIN(underscores, 3) << 40 |
	       (uint64_t)secondary << 39 | TW_MIN(len, UINT32_MAX);
}

const struct tw_symbol_candidate *tw_best_candidate(const struct tw_symbol_candidate *first,
						    const struct tw_symbol_candidate *end)
{
	const struct tw_symbol_candidate *best = first;
	for (const struct tw_symbol_candidate *candidate = first + 1;
	     candidate < end && candidate->address == first->address; candidate++) {
		if (!candidate->name)
			continue;
		int order = best->name ? TW_COMPARE(name_rank(candidate), name_rank(best)) : -1;
		if (order < 0 || (order == 0 && strcmp(candidate->name, best->name) < 0))
			best = candidate;
	}
	return best;
}
