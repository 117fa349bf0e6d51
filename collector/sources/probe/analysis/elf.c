#include "collector/sources/probe/analysis/elf.h"

#include "base/cleanup.h"
#include "image/elf/elf_file.h"

#include <gelf.h>
#include <string.h>

static Elf *open_elf(const struct tw_image *image)
{
	size_t len;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	return tw_elf_borrow(bytes, len).handle;
}

static void close_elf(Elf **elf)
{
	elf_end(*elf);
}

bool tw_elf_load_segments(const struct tw_image *image, tw_load_segments *out, bool *absolute)
{
	tw_cleanup(close_elf) Elf *elf = open_elf(image);
	GElf_Ehdr file;
	*absolute = gelf_getehdr(elf, &file) && file.e_type == ET_EXEC;
	size_t len;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	GElf_Phdr header;
	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type != PT_LOAD || header.p_offset > len)
			continue;
		struct tw_load_segment segment = { header.p_vaddr,
						   TW_MIN(header.p_filesz, len - header.p_offset),
						   bytes + header.p_offset };
		if (!tw_vec_push(out, segment))
			return false;
	}
	return true;
}

static bool relocates_code(Elf_Scn *dynamic)
{
	Elf_Data *data = elf_getdata(dynamic, NULL);
	GElf_Dyn entry;
	for (int i = 0; gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_TEXTREL ||
		    (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_TEXTREL))
			return true;
	return false;
}

const char *tw_elf_unpatchable(const struct tw_image *image)
{
	if (tw_image_is_32bit(image))
		return "it is 32-bit code";
	if (tw_image_is_go(image))
		return "Go's runtime stops a program that runs code it does not know; --source step can trace it";
	tw_cleanup(close_elf) Elf *elf = open_elf(image);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);) {
		if (header.sh_type == SHT_DYNAMIC && relocates_code(section))
			return "the loader rewrites its code (it has text relocations)";
	}
	return NULL;
}

static bool add_imports(Elf *elf, Elf_Scn *relocations, size_t link, struct tw_elf_imports *out)
{
	GElf_Shdr table;
	if (!gelf_getshdr(elf_getscn(elf, link), &table) || table.sh_type != SHT_DYNSYM)
		return true;
	Elf_Data *symbols = elf_getdata(elf_getscn(elf, link), NULL);
	Elf_Data *data = elf_getdata(relocations, NULL);
	GElf_Rela rela;
	for (int i = 0; gelf_getrela(data, i, &rela); i++) {
		unsigned type = GELF_R_TYPE(rela.r_info);
		GElf_Sym symbol;
		bool is_slot = type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
		if ((!is_slot && type != R_X86_64_64) ||
		    !gelf_getsym(symbols, GELF_R_SYM(rela.r_info), &symbol) ||
		    symbol.st_shndx != SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) == STT_OBJECT)
			continue;
		// libelf points into the image's own bytes, as strings need no conversion.
		const char *name = elf_strptr(elf, table.sh_link, symbol.st_name);
		if (!name || !*name)
			continue;
		// An undefined symbol has a value if its PLT entry stands for its address.
		if ((is_slot && !tw_map_set(&out->by_slot, rela.r_offset, (uintptr_t)name)) ||
		    ((!is_slot || symbol.st_value) &&
		     !tw_map_insert(&out->addressed, (uintptr_t)name)))
			return false;
	}
	return true;
}

void tw_elf_imports_free(struct tw_elf_imports *imports)
{
	tw_map_free(&imports->by_slot);
	tw_map_free(&imports->addressed);
}

bool tw_elf_imports(const struct tw_image *image, struct tw_elf_imports *out)
{
	tw_cleanup(close_elf) Elf *elf = open_elf(image);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);)
		if (header.sh_type == SHT_RELA && !(header.sh_flags & SHF_COMPRESSED) &&
		    !add_imports(elf, section, header.sh_link, out))
			return false;
	return true;
}

bool tw_elf_lists_relocations(const struct tw_image *image)
{
	tw_cleanup(close_elf) Elf *elf = open_elf(image);
	GElf_Shdr header;
	bool listed = false;
	for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);) {
		if (header.sh_type == SHT_RELR || header.sh_type == SHT_REL)
			return false;
		listed |= header.sh_type == SHT_RELA;
	}
	return listed;
}

void tw_elf_relocate(const struct tw_image *image, struct tw_map *words)
{
	tw_cleanup(close_elf) Elf *elf = open_elf(image);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);) {
		if (header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
			continue;
		Elf_Data *data = elf_getdata(section, NULL);
		Elf_Data *symbols = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
		GElf_Rela rela;
		GElf_Sym symbol;
		for (int i = 0; gelf_getrela(data, i, &rela); i++) {
			uint64_t *word = tw_map_find(words, rela.r_offset);
			if (word && GELF_R_TYPE(rela.r_info) == R_X86_64_RELATIVE)
				*word = rela.r_addend;
			else if (word && GELF_R_TYPE(rela.r_info) == R_X86_64_64 &&
				 gelf_getsym(symbols, GELF_R_SYM(rela.r_info), &symbol))
				*word = symbol.st_value + rela.r_addend;
		}
	}
}
