/* units.c: opens an image's DWARF, and indexes its units by address.
 *
 * The index comes from the units themselves, since clang writes no .debug_aranges, and a program
 * that mixes compilers has one that covers only a part of it. */
#include "image/dwarf/units.h"

#include "image/elf/debug_file.h"
#include "image/go/table.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

static bool has_skeletons(Dwarf *dwarf)
{
	uint8_t type = 0;
	for (Dwarf_CU *unit = NULL; type != DW_UT_skeleton;)
		if (dwarf_get_units(dwarf, unit, &unit, NULL, &type, NULL, NULL) != 0)
			return false;
	return true;
}

static Dwarf *open_dwarf(const struct tw_elf *elf, struct tw_dwarf_copy *copy)
{
	if (!tw_elf_has_dwarf(elf)) {
		// dwz's file may hold only strings, which libdw refuses unless it has another
		// section.
		tw_elf_builder_add(&copy->sections, ".debug_frame", tw_cursor_over("\0\0\0", 4));
	} else if (!tw_elf_has_zstd(elf)) {
		Dwarf *dwarf = dwarf_begin_elf(elf->handle, DWARF_C_READ, NULL);
		if (!dwarf || !has_skeletons(dwarf))
			return dwarf;
		dwarf_end(dwarf);
	}
	struct tw_section strings;
	tw_elf_builder_add_dwarf(&copy->sections, elf, "");
	if (tw_elf_section_named(elf, ".debug_str", &strings) ||
	    tw_elf_section_named(elf, ".zdebug_str", &strings))
		tw_elf_builder_extend(&copy->sections, (char[TW_SPARE_STRING_BYTES]){ 0 },
				      TW_SPARE_STRING_BYTES);
	if (!tw_elf_builder_finish(&copy->sections))
		return NULL;
	copy->elf.handle = elf_memory((char *)copy->sections.file.data, copy->sections.file.len);
	return dwarf_begin_elf(copy->elf.handle, DWARF_C_READ, NULL);
}

static void free_copy(struct tw_dwarf_copy *copy)
{
	tw_elf_close(&copy->elf);
	tw_elf_builder_free(&copy->sections);
}

// Opens the .gnu_debugaltlink file. libdw would do so itself, but would block on a FIFO and not
// check the build-id.
static bool open_shared(struct tw_image *image, struct tw_units *units, const char *from)
{
	const char *link;
	const void *bytes;
	ssize_t len = dwelf_dwarf_gnu_debugaltlink(units->dwarf, &link, &bytes);
	if (len <= 0)
		return true;
	struct tw_build_id id = tw_build_id_from(bytes, (size_t)len);
	units->shared_path = tw_debug_file_open_shared(image, from, link, id, &units->shared_file);
	if (units->shared_path)
		units->shared = open_dwarf(&units->shared_file, &units->shared_copy);
	if (units->shared)
		dwarf_setalt(units->dwarf, units->shared);
	else
		tw_debug_file_warn(image, "keeps a part of its debug info in %s, which is missing",
				   link);
	return units->shared;
}

static bool add_unit(const struct tw_image *image, struct tw_units *units, Dwarf_Die *root)
{
	size_t known = units->ranges.len;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(root, at, &base, &start, &end)) > 0;) {
		// Linkers move what describes discarded code to address 0 or 1.
		struct tw_unit_range range = { start, end, units->units.len };
		if (start > 1 && start < end && tw_image_region_at(image, start) &&
		    !tw_vec_push(&units->ranges, range))
			break;
	}
	if (units->ranges.len == known ||
	    tw_vec_push(&units->units, (struct tw_compile_unit){ .root = *root }))
		return true;
	units->ranges.len = known;
	return false;
}

static int by_start_then_unit(const void *a, const void *b)
{
	const struct tw_unit_range *first = a, *second = b;
	return first->start != second->start ? TW_COMPARE(first->start, second->start)
					     : TW_COMPARE(first->unit, second->unit);
}

// Every unit that uses an inline function or a template may list the one copy that was linked.
static void drop_overlaps(struct tw_units *units)
{
	tw_vec_sort(&units->ranges, by_start_then_unit);
	size_t kept = 0;
	uint64_t covered = 0;
	tw_vec_each(range, &units->ranges) {
		range->start = TW_MAX(range->start, covered);
		if (range->start < range->end) {
			covered = range->end;
			units->ranges.items[kept++] = *range;
		}
	}
	units->ranges.len = kept;
}

// libdw silently accepts a truncated unit, so check that its last byte is there.
static bool is_complete(Dwarf *dwarf, Dwarf_Die *root)
{
	Dwarf_Off start = dwarf_dieoffset(root) - dwarf_cuoffset(root), end;
	Dwarf_Die last;
	return dwarf_nextcu(dwarf, start, &end, NULL, NULL, NULL, NULL) == 0 &&
	       dwarf_offdie(dwarf, end - 1, &last);
}

// False if the units do not read to their end.
static bool index_units(const struct tw_image *image, struct tw_units *units)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die root;
	uint8_t type;
	int status;
	bool complete = true;
	while ((status = dwarf_get_units(units->dwarf, unit, &unit, NULL, &type, &root, NULL)) == 0)
		if (!root.addr || dwarf_tag(&root) == DW_TAG_invalid)
			complete = false;
		else if (type == DW_UT_compile || type == DW_UT_skeleton)
			complete &=
				add_unit(image, units, &root) && is_complete(units->dwarf, &root);
	drop_overlaps(units);
	return complete && status > 0;
}

