/* lines.c: between addresses and source lines. */
#include "image/dwarf/units.h"

#include <dwarf.h>

bool tw_image_line_at(struct tw_image *image, uint64_t address, struct tw_line *out)
{
	uint64_t end;
	struct tw_unit_info *unit = tw_units_find(tw_image_units(image), address, &end);
	if (!unit)
		return false;
	tw_image_guard(image);
	Dwarf_Line *row = dwarf_getsrc_die(&unit->root, address);
	const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
	int line;
	if (!file || dwarf_lineno(row, &line) != 0 || line <= 0)
		return false;
	*out = (struct tw_line){ tw_units_path(image, &unit->root, file), (uint32_t)line };
	return true;
}

struct tw_line tw_die_place(struct tw_image *image, Dwarf_Die *die, unsigned file_attribute,
			    unsigned line_attribute)
{
	Dwarf_Attribute attribute;
	Dwarf_Word line = 0, index;
	dwarf_formudata(dwarf_attr_integrate(die, line_attribute, &attribute), &line);
	struct tw_line place = { "", (uint32_t)line };
	// The index is into the files of the unit that holds the attribute, which may be another.
	Dwarf_Die root;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr_integrate(die, file_attribute, &attribute), &index) != 0 ||
	    !dwarf_cu_die(attribute.cu, &root, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    dwarf_getsrcfiles(&root, &files, NULL) != 0)
		return place;
	const char *file = dwarf_filesrc(files, index, NULL, NULL);
	if (file)
		place.file = tw_units_path(image, &root, file);
	return place;
}

static bool is_file(const char *path, const char *typed)
{
	while (strncmp(typed, "./", 2) == 0 || strncmp(typed, "../", 3) == 0)
		typed = strchr(typed, '/') + 1;
	size_t len = strlen(path), typed_len = strlen(typed);
	return len >= typed_len && strcmp(path + len - typed_len, typed) == 0 &&
	       (len == typed_len || path[len - typed_len - 1] == '/');
}

struct wanted {
	const char *file;
	uint32_t line;
	struct tw_map found; // from a function, or an inlined copy, to its first such address
};

static bool is_wanted(struct tw_image *image, struct tw_unit_info *unit, Dwarf_Line *row,
		      const struct wanted *wanted)
{
	int line;
	bool statement, ends;
	if (dwarf_lineno(row, &line) != 0 || (uint32_t)line != wanted->line ||
	    dwarf_linebeginstatement(row, &statement) != 0 || !statement ||
	    dwarf_lineendsequence(row, &ends) != 0 || ends)
		return false;
	const char *file = dwarf_linesrc(row, NULL, NULL);
	return file && is_file(tw_units_path(image, &unit->root, file), wanted->file);
}

static bool add_address(struct tw_image *image, uint64_t address, struct wanted *wanted)
{
	uint32_t symbol = tw_image_symbol_at(image, address);
	if (symbol == TW_NO_SYMBOL)
		return true;
	// A line that was inlined twice into one function is reached in two places.
	uint64_t end;
	const struct tw_inlined *copy = tw_image_inlined_at(image, address, &end);
	while (copy &&
	       (copy->declared.line > wanted->line || !is_file(copy->declared.file, wanted->file)))
		copy = copy->parent; // the line's first instruction is that of a callee
	const struct tw_symbol *symbols = tw_image_symbols(image, NULL);
	uint64_t *first =
		tw_map_insert(&wanted->found, copy ? (uintptr_t)copy : symbols[symbol].owner);
	if (!first)
		return false;
	// Cold parts lie lower than their functions, but do not run first.
	bool was_cold = *first && symbols[tw_image_symbol_at(image, *first)].kind == TW_SYMBOL_COLD;
	if (!*first || (was_cold && symbols[symbol].kind != TW_SYMBOL_COLD))
		*first = address;
	return true;
}

static bool search_unit(struct tw_image *image, struct tw_unit_info *unit, struct wanted *wanted)
{
	Dwarf_Lines *rows;
	size_t count;
	if (dwarf_getsrclines(&unit->root, &rows, &count) != 0)
		return true;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);
		Dwarf_Addr address;
		uint64_t end;
		if (is_wanted(image, unit, row, wanted) && dwarf_lineaddr(row, &address) == 0 &&
		    tw_units_find(tw_image_units(image), address, &end) == unit &&
		    !add_address(image, address, wanted))
			return false;
	}
	return true;
}

bool tw_image_find_line(struct tw_image *image, const char *file, uint32_t line, tw_addresses *out,
			struct tw_error *err)
{
	struct tw_units *units = tw_image_units(image);
	struct wanted wanted = { .file = file, .line = line };
	tw_image_guard(image);
	bool ok = true;
	tw_vec_each(unit, &units->units)
		ok = ok && search_unit(image, unit, &wanted);
	tw_map_each(slot, &wanted.found)
		ok = ok && tw_vec_push(out, slot->value);
	tw_map_free(&wanted.found);
	tw_sort_unique(out);
	return ok || tw_fail_memory(err);
}
