#include "image/dwarf/package.h"

#include "base/cleanup.h"

#include <dwarf.h>

enum { STRINGS = 0, INDEX = TW_PACKAGE_SECTIONS, CELL = 4, ID_SIZE = 8 };

// Null for the sections that are of no use here.
static const char *section_name(uint32_t version, uint64_t code)
{
	switch (code) {
	case DW_SECT_INFO:
		return ".debug_info.dwo";
	case DW_SECT_ABBREV:
		return ".debug_abbrev.dwo";
	case DW_SECT_LINE:
		return ".debug_line.dwo";
	case DW_SECT_LOCLISTS:
		return version == 5 ? ".debug_loclists.dwo" : ".debug_loc.dwo";
	case DW_SECT_STR_OFFSETS:
		return ".debug_str_offsets.dwo";
	case DW_SECT_RNGLISTS:
		return version == 5 ? ".debug_rnglists.dwo" : NULL;
	default:
		return NULL;
	}
}

static bool read_index(struct tw_package *package, struct tw_cursor index)
{
	package->version = (uint32_t)tw_cursor_le(&index, 4);
	uint64_t columns = package->columns = (uint32_t)tw_cursor_le(&index, 4);
	uint64_t units = tw_cursor_le(&index, 4), slots = tw_cursor_le(&index, 4);
	if ((package->version != 2 && package->version != 5) || columns >= TW_PACKAGE_SECTIONS)
		return false;
	struct tw_cursor ids = tw_cursor_slice(&index, slots * ID_SIZE);
	struct tw_cursor rows = tw_cursor_slice(&index, slots * CELL);
	package->offsets = tw_cursor_slice(&index, (units + 1) * columns * CELL);
	package->sizes = tw_cursor_slice(&index, units * columns * CELL);
	while (!index.overrun && tw_cursor_left(&ids)) {
		uint64_t id = tw_cursor_le(&ids, ID_SIZE), row = tw_cursor_le(&rows, CELL);
		if (row && row <= units && !tw_map_set(&package->rows, id, row))
			return false;
	}
	return package->rows.len > 0;
}

bool tw_package_open(const char *path, struct tw_package *out)
{
	struct tw_error ignored;
	if (!tw_elf_open(path, &out->elf, &ignored) ||
	    !read_index(out,
			tw_elf_dwarf_section(&out->elf, ".debug_cu_index", &out->storage[INDEX])))
		return false;
	for (size_t code = 0; code < TW_PACKAGE_SECTIONS; code++) {
		const char *name =
			code == STRINGS ? ".debug_str.dwo" : section_name(out->version, code);
		if (name)
			out->sections[code] =
				tw_elf_dwarf_section(&out->elf, name, &out->storage[code]);
	}
	return true;
}

void tw_package_close(struct tw_package *package)
{
	tw_elf_close(&package->elf);
	tw_map_free(&package->rows);
	for (size_t i = 0; i < TW_COUNT(package->storage); i++)
		tw_buffer_free(&package->storage[i]);
	*package = (struct tw_package){ 0 };
}

static uint64_t cell(const struct tw_package *package, struct tw_cursor table, uint64_t row,
		     uint32_t column)
{
	tw_cursor_take(&table, (row * package->columns + column) * CELL);
	return tw_cursor_le(&table, CELL);
}

// All units share one table of strings. Copying only the unit's own keeps memory linear.
static bool add_strings(const struct tw_package *package, struct tw_cursor offsets,
			struct tw_elf_builder *out)
{
	const struct tw_cursor all = package->sections[STRINGS];
	tw_cleanup(tw_buffer_free) struct tw_buffer table = { 0 }, strings = { 0 };
	size_t width = 4;
	if (package->version == 5) { // a length, which tells of 64-bit DWARF, and a version
		struct tw_cursor length = offsets;
		width = tw_cursor_le(&length, 4) == DWARF3_LENGTH_64_BIT ? 8 : 4;
		struct tw_cursor header = tw_cursor_slice(&offsets, 2 * width);
		tw_buffer_add(&table, header.data, header.len);
	}
	// Strings may share their ends, so the copies can be longer than the table, but not by
	// much.
	while (tw_cursor_left(&offsets) >= width && strings.len <= 4 * all.len) {
		struct tw_cursor from = all;
		tw_cursor_take(&from, tw_cursor_le(&offsets, width));
		const char *text = from.overrun ? "" : tw_cursor_string(&from);
		tw_buffer_le(&table, strings.len, width);
		tw_buffer_add(&strings, text, strlen(text) + 1);
	}
	tw_elf_builder_add(out, ".debug_str_offsets.dwo", tw_cursor_over(table.data, table.len));
	tw_elf_builder_add(out, ".debug_str.dwo", tw_cursor_over(strings.data, strings.len));
	return !table.failed && !strings.failed && !tw_cursor_left(&offsets);
}

bool tw_package_extract(const struct tw_package *package, uint64_t id, struct tw_elf_builder *out)
{
	const uint64_t *row = tw_map_find(&package->rows, id);
	for (uint32_t column = 0; row && column < package->columns; column++) {
		uint64_t code = cell(package, package->offsets, 0, column);
		const char *name = section_name(package->version, code);
		if (!name)
			continue;
		struct tw_cursor section = package->sections[code];
		tw_cursor_take(&section, cell(package, package->offsets, *row, column));
		struct tw_cursor part =
			tw_cursor_slice(&section, cell(package, package->sizes, *row - 1, column));
		if (section.overrun ||
		    (code == DW_SECT_STR_OFFSETS && !add_strings(package, part, out)))
			return false;
		if (code != DW_SECT_STR_OFFSETS)
			tw_elf_builder_add(out, name, part);
	}
	return row;
}
