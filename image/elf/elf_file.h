/* elf_file.h: an ELF file, mapped and opened with libelf. */
#pragma once

#include "image/types.h"

#include <gelf.h>

struct tw_elf {
	Elf *handle; // null when closed
	const uint8_t *bytes;
	size_t len;
};

// These also open a file that is not ELF, which then has bytes and no sections.
bool tw_elf_open(const char *path, struct tw_elf *out, struct tw_error *err);
bool tw_elf_open_bytes(const void *bytes, size_t len, struct tw_elf *out, struct tw_error *err);
// Reads bytes that are in memory, and must outlive it. An image's can be read so without its lock,
// as long as no section is decompressed.
struct tw_elf tw_elf_borrow(const uint8_t *bytes, size_t len);
void tw_elf_close(struct tw_elf *elf);

struct tw_section {
	Elf_Scn *handle;
	GElf_Shdr header;
	const char *name; // never null
};

// Iterates over the sections. Start with a zeroed `section`.
bool tw_elf_next_section(const struct tw_elf *elf, struct tw_section *section);
// The first section of that name that has bytes in this file.
bool tw_elf_section_named(const struct tw_elf *elf, const char *name, struct tw_section *out);
bool tw_elf_section_of_type(const struct tw_elf *elf, uint32_t type, struct tw_section *out);
struct tw_build_id tw_build_id_from(const void *bytes, size_t len);
struct tw_build_id tw_elf_build_id(const struct tw_elf *elf);
bool tw_elf_has_dwarf(const struct tw_elf *elf);

struct tw_elf_symbols {
	Elf_Data *entries;
	size_t count;
	const char *strings;
	size_t strings_len; // the last of them is a NUL
};

// An empty table if the section is no readable symbol table.
struct tw_elf_symbols tw_elf_symbols(const struct tw_elf *elf, Elf_Scn *section);
// The name of an entry, or null if there is no such entry or it has no name.
const char *tw_elf_symbol(const struct tw_elf_symbols *table, size_t index, GElf_Sym *out);
