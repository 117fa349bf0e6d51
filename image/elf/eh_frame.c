/* eh_frame.c: lists the FDEs, and asks libdw for the CFA rule at an address. */
#include "image/elf/eh_frame.h"

#include "base/map.h"
#include "image/elf/unwind.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct eh_frame {
	tw_fdes list;
	Dwarf_CFI *rules; // opened on first use, under the lock
	bool rules_opened;
};

// The fields of a common information entry (CIE) that are needed to read its FDEs.
struct cie {
	uint8_t code_encoding, lsda_encoding;
	bool has_data, signal;
};

struct eh_frame_section {
	Elf_Data data;
	uint64_t address;
	struct tw_map offsets; // from a CIE's offset to its index in `cies`
	TW_VEC(struct cie) cies;
};

uint64_t tw_read_leb(struct tw_cursor *cur, bool is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;
	do {
		byte = tw_cursor_le(cur, 1);
		value |= (byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80 && shift < 64);
	if (is_signed && byte & 0x40 && shift < 64)
		value |= UINT64_MAX << shift;
	return value;
}

static uint64_t read_number(const struct tw_image *image, struct tw_cursor *cur, uint8_t format)
{
	switch (format) {
	case DW_EH_PE_absptr:
		return tw_cursor_le(cur, tw_image_word_size(image));
	case DW_EH_PE_uleb128:
	case DW_EH_PE_sleb128:
		return tw_read_leb(cur, format == DW_EH_PE_sleb128);
	case DW_EH_PE_udata2:
		return tw_cursor_le(cur, 2);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)tw_cursor_le(cur, 2);
	case DW_EH_PE_udata4:
		return tw_cursor_le(cur, 4);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)tw_cursor_le(cur, 4);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return tw_cursor_le(cur, 8);
	default:
		cur->overrun = true;
		return 0;
	}
}

uint64_t tw_read_pointer(const struct tw_image *image, struct tw_cursor *cur, uint64_t base,
			 uint8_t encoding)
{
	if (encoding == DW_EH_PE_omit)
		return 0;
	uint64_t here = base + cur->pos;
	uint64_t value = read_number(image, cur, encoding & 0x0f);
	uint8_t relation = encoding & 0x70;
	cur->overrun |= relation != DW_EH_PE_absptr && relation != DW_EH_PE_pcrel;
	if (value && relation == DW_EH_PE_pcrel)
		value += here;
	return image->is_32bit ? (uint32_t)value : value;
}

static bool locate_section(const struct tw_image *image, struct eh_frame_section *out)
{
	struct tw_section named;
	uint64_t size = UINT64_MAX;
	if (tw_elf_section_named(&image->elf, ".eh_frame", &named)) {
		out->address = named.header.sh_addr;
		size = named.header.sh_size;
	} else if (image->eh_frame_hdr) {
		struct tw_cursor index = tw_image_cursor(image, image->eh_frame_hdr);
		uint8_t encoding = (uint8_t)(tw_cursor_le(&index, 4) >> 8);
		out->address = tw_read_pointer(image, &index, image->eh_frame_hdr, encoding);
	}
	struct tw_cursor bytes = tw_image_cursor(image, out->address);
	out->data = (Elf_Data){ .d_buf = (void *)bytes.data, .d_size = TW_MIN(size, bytes.len) };
	return out->address && bytes.data;
}

static bool add_cie(const struct tw_image *image, struct eh_frame_section *section, uint64_t offset,
		    const Dwarf_CIE *entry)
{
	struct cie cie = { .lsda_encoding = DW_EH_PE_omit,
			   .has_data = entry->augmentation[0] == 'z' };
	struct tw_cursor data =
		tw_cursor_over(entry->augmentation_data, entry->augmentation_data_size);
	for (const char *letter = entry->augmentation; *letter; letter++) {
		if (*letter == 'R')
			cie.code_encoding = (uint8_t)tw_cursor_le(&data, 1);
		else if (*letter == 'L')
			cie.lsda_encoding = (uint8_t)tw_cursor_le(&data, 1);
		else if (*letter == 'P')
			read_number(image, &data, tw_cursor_le(&data, 1) & 0x0f);
		else if (*letter == 'S')
			cie.signal = true;
	}
	return tw_map_set(&section->offsets, offset, section->cies.len) &&
	       tw_vec_push(&section->cies, cie);
}

static bool changes_rules(uint8_t operation)
{
	return (operation & 0xc0) != DW_CFA_advance_loc && operation > DW_CFA_advance_loc4;
}

