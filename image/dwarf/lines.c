/* lines.c: maps addresses to source lines, and back. */
#include "image/dwarf/units.h"
#include "image/go/source.h"

bool tw_image_line_at(struct tw_image *image, uint64_t address, struct tw_line *out)
{
	if (tw_go_line_at(image, address, out))
		return true;
	uint64_t end;
	struct tw_compile_unit *unit = tw_units_find(tw_image_units(image), address, &end);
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

static bool is_file(const char *path, const char *typed)
{
	while (strncmp(typed, "./", 2) == 0 || strncmp(typed, "../", 3) == 0)
		typed = strchr(typed, '/') + 1;
	size_t len = strlen(path), typed_len = strlen(typed);
	return len >= typed_len && strcmp(path + len - typed_len, typed) == 0 &&
	       (len == typed_len || path[len - typed_len - 1] == '/');
}

struct line_search {
	struct tw_image *image;
	const char *file;
	uint32_t line;
	struct tw_map found; // from a function, or an inlined copy, to its first such address
};

static bool row_matches(struct tw_image *image, struct tw_compile_unit *unit, Dwarf_Line *row,
			const struct line_search *search)
{
	int line;
	bool statement, ends;
	if (dwarf_lineno(row, &line) != 0 || (uint32_t)line != search->line ||
	    dwarf_linebeginstatement(row, &statement) != 0 || !statement ||
	    dwarf_lineendsequence(row, &ends) != 0 || ends)
		return false;
	const char *file = dwarf_linesrc(row, NULL, NULL);
	return file && is_file(tw_units_path(image, &unit->root, file), search->file);
}

static bool add_address(struct tw_image *image, uint64_t address, struct line_search *search)
{
	uint32_t symbol = tw_image_symbol_at(image, address);
	if (symbol == TW_NO_SYMBOL)
		return true;
	// A line that was inlined twice into one function is reached in two places.
	uint64_t end;
	const struct tw_inlined *copy = tw_image_inlined_at(image, address, &end);
	while (copy &&
	       (copy->declared.line > search->line || !is_file(copy->declared.file, search->file)))
		copy = copy->parent; // the line's first instruction is that of a callee
	const struct tw_symbol *symbols = tw_image_symbols(image, NULL);
	uint64_t *first =
		tw_map_insert(&search->found, copy ? (uintptr_t)copy : symbols[symbol].owner);
	if (!first)
		return false;
	// Cold parts have lower addresses than their functions, but do not run first.
	bool was_cold = *first && symbols[tw_image_symbol_at(image, *first)].kind == TW_SYMBOL_COLD;
	if (!*first || (was_cold && symbols[symbol].kind != TW_SYMBOL_COLD))
		*first = address;
	return true;
}

static bool search_unit(struct tw_image *image, struct tw_compile_unit *unit,
			struct line_search *search)
{
	Dwarf_Lines *rows;
	size_t count;
	if (dwarf_getsrclines(&unit->root, &rows, &count) != 0)
		return true;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);
		Dwarf_Addr address;
		uint64_t end;
		if (row_matches(image, unit, row, search) && dwarf_lineaddr(row, &address) == 0 &&
		    tw_units_find(tw_image_units(image), address, &end) == unit &&
		    !add_address(image, address, search))
			return false;
	}
	return true;
}

static bool add_go_address(void *context, const char *file, uint64_t address)
{
	struct line_search *search = context;
	return !is_file(file, search->file) || add_address(search->image, address, search);
}

bool tw_image_find_line(struct tw_image *image, const char *file, uint32_t line, tw_addresses *out,
			struct tw_error *err)
{
	struct tw_units *units = tw_image_units(image);
	struct line_search search = { .image = image, .file = file, .line = line };
	tw_image_guard(image);
	bool ok = tw_go_each_address_of_line(image, line, add_go_address, &search);
	bool is_go = search.found.len;
	tw_vec_each(unit, &units->units)
		ok = ok && (is_go || search_unit(image, unit, &search));
	tw_map_each(slot, &search.found)
		ok = ok && tw_vec_push(out, slot->value);
	tw_map_free(&search.found);
	tw_sort_unique(out);
	return ok || tw_fail_memory(err);
}
