/* debug_file.c: looks where GDB and perf keep debug files, under --images, and last on the
 * servers of --debuginfod.
 *
 * A file is used only if its build-id matches or, without one, the CRC in .gnu_debuglink. */
#include "image/elf/debug_file.h"

#include "base/wording.h"
#include "image/elf/build_id.h"
#include "image/elf/debuginfod.h"
#include "image/elf/state.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdarg.h>
#include <zlib.h>

struct debug_file {
	struct tw_elf elf;
	char *path;
	pthread_t inflater; // has `elf` to itself until it is joined
	bool prefetched, inflating;
};

struct debug_lookup {
	struct tw_build_id id;
	GElf_Word checksum; // counts only when there is no id
	bool shared;        // dwz's file may hold nothing but strings
	const struct tw_elf *image;
	struct debug_file best;
};

static void finish_inflating(struct debug_file *file)
{
	if (file->inflating)
		pthread_join(file->inflater, NULL);
	file->inflating = false;
}

static void close_debug_file(void *data)
{
	struct debug_file *file = data;
	finish_inflating(file);
	tw_elf_close(&file->elf);
	free(tw_take(file->path));
}

static bool matches(const struct debug_lookup *lookup, const struct tw_elf *elf)
{
	if (lookup->id.len)
		return tw_build_id_equal(tw_elf_build_id(elf), lookup->id);
	return crc32_z(0, elf->bytes, elf->len) == lookup->checksum;
}

// Returns true to end the search. A file with only symbols is kept until one with DWARF is found.
static bool try_file(void *context, const char *path)
{
	struct debug_lookup *lookup = context;
	tw_cleanup(tw_elf_close) struct tw_elf elf = { 0 };
	struct tw_error ignored;
	if (!path || !tw_elf_open(path, &elf, &ignored) || !matches(lookup, &elf))
		return false;
	struct tw_section symbols;
	bool complete = lookup->shared || tw_elf_has_dwarf(&elf);
	bool is_the_image = lookup->image && elf.len == lookup->image->len;
	if (complete || (!is_the_image && tw_elf_section_of_type(&elf, SHT_SYMTAB, &symbols))) {
		close_debug_file(&lookup->best);
		lookup->best = (struct debug_file){ .elf = elf, .path = strdup(path) };
		elf.handle = NULL;
	}
	return complete;
}

// The trailer of a patched copy is 20 bytes of id, the id's length, and then this. Recordings
// depend on that layout.
static const char copy_magic[] = "tickwise copy 1";

void tw_image_mark_copy(const struct tw_image *image, struct tw_buffer *copy)
{
	tw_buffer_add(copy, image->build_id.bytes, sizeof(image->build_id.bytes));
	tw_buffer_le(copy, image->build_id.len, 1);
	tw_buffer_add(copy, copy_magic, sizeof(copy_magic));
}

static struct tw_build_id original_id(const struct tw_image *image)
{
	size_t size = sizeof(image->build_id.bytes);
	if (image->elf.len < size + 1 + sizeof(copy_magic))
		return image->build_id;
	const uint8_t *mark = image->elf.bytes + image->elf.len - sizeof(copy_magic);
	return memcmp(mark, copy_magic, sizeof(copy_magic)) == 0
		       ? tw_build_id_from(mark - 1 - size, mark[-1])
		       : image->build_id;
}

struct file_search {
	const struct tw_image *image;
	bool (*take)(void *context, const char *path);
	void *context;
};

tw_printf(2) static bool try_path(const struct file_search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	va_start(args, format);
	int len = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	return len < (int)sizeof(path) && search->take(search->context, path);
}

// Tries the copies that were made with the image's: in its bundle, or in its entry of the cache.
static bool try_kept(const struct file_search *search, const char *leaf)
{
	const struct tw_image *image = search->image;
	for (size_t i = 0; image->search->names && i < image->search->count; i++) {
		const char *name = image->search->names[i];
		if (name && !strcmp(basename(name), leaf) &&
		    try_path(search, "%s", image->search->paths[i]))
			return true;
	}
	const char *own = image->path ? basename(image->path) : "";
	tw_cleanup(tw_free) char *cached = tw_cache_path(NULL, original_id(image), leaf);
	return (!strcmp(own, "elf") &&
		try_path(search, "%.*s%s", (int)(own - image->path), image->path, leaf)) ||
	       (cached && try_path(search, "%s", cached));
}