static bool read_fde(const struct tw_image *image, const struct eh_frame_section *section,
		     const Dwarf_FDE *entry, struct tw_fde *out)
{
	const uint64_t *index = tw_map_find(&section->offsets, entry->CIE_pointer);
	if (!index || *index >= section->cies.len || entry->start > entry->end)
		return false;
	const struct cie *cie = &section->cies.items[*index];
	struct tw_cursor cur = tw_cursor_over(entry->start, (size_t)(entry->end - entry->start));
	uint64_t base = section->address + (size_t)(entry->start - (uint8_t *)section->data.d_buf);
	*out = (struct tw_fde){ .signal = cie->signal };
	out->start = tw_read_pointer(image, &cur, base, cie->code_encoding);
	out->end = out->start + read_number(image, &cur, cie->code_encoding & 0x0f);
	if (cie->has_data) {
		uint64_t len = tw_read_leb(&cur, false);
		struct tw_cursor data = cur;
		if (tw_cursor_take(&cur, len) && len)
			out->lsda = tw_read_pointer(image, &data, base, cie->lsda_encoding);
	}
	uint8_t operation = tw_cursor_left(&cur) ? (uint8_t)tw_cursor_le(&cur, 1) : DW_CFA_nop;
	out->has_initial_rules = changes_rules(operation);
	out->defines_cfa = operation == DW_CFA_def_cfa;
	return !cur.overrun && out->start < out->end && tw_image_region_at(image, out->start);
}

static void read_section(const struct tw_image *image, struct eh_frame_section *section,
			 tw_fdes *list)
{
	const unsigned char *ident = (const unsigned char *)elf_getident(image->elf.handle, NULL);
	for (Dwarf_Off offset = 0, next = 0;; offset = next) {
		Dwarf_CFI_Entry entry;
		struct tw_fde frame;
		if (dwarf_next_cfi(ident, &section->data, true, offset, &next, &entry) != 0 ||
		    next <= offset)
			return;
		if (dwarf_cfi_cie_p(&entry)) {
			if (!add_cie(image, section, offset, &entry.cie))
				return;
		} else if (read_fde(image, section, &entry.fde, &frame)) {
			frame.previous = list->len ? tw_vec_last(list)->start : 0;
			if (!tw_vec_push(list, frame))
				return;
		}
	}
}

static void read_frames(struct tw_image *image, void *data)
{
	tw_fdes *list = &((struct eh_frame *)data)->list;
	struct eh_frame_section section = { 0 };
	if (locate_section(image, &section))
		read_section(image, &section, list);
	tw_map_free(&section.offsets);
	tw_vec_free(&section.cies);
	tw_vec_sort_by_address(list);
	for (size_t i = 1; i < list->len; i++)
		list->items[i - 1].end = TW_MIN(list->items[i - 1].end, list->items[i].start);
}

static void free_frames(void *data)
{
	struct eh_frame *frames = data;
	tw_vec_free(&frames->list);
	dwarf_cfi_end(frames->rules);
}

static const struct tw_lazy_reader reader = { TW_LAZY_FRAMES, sizeof(struct eh_frame), read_frames,
					      free_frames };

const tw_fdes *tw_image_fdes(struct tw_image *image)
{
	static const tw_fdes none;
	const struct eh_frame *frames = tw_image_table(image, &reader);
	return frames ? &frames->list : &none;
}

const struct tw_fde *tw_image_fde_at(struct tw_image *image, uint64_t address)
{
	const tw_fdes *list = tw_image_fdes(image);
	const struct tw_fde *frame = tw_vec_at_or_before(list, address);
	return frame && address < frame->end ? frame : NULL;
}

int64_t tw_image_frame_size(struct tw_image *image, uint64_t address)
{
	struct eh_frame *frames = tw_image_table(image, &reader);
	if (!frames || !tw_image_fde_at(image, address))
		return TW_FRAME_UNKNOWN;
	tw_image_guard(image);
	if (!frames->rules_opened)
		frames->rules = dwarf_getcfi_elf(image->elf.handle);
	frames->rules_opened = true;
	tw_cleanup(tw_free) Dwarf_Frame *frame = NULL;
	Dwarf_Op *rule;
	size_t len;
	if (dwarf_cfi_addrframe(frames->rules, address, &frame) != 0 ||
	    dwarf_frame_cfa(frame, &rule, &len) != 0 || len == 0)
		return TW_FRAME_UNKNOWN;
	unsigned stack_pointer = image->is_32bit ? 4 : 7; // as DWARF numbers it
	if (len != 1 || rule->atom != DW_OP_bregx || rule->number != stack_pointer ||
	    (int64_t)rule->number2 < 0)
		return TW_FRAME_NOT_BY_SP;
	return (int64_t)rule->number2;
}

static bool starts_with(struct tw_cursor code, const char *bytes, size_t len)
{
	return code.len >= len && memcmp(code.data, bytes, len) == 0;
}

bool tw_image_is_signal_return(struct tw_image *image, uint64_t address)
{
	const struct tw_fde *frame = tw_image_fde_at(image, address);
	if (frame && frame->signal)
		return true;
	struct tw_cursor code = tw_image_cursor(image, address);
	if (image->is_32bit) // rt_sigreturn is call 173 there; the older sigreturn pops first
		return starts_with(code, "\xb8\xad\0\0\0\xcd\x80", 7) ||
		       starts_with(code, "\x58\xb8\x77\0\0\0\xcd\x80", 8);
	return starts_with(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9) || // mov $15,%rax; syscall
	       starts_with(code, "\xb8\x0f\0\0\0\x0f\x05", 7);
}

bool tw_image_follows_padding(const struct tw_image *image, uint64_t address)
{
	return starts_with(tw_image_cursor(image, address - 2), "\xcc\xcc", 2);
}
