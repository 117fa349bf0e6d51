#include "image/elf/sections.h"

#include "base/cleanup.h"
#include "base/limits.h"

#include <lzma.h>
#include <zstd.h>

enum {
	COMPRESSED_BY_ZSTD = 2, // ELFCOMPRESS_ZSTD, which glibc has since 2.37
	XZ_STEP = 1 << 20,
	MAX_XZ_BYTES = 1 << 30,
};

static struct tw_cursor bytes_of(const struct tw_section *section)
{
	Elf_Data *data = elf_getdata(section->handle, NULL);
	return data && data->d_buf ? tw_cursor_over(data->d_buf, data->d_size)
				   : tw_cursor_over(NULL, 0);
}

static bool is_zstd(const struct tw_section *section, GElf_Chdr *header)
{
	return section->header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section->handle, header) &&
	       header->ch_type == COMPRESSED_BY_ZSTD;
}

bool tw_elf_has_zstd(const struct tw_elf *elf)
{
	GElf_Chdr header;
	for (struct tw_section section = { 0 }; tw_elf_next_section(elf, &section);)
		if (is_zstd(&section, &header))
			return true;
	return false;
}

struct tw_cursor tw_elf_dwarf_section(const struct tw_elf *elf, const char *name,
				      struct tw_buffer *storage)
{
	struct tw_cursor none = tw_cursor_over(NULL, 0);
	char old_name[64];
	snprintf(old_name, sizeof(old_name), ".z%s", name + 1);
	struct tw_section section;
	// This fails, and changes nothing, if libdw has decompressed the section already.
	if (tw_elf_section_named(elf, old_name, &section))
		elf_compress_gnu(section.handle, 0, 0);
	else if (!tw_elf_section_named(elf, name, &section))
		return none;
	GElf_Chdr header;
	if (!is_zstd(&section, &header))
		return section.header.sh_flags & SHF_COMPRESSED &&
				       elf_compress(section.handle, 0, 0) < 0
			       ? none
			       : bytes_of(&section);
	struct tw_cursor packed = bytes_of(&section);
	tw_cursor_take(&packed, gelf_fsize(elf->handle, ELF_T_CHDR, 1, EV_CURRENT));
	uint8_t *room = header.ch_size <= TW_MAX_DECOMPRESSED_BYTES && packed.data
				? tw_buffer_room(storage, header.ch_size)
				: NULL;
	bool whole = room && ZSTD_decompress(room, header.ch_size, packed.data + packed.pos,
					     tw_cursor_left(&packed)) == header.ch_size;
	return whole ? tw_cursor_over(room, header.ch_size) : none;
}

bool tw_elf_open_mini_debug_info(const struct tw_elf *elf, struct tw_elf *out)
{
	struct tw_section section;
	if (!tw_elf_section_named(elf, ".gnu_debugdata", &section))
		return false;
	struct tw_cursor packed = bytes_of(&section);
	tw_cleanup(tw_buffer_free) struct tw_buffer file = { 0 };
	tw_cleanup(lzma_end) lzma_stream xz = { .next_in = packed.data, .avail_in = packed.len };
	lzma_ret status = lzma_auto_decoder(&xz, MAX_XZ_BYTES, 0);
	while (status == LZMA_OK && file.len < MAX_XZ_BYTES &&
	       (xz.next_out = tw_buffer_room(&file, XZ_STEP))) {
		xz.avail_out = XZ_STEP;
		status = lzma_code(&xz, LZMA_FINISH);
		file.len = xz.total_out;
	}
	struct tw_error ignored;
	return status == LZMA_STREAM_END && tw_elf_open_bytes(file.data, file.len, out, &ignored);
}

static void begin_section(struct tw_elf_builder *builder, const char *name, uint32_t type)
{
	if (!builder->headers.len) {
		tw_buffer_add(&builder->file, &(Elf64_Ehdr){ 0 }, sizeof(Elf64_Ehdr));
		tw_buffer_le(&builder->names, 0, 1);
		builder->file.failed |= !tw_vec_fill(&builder->headers, 1);
	}
	Elf64_Shdr header = { .sh_name = (uint32_t)builder->names.len,
			      .sh_type = type,
			      .sh_offset = builder->file.len,
			      .sh_addralign = 1 };
	tw_buffer_add(&builder->names, name, strlen(name) + 1);
	builder->file.failed |= builder->names.failed || !tw_vec_push(&builder->headers, header);
}

void tw_elf_builder_extend(struct tw_elf_builder *builder, const void *bytes, size_t len)
{
	tw_buffer_add(&builder->file, bytes, len);
	if (builder->headers.len && !builder->file.failed)
		tw_vec_last(&builder->headers)->sh_size += len;
}

void tw_elf_builder_add(struct tw_elf_builder *builder, const char *name, struct tw_cursor bytes)
{
	if (!bytes.len)
		return;
	begin_section(builder, name, SHT_PROGBITS);
	tw_elf_builder_extend(builder, bytes.data, bytes.len);
}

void tw_elf_builder_add_dwarf(struct tw_elf_builder *builder, const struct tw_elf *elf,
			      const char *suffix)
{
	static const char *const wanted[] = {
		".gnu_debugaltlink", ".debug_info",   ".debug_types",       ".debug_abbrev",
		".debug_line",       ".debug_addr",   ".debug_line_str",    ".debug_loc",
		".debug_loclists",   ".debug_ranges", ".debug_str_offsets", ".debug_rnglists",
		".debug_str",
	};
	for (size_t i = 0; i < TW_COUNT(wanted); i++) {
		char name[32];
		snprintf(name, sizeof(name), "%s%s", wanted[i], suffix);
		tw_cleanup(tw_buffer_free) struct tw_buffer storage = { 0 };
		tw_elf_builder_add(builder, name, tw_elf_dwarf_section(elf, name, &storage));
	}
}

bool tw_elf_builder_finish(struct tw_elf_builder *builder)
{
	struct tw_buffer *file = &builder->file;
	begin_section(builder, ".shstrtab", SHT_STRTAB);
	tw_elf_builder_extend(builder, builder->names.data, builder->names.len);
	tw_buffer_align(file, _Alignof(Elf64_Shdr));
	Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(header),
		.e_shoff = file->len,
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = (uint16_t)builder->headers.len,
		.e_shstrndx = (uint16_t)(builder->headers.len - 1),
	};
	tw_buffer_add(file, builder->headers.items, builder->headers.len * sizeof(Elf64_Shdr));
	if (!file->failed)
		memcpy(file->data, &header, sizeof(header));
	return !file->failed;
}

void tw_elf_builder_free(struct tw_elf_builder *builder)
{
	tw_buffer_free(&builder->file);
	tw_buffer_free(&builder->names);
	tw_vec_free(&builder->headers);
}
