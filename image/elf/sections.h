/* sections.h: reads compressed sections, and puts sections together as an ELF file in memory.
 *
 * libelf reads zstd only since 0.189, and in some distributions not even then, so this calls
 * libzstd. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "image/elf/elf_file.h"

// The bytes of the DWARF section of that name, uncompressed. They last as long as both the file and
// `storage`, which must be empty. There are none if the section is absent or damaged.
struct tw_cursor tw_elf_dwarf_section(const struct tw_elf *elf, const char *name,
				      struct tw_buffer *storage);
bool tw_elf_has_zstd(const struct tw_elf *elf);

// Opens the ELF file that is compressed in .gnu_debugdata (MiniDebugInfo), which holds the symbols
// that .dynsym lacks. False if there is none, or it is damaged.
bool tw_elf_open_mini_debug_info(const struct tw_elf *elf, struct tw_elf *out);

// An ELF file with nothing but sections, which is all that libdw needs. A zeroed one is empty.
struct tw_elf_builder {
	struct tw_buffer file; // `failed` tells of any failure
	struct tw_buffer names;
	TW_VEC(Elf64_Shdr) headers;
};

// An empty section is left out.
void tw_elf_builder_add(struct tw_elf_builder *builder, const char *name, struct tw_cursor bytes);
// Lengthens the last section.
void tw_elf_builder_extend(struct tw_elf_builder *builder, const void *bytes, size_t len);
// Adds the file's DWARF sections whose names have this suffix, uncompressed, with .debug_str last.
void tw_elf_builder_add_dwarf(struct tw_elf_builder *builder, const struct tw_elf *elf,
			      const char *suffix);
// Completes `file`. False when memory has run out.
bool tw_elf_builder_finish(struct tw_elf_builder *builder);
void tw_elf_builder_free(struct tw_elf_builder *builder);