// Tries a path as the traced program would have meant it: here, in its container, and in each
// folder of --images, which may be a sysroot or hold just the file.
static bool try_roots(const struct file_search *search, const char *path)
{
	const struct tw_search *places = search->image->search;
	if (try_path(search, "%s", path) ||
	    (places->root && try_path(search, "%s/%s", places->root, path)))
		return true;
	for (size_t i = 0; i < places->count; i++)
		if ((!places->names || !places->names[i]) &&
		    (try_path(search, "%s/%s", places->paths[i], path) ||
		     try_path(search, "%s/%s", places->paths[i], basename(path))))
			return true;
	return false;
}

// Tries the places where GDB looks for a file that `from` links to.
static bool try_beside(const struct file_search *search, const char *from, const char *link)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { TW_SYSTEM_DEBUG_FOLDER, "" } };
	for (size_t i = 0; from && i < TW_COUNT(places); i++) {
		tw_cleanup(tw_free) char *path =
			tw_asprintf("%s%.*s%s%s", places[i][0], (int)(basename(from) - from), from,
				    places[i][1], link);
		if (path && try_roots(search, path))
			return true;
	}
	return false;
}

// Tries each path of --images as the file itself.
static bool try_named(const struct file_search *search)
{
	const struct tw_search *places = search->image->search;
	for (size_t i = 0; i < places->count; i++)
		if ((!places->names || !places->names[i]) &&
		    try_path(search, "%s", places->paths[i]))
			return true;
	return false;
}

bool tw_debug_file_seek(const struct tw_image *image, const char *path, const char *leaf,
			bool (*take)(void *context, const char *path), void *context)
{
	const struct file_search search = { image, take, context };
	return try_kept(&search, leaf) || try_roots(&search, path) ||
	       try_beside(&search, image->name, basename(path)) || try_named(&search);
}

static bool find_by_id(const struct tw_image *image, struct debug_lookup *lookup)
{
	const struct file_search search = { image, try_file, lookup };
	tw_cleanup(tw_free) char *entry = tw_cache_path(TW_SYSTEM_DEBUG_FOLDER, lookup->id, NULL);
	tw_cleanup(tw_free) char *installed = entry ? tw_asprintf("%s.debug", entry) : NULL;
	tw_cleanup(tw_free) char *cached = tw_cache_path(NULL, lookup->id, "debug");
	return (installed && try_roots(&search, installed)) || try_file(lookup, cached) ||
	       tw_search_by_id(image->search, lookup->id, try_file, lookup);
}

static void fetch(const struct tw_image *image, struct debug_lookup *lookup)
{
	tw_cleanup(tw_free) char *path = tw_debuginfod_fetch(
		image->search->debuginfod, TW_FETCH_DEBUG_FILE, lookup->id, image->name);
	try_file(lookup, path);
}

static bool holds_stubs(const struct tw_image *image)
{
	return image->regions.len && image->regions.items[0].kind == TW_SYMBOL_STUB;
}

static void find_debug_file(struct tw_image *image, void *data)
{
	if (elf_kind(image->elf.handle) != ELF_K_ELF || tw_elf_has_dwarf(&image->elf) ||
	    holds_stubs(image))
		return;
	struct debug_lookup lookup = { .id = original_id(image), .image = &image->elf };
	const struct file_search search = { image, try_file, &lookup };
	const char *link = dwelf_elf_gnu_debuglink(image->elf.handle, &lookup.checksum);
	bool found = link && (try_named(&search) || try_beside(&search, image->name, link) ||
			      try_beside(&search, image->path, link));
	// The cached copy may be stripped, while the file at the original path is not.
	found = found ||
		(lookup.id.len && (find_by_id(image, &lookup) || try_file(&lookup, image->name)));
	if (!found && (link || lookup.id.len) && !try_kept(&search, "debug"))
		fetch(image, &lookup);
	*(struct debug_file *)data = lookup.best;
}

static const struct tw_lazy_reader reader = { TW_LAZY_DEBUG_FILE, sizeof(struct debug_file),
					      find_debug_file, close_debug_file };

