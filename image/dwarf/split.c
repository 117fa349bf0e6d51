/* split.c: finds a skeleton unit's contents, and has libdw link the two.
 *
 * libdw opens only the path that the skeleton names, and has no call to be given another. So the
 * skeletons are read from a copy in memory, in which that name is pointed at our own file for the
 * time of one call. */
#include "image/dwarf/split.h"

#include "base/file.h"
#include "image/elf/debug_file.h"

#include <dwarf.h>
#include <inttypes.h>
#include <sys/mman.h>

struct skeleton {
	uint64_t id;
	Dwarf_Attribute name_attribute;
	const char *name; // of its .dwo file
	uint8_t offset_size;
};

static bool read_skeleton(Dwarf_Die *root, struct skeleton *out)
{
	uint8_t type;
	if (dwarf_cu_info(root->cu, NULL, &type, NULL, NULL, &out->id, NULL, &out->offset_size) ||
	    type != DW_UT_skeleton ||
	    (!dwarf_attr(root, DW_AT_dwo_name, &out->name_attribute) &&
	     !dwarf_attr(root, DW_AT_GNU_dwo_name, &out->name_attribute)))
		return false;
	out->name = dwarf_formstring(&out->name_attribute);
	return out->name;
}

// A package has no build-id, but the ids of its units tell whose it is.
static bool try_package(void *context, const char *path)
{
	struct tw_units *units = context;
	struct skeleton skeleton;
	if (tw_package_open(path, &units->package))
		tw_vec_each(unit, &units->units)
			if (read_skeleton(&unit->root, &skeleton) &&
			    tw_map_find(&units->package.rows, skeleton.id))
				return (units->package_path = strdup(path));
	tw_package_close(&units->package);
	return false;
}

static bool is_in_package(struct tw_image *image, uint64_t id)
{
	struct tw_units *units = tw_image_units(image);
	if (!units->package_sought) {
		units->package_sought = true;
		const char *files[] = { image->name, image->path, tw_image_debug_path(image) };
		bool found = false;
		for (size_t i = 0; !found && i < TW_COUNT(files); i++) {
			tw_cleanup(tw_free) char *path =
				files[i] ? tw_asprintf("%s.dwp", files[i]) : NULL;
			found = path && tw_debug_file_seek(image, path, "dwp", try_package, units);
		}
	}
	return tw_map_find(&units->package.rows, id);
}

struct dwo_search {
	uint64_t id;
	struct tw_elf_builder sections;
	char *path;
};

static bool has_unit(const struct tw_buffer *file, uint64_t wanted)
{
	Elf *elf = elf_memory((char *)file->data, file->len);
	Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	bool found = false;
	uint64_t id;
	for (Dwarf_CU *unit = NULL;
	     dwarf && !found && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, NULL, NULL);)
		found = !dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) &&
			id == wanted;
	dwarf_end(dwarf);
	elf_end(elf);
	return found;
}

static bool try_dwo(void *context, const char *path)
{
	struct dwo_search *search = context;
	tw_cleanup(tw_elf_close) struct tw_elf elf = { 0 };
	struct tw_error ignored;
	struct tw_section index;
	if (!tw_elf_open(path, &elf, &ignored) ||
	    tw_elf_section_named(&elf, ".debug_cu_index", &index))
		return false;
	tw_elf_builder_free(&search->sections);
	tw_elf_builder_add_dwarf(&search->sections, &elf, ".dwo");
	return tw_elf_builder_finish(&search->sections) &&
	       has_unit(&search->sections.file, search->id) && (search->path = strdup(path));
}

static struct tw_debug_part dwo_part(uint64_t id, const char *path)
{
	struct tw_debug_part part = { .path = path };
	snprintf(part.leaf, sizeof(part.leaf), "%016" PRIx64 ".dwo", id);
	return part;
}

// Where the unit's name has its offset in .debug_str, or null if it has none.
static uint8_t *offset_of_name(struct tw_units *units, Dwarf_Die *root, struct skeleton *skeleton,
			       const uint8_t *strings)
{
	if (dwarf_whatform(&skeleton->name_attribute) == DW_FORM_strp)
		return skeleton->name_attribute.valp;
	Dwarf_Attribute attribute;
	Dwarf_Word base = 0;
	dwarf_formudata(dwarf_attr(root, DW_AT_str_offsets_base, &attribute), &base);
	struct tw_cursor table = tw_elf_dwarf_section(&units->copy.elf, ".debug_str_offsets", NULL);
	tw_cursor_take(&table, base);
	while (!table.overrun && tw_cursor_left(&table)) {
		uint8_t *entry = (uint8_t *)table.data + table.pos;
		if (tw_cursor_le(&table, skeleton->offset_size) ==
		    (uintptr_t)skeleton->name - (uintptr_t)strings)
			return table.overrun ? NULL : entry;
	}
	return NULL;
}