static void read_units(struct tw_image *image, void *data)
{
	struct tw_units *units = data;
	const struct tw_elf *separate = tw_debug_file(image);
	const struct tw_elf *elf = separate ? separate : &image->elf;
	if (!tw_elf_has_dwarf(elf))
		return;
	units->dwarf = open_dwarf(elf, &units->copy);
	const char *path = separate ? tw_image_debug_path(image) : image->path;
	if (units->dwarf && !open_shared(image, units, path))
		return;
	if (!units->dwarf || !index_units(image, units) || units->units.len == 0)
		tw_debug_file_warn(image, "has debug info that is cut off, damaged or too new");
}

static void free_units(void *data)
{
	struct tw_units *units = data;
	tw_vec_each(unit, &units->units) {
		tw_vec_free(&unit->copies);
		tw_vec_free(&unit->innermost);
	}
	tw_vec_free(&units->units);
	tw_vec_free(&units->ranges);
	tw_map_free(&units->paths);
	tw_map_free(&units->names);
	tw_map_free(&units->parents);
	dwarf_end(units->dwarf);
	dwarf_end(units->shared);
	tw_elf_close(&units->shared_file);
	free(units->shared_path);
	free_copy(&units->copy);
	free_copy(&units->shared_copy);
	tw_package_close(&units->package);
	free(units->package_path);
}

struct tw_units *tw_image_units(struct tw_image *image)
{
	static const struct tw_lazy_reader reader = { TW_LAZY_DWARF, sizeof(struct tw_units),
						      read_units, free_units };
	static struct tw_units none;
	struct tw_units *units = tw_image_table(image, &reader);
	return units ? units : &none;
}

struct tw_compile_unit *tw_units_find(struct tw_units *units, uint64_t address, uint64_t *end)
{
	size_t before = tw_vec_count_up_to(&units->ranges, address);
	if (before > 0 && address < units->ranges.items[before - 1].end) {
		*end = units->ranges.items[before - 1].end;
		return &units->units.items[units->ranges.items[before - 1].unit];
	}
	*end = before < units->ranges.len ? units->ranges.items[before].start : UINT64_MAX;
	return NULL;
}

bool tw_image_has_debug_info(struct tw_image *image)
{
	return tw_go_table(image)->count || tw_image_units(image)->units.len > 0;
}

void tw_image_note_no_debug_info(struct tw_image *image)
{
	if (!tw_image_has_debug_info(image))
		tw_debug_file_warn(image, "has no debug info, so no lines or inlined functions");
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

char *tw_unit_full_path(Dwarf_Die *root, const char *path)
{
	const char *folder = path[0] == '/' ? NULL : text_of(root, DW_AT_comp_dir);
	size_t len = folder ? strlen(folder) : 0;
	// libdw has already joined a relative folder, such as Debian's "./malloc", to some names.
	if (len == 0 || (strncmp(path, folder, len) == 0 && path[len] == '/'))
		return strdup(path);
	return tw_asprintf("%s/%s", folder, path);
}

// Removes "." and ".." components in place, so that a file has one name.
static char *normalize_path(char *path)
{
	if (!path)
		return NULL;
	char *start = path + (path[0] == '/'), *fixed = start, *to = start;
	for (const char *from = start; *from;) {
		size_t len = strcspn(from, "/"), with_slash = len + (from[len] == '/');
		bool up = len == 2 && strncmp(from, "..", 2) == 0;
		if (up && to > fixed) {
			for (to--; to > fixed && to[-1] != '/';)
				to--;
		} else if (len > 1 || (len == 1 && *from != '.')) {
			to = (char *)memmove(to, from, with_slash) + with_slash;
			fixed = up ? to : fixed;
		}
		from += with_slash;
	}
	*to = '\0';
	return path;
}

const char *tw_units_path(struct tw_image *image, Dwarf_Die *die, const char *file)
{
	uint64_t *known = tw_map_insert(&tw_image_units(image)->paths, (uintptr_t)file);
	Dwarf_Die root;
	if (!known || (!*known && !dwarf_diecu(die, &root, NULL, NULL)))
		return file;
	if (!*known)
		*known = (uintptr_t)tw_image_own_string(
			image, normalize_path(tw_unit_full_path(&root, file)));
	return (const char *)(uintptr_t)*known;
}

struct tw_line tw_die_location(struct tw_image *image, Dwarf_Die *die, unsigned file_attribute,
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

void tw_walk_dies(Dwarf_Die *root, bool (*visit)(void *context, Dwarf_Die *die, size_t depth),
		  void *context)
{
	Dwarf_Die path[TW_MAX_DIE_DEPTH];
	size_t depth = 0;
	if (dwarf_child(root, &path[0]) != 0)
		return;
	// A damaged link to a sibling could lead back among DIEs that were visited.
	for (const void *last = root->addr; path[depth].addr > last;) {
		last = path[depth].addr;
		if (visit(context, &path[depth], depth) && depth + 1 < TW_MAX_DIE_DEPTH &&
		    dwarf_child(&path[depth], &path[depth + 1]) == 0) {
			depth++;
			continue;
		}
		while (dwarf_siblingof(&path[depth], &path[depth]) != 0)
			if (depth-- == 0)
				return;
	}
}