const struct tw_elf *tw_debug_file(struct tw_image *image)
{
	tw_image_guard(image);
	struct debug_file *file = tw_image_table(image, &reader);
	if (!file || !file->elf.handle)
		return NULL;
	finish_inflating(file);
	return &file->elf;
}

// A section that fails is left as it is, for libdw to find out.
static void *inflate_sections(void *elf)
{
	for (struct tw_section section = { 0 }; tw_elf_next_section(elf, &section);)
		if (section.header.sh_flags & SHF_COMPRESSED)
			elf_compress(section.handle, 0, 0);
	return NULL;
}

void tw_image_prefetch_debug_info(struct tw_image *image)
{
	tw_image_guard(image);
	struct debug_file *file = tw_image_table(image, &reader);
	if (!file || !file->elf.handle || file->prefetched || image->tables[TW_LAZY_DWARF].ready)
		return;
	file->prefetched = true;
	file->inflating = !pthread_create(&file->inflater, NULL, inflate_sections, &file->elf);
}

const char *tw_image_debug_path(struct tw_image *image)
{
	const struct debug_file *file = tw_image_table(image, &reader);
	return file ? file->path : NULL;
}

char *tw_debug_file_open_shared(const struct tw_image *image, const char *from, const char *link,
				struct tw_build_id id, struct tw_elf *out)
{
	struct debug_lookup lookup = { .id = id, .shared = true };
	tw_cleanup(tw_free) char *real = from ? realpath(from, NULL) : NULL;
	const struct file_search search = { image, try_file, &lookup };
	if (!try_roots(&search, link) && !try_beside(&search, real, link) &&
	    !try_beside(&search, from, link) && !try_beside(&search, image->name, link) &&
	    !try_kept(&search, "debug-shared") && !find_by_id(image, &lookup))
		fetch(image, &lookup);
	*out = lookup.best.elf;
	return lookup.best.path;
}

static bool is_packaged(const struct tw_image *image)
{
	struct tw_section section;
	return (!strncmp(image->name, "/usr/", 5) &&
		strncmp(image->name, "/usr/local/", 11) != 0) ||
	       !strncmp(image->name, "/lib", 4) || !strncmp(image->name, "/bin/", 5) ||
	       tw_elf_section_named(&image->elf, ".gnu_debugdata", &section);
}

bool tw_image_may_lack_g(struct tw_image *image)
{
	tw_image_guard(image);
	struct tw_section section;
	return !tw_elf_has_dwarf(&image->elf) && !tw_debug_file(image) &&
	       !tw_elf_section_named(&image->elf, ".gnu_debuglink", &section) &&
	       tw_elf_section_of_type(&image->elf, SHT_SYMTAB, &section);
}

// Each is to be followed by the setting that takes such a file.
static const char *remedy_for(struct tw_image *image)
{
	tw_image_guard(image);
	const struct tw_elf *separate = tw_debug_file(image);
	if (tw_elf_has_dwarf(separate ? separate : &image->elf))
		return "name an intact copy of each debug file, or their folder,";
	if (is_packaged(image))
		return image->search->debuginfod
			       ? "no debuginfod server has it; install its -dbgsym, -dbg or -debuginfo package, or name its debug file"
			       : TW_CLI_OR_LIBRARY(
					 "install its -dbgsym, -dbg or -debuginfo package, use --debuginfod, or name its debug file",
					 "install its -dbgsym, -dbg or -debuginfo package, set `debuginfod`, or name its debug file");
	GElf_Word checksum;
	const char *link = dwelf_elf_gnu_debuglink(image->elf.handle, &checksum);
	if (link && !separate)
		return tw_image_own_string(
			image,
			tw_asprintf(
				"its debug file %s is missing or of another build; put it beside the program, or name it",
				link));
	if (!tw_image_may_lack_g(image))
		return "name an unstripped copy or its whole debug file";
	return "if it never had any, build it with -g (Rust: debug = true); else name its debug file";
}

void tw_debug_file_warn(struct tw_image *image, const char *format, ...)
{
	if (holds_stubs(image) || atomic_flag_test_and_set(&image->noted))
		return;
	char what[PATH_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	tw_note(image->search->notes, "%s %s: %s with %s", image->name, what, remedy_for(image),
		TW_IMAGES_SETTING);
}