static bool link_with(struct tw_units *units, struct tw_compile_unit *unit,
		      struct skeleton *skeleton, const struct tw_buffer *dwo)
{
	struct tw_cursor strings = tw_elf_dwarf_section(&units->copy.elf, ".debug_str", NULL);
	uint8_t *offset = strings.len >= TW_SPARE_STRING_BYTES
				  ? offset_of_name(units, &unit->root, skeleton, strings.data)
				  : NULL;
	tw_cleanup(tw_close_fd) int fd = memfd_create("tickwise-dwo", MFD_CLOEXEC);
	if (!offset || fd < 0 || !tw_write_all(fd, dwo->data, dwo->len))
		return false;
	uint64_t spare = strings.len - TW_SPARE_STRING_BYTES, original = 0;
	snprintf((char *)strings.data + spare, TW_SPARE_STRING_BYTES, "/proc/self/fd/%d", fd);
	memcpy(&original, offset, skeleton->offset_size);
	memcpy(offset, &spare, skeleton->offset_size);
	Dwarf_Die contents;
	bool linked =
		!dwarf_cu_info(unit->root.cu, NULL, NULL, NULL, &contents, NULL, NULL, NULL) &&
		contents.addr;
	memcpy(offset, &original, skeleton->offset_size);
	if (linked)
		unit->contents = contents;
	return linked;
}

// The caller frees the search's sections and path.
static bool find_dwo(struct tw_image *image, struct tw_compile_unit *unit,
		     const struct skeleton *skeleton, struct dwo_search *search)
{
	search->id = skeleton->id;
	tw_cleanup(tw_free) char *path = tw_unit_full_path(&unit->root, skeleton->name);
	return path &&
	       tw_debug_file_seek(image, path, dwo_part(search->id, NULL).leaf, try_dwo, search);
}

static void free_search(struct dwo_search *search)
{
	tw_elf_builder_free(&search->sections);
	free(search->path);
}

Dwarf_Die tw_unit_contents(struct tw_image *image, struct tw_compile_unit *unit)
{
	if (unit->contents.addr)
		return unit->contents;
	unit->contents = unit->root;
	struct skeleton skeleton;
	if (!read_skeleton(&unit->root, &skeleton))
		return unit->contents;
	struct tw_units *units = tw_image_units(image);
	tw_cleanup(free_search) struct dwo_search dwo = { 0 };
	bool found = is_in_package(image, skeleton.id)
			     ? tw_package_extract(&units->package, skeleton.id, &dwo.sections) &&
				       tw_elf_builder_finish(&dwo.sections)
			     : find_dwo(image, unit, &skeleton, &dwo);
	if (!found || !link_with(units, unit, &skeleton, &dwo.sections.file))
		tw_debug_file_warn(
			image,
			"keeps its inlined functions in %s or in a .dwp package, which is missing, damaged or of another build",
			skeleton.name);
	return unit->contents;
}

static bool add_part(tw_debug_parts *parts, const char *leaf, const char *path)
{
	struct tw_debug_part part = { .path = path };
	snprintf(part.leaf, sizeof(part.leaf), "%s", leaf);
	return !path || tw_vec_push(parts, part);
}

bool tw_image_debug_parts(struct tw_image *image, tw_debug_parts *out)
{
	tw_image_guard(image);
	const struct tw_elf *separate = tw_debug_file(image),
			    *elf = separate ? separate : &image->elf;
	if (!add_part(out, "debug", tw_image_debug_path(image)))
		return false;
	// Only DWARF with one of these can refer to other files, so the rest need not be read.
	struct tw_section section;
	if (!tw_elf_section_named(elf, ".gnu_debugaltlink", &section) &&
	    !tw_elf_section_named(elf, ".debug_addr", &section) &&
	    !tw_elf_section_named(elf, ".zdebug_addr", &section))
		return true;
	struct tw_units *units = tw_image_units(image);
	tw_vec_each(unit, &units->units) {
		struct skeleton skeleton;
		tw_cleanup(free_search) struct dwo_search dwo = { 0 };
		if (read_skeleton(&unit->root, &skeleton) && !is_in_package(image, skeleton.id) &&
		    find_dwo(image, unit, &skeleton, &dwo) &&
		    !tw_vec_push(out,
				 dwo_part(dwo.id, tw_image_own_string(image, tw_take(dwo.path)))))
			return false;
	}
	return add_part(out, "debug-shared", units->shared_path) &&
	       add_part(out, "dwp", units->package_path);
}
