/* relocations.c: reads load-time relocations, and tells from them what the GOT will hold. */
#include "image/elf/relocations.h"

struct relocation_section {
	Elf_Data *data;
	struct tw_elf_symbols symbols;
	size_t count;
};

static struct relocation_section open_section(const struct tw_elf *elf, size_t index)
{
	Elf_Scn *handle = elf_getscn(elf->handle, index);
	GElf_Shdr header;
	if (!gelf_getshdr(handle, &header) || !(header.sh_flags & SHF_ALLOC) ||
	    (header.sh_type != SHT_RELA && header.sh_type != SHT_REL))
		return (struct relocation_section){ 0 };
	Elf_Data *data = elf_getdata(handle, NULL);
	if (!data || !data->d_buf)
		return (struct relocation_section){ 0 };
	return (struct relocation_section){
		data, tw_elf_symbols(elf, elf_getscn(elf->handle, header.sh_link)),
		data->d_size / gelf_fsize(elf->handle, data->d_type, 1, EV_CURRENT)
	};
}

static uint64_t stored_at(const struct tw_image *image, uint64_t slot)
{
	struct tw_cursor bytes = tw_image_cursor(image, slot);
	return tw_cursor_le(&bytes, tw_image_word_size(image));
}

static bool read_entry(const struct tw_image *image, const struct relocation_section *section,
		       size_t index, struct tw_relocation *out)
{
	GElf_Rela entry;
	GElf_Rel plain;
	if (section->data->d_type == ELF_T_REL && gelf_getrel(section->data, (int)index, &plain))
		entry = (GElf_Rela){ plain.r_offset, plain.r_info,
				     (int64_t)stored_at(image, plain.r_offset) };
	else if (!gelf_getrela(section->data, (int)index, &entry))
		return false;
	GElf_Sym symbol;
	size_t named = GELF_R_SYM(entry.r_info);
	*out = (struct tw_relocation){
		.slot = entry.r_offset,
		.symbol = named ? tw_elf_symbol(&section->symbols, named, &symbol) : NULL,
		.address = (uint64_t)entry.r_addend,
		.is_ifunc = GELF_R_TYPE(entry.r_info) ==
			    (image->is_32bit ? R_386_IRELATIVE : R_X86_64_IRELATIVE),
	};
	return true;
}

bool tw_each_relocation(const struct tw_image *image,
			bool (*visit)(void *context, const struct tw_relocation *relocation),
			void *context)
{
	size_t index = 0;
	elf_getshdrnum(image->elf.handle, &index);
	while (index-- > 0) {
		struct relocation_section section = open_section(&image->elf, index);
		struct tw_relocation relocation;
		while (section.count-- > 0 &&
		       read_entry(image, &section, section.count, &relocation))
			if (!visit(context, &relocation))
				return false;
	}
	return true;
}

struct got_table {
	TW_VEC(struct tw_relocation) slots; // first, for tw_vec_free
	uint64_t start, end;
};

static bool add_slot(void *context, const struct tw_relocation *relocation)
{
	struct got_table *got = context;
	return relocation->slot < got->start || relocation->slot >= got->end ||
	       tw_vec_push(&got->slots, *relocation);
}

static void read_got(struct tw_image *image, void *data)
{
	struct got_table *got = data;
	struct tw_section section;
	if (!tw_elf_section_named(&image->elf, ".got", &section))
		return;
	got->start = section.header.sh_addr;
	got->end = got->start + section.header.sh_size;
	tw_each_relocation(image, add_slot, got);
	tw_vec_sort_by_address(&got->slots);
}

bool tw_got_slot(struct tw_image *image, uint64_t slot, struct tw_relocation *out)
{
	static const struct tw_lazy_reader reader = { TW_LAZY_GOT, sizeof(struct got_table),
						      read_got, tw_vec_free };
	const struct got_table *got = tw_image_table(image, &reader);
	if (!got || slot < got->start || slot >= got->end)
		return false;
	const struct tw_relocation *relocation = tw_vec_at_or_before(&got->slots, slot);
	*out = relocation && relocation->slot == slot
		       ? *relocation
		       : (struct tw_relocation){ .address = stored_at(image, slot) };
	return true;
}
