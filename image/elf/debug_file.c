/* debug_file.c: looks where GDB and perf keep debug files, and under --images.
 *
 * A file is used only if its build-id matches or, without one, the CRC in .gnu_debuglink. */
#include "image/elf/debug_file.h"

#include "image/elf/build_id.h"
#include "image/elf/state.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdarg.h>
#include <zlib.h>

#define SYSTEM_FOLDER "/usr/lib/debug"

struct debug_file {
	struct tw_elf elf;
	char *path;
};

struct debug_lookup {
	struct tw_build_id id;
	GElf_Word checksum; // counts only when there is no id
	bool shared;        // dwz's file may hold nothing but strings
	struct debug_file best;
};

static void close_debug_file(void *data)
{
	struct debug_file *file = data;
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
	if (complete || tw_elf_section_of_type(&elf, SHT_SYMTAB, &symbols)) {
		close_debug_file(&lookup->best);
		lookup->best = (struct debug_file){ elf, strdup(path) };
		elf.handle = NULL;
	}
	return complete;
}

tw_printf(2) static bool try_path(struct debug_lookup *lookup, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	va_start(args, format);
	int len = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	return len < (int)sizeof(path) && try_file(lookup, path);
}

static bool find_by_id(struct debug_lookup *lookup, const struct tw_search *search)
{
	tw_cleanup(tw_free) char *installed = tw_cache_path(SYSTEM_FOLDER, lookup->id, NULL);
	tw_cleanup(tw_free) char *cached = tw_cache_path(NULL, lookup->id, "debug");
	return (installed && try_path(lookup, "%s.debug", installed)) || try_file(lookup, cached) ||
	       tw_search_by_id(search, lookup->id, try_file, lookup);
}

static bool find_beside(struct debug_lookup *lookup, const char *path, const char *link)
{
	int len = (int)(basename(path) - path); // the folder, with its final slash
	return try_path(lookup, "%.*s%s", len, path, link) ||
	       try_path(lookup, "%.*s.debug/%s", len, path, link) ||
	       try_path(lookup, SYSTEM_FOLDER "%.*s%s", len, path, link);
}

static bool find_by_debuglink(struct debug_lookup *lookup, const struct tw_image *image)
{
	const char *link = dwelf_elf_gnu_debuglink(image->elf.handle, &lookup->checksum);
	if (!link)
		return false;
	for (size_t i = 0; i < image->search->count; i++) {
		const char *path = image->search->paths[i];
		if (try_file(lookup, path) || try_path(lookup, "%s/%s", path, link))
			return true;
	}
	return find_beside(lookup, image->name, link) ||
	       (image->path && find_beside(lookup, image->path, link));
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

static void find_debug_file(struct tw_image *image, void *data)
{
	if (elf_kind(image->elf.handle) != ELF_K_ELF || tw_elf_has_dwarf(&image->elf))
		return;
	struct debug_lookup lookup = { .id = original_id(image) };
	// The cached copy may be stripped, while the file at the original path is not.
	if (!find_by_debuglink(&lookup, image) && lookup.id.len &&
	    !find_by_id(&lookup, image->search))
		try_file(&lookup, image->name);
	struct tw_elf *found = &lookup.best.elf;
	if (found->handle && found->len == image->elf.len && !tw_elf_has_dwarf(found))
		close_debug_file(&lookup.best); // the image itself
	*(struct debug_file *)data = lookup.best;
}

static const struct tw_lazy_reader reader = { TW_LAZY_DEBUG_FILE, sizeof(struct debug_file),
					      find_debug_file, close_debug_file };

const struct tw_elf *tw_debug_file(struct tw_image *image)
{
	const struct debug_file *file = tw_image_table(image, &reader);
	return file && file->elf.handle ? &file->elf : NULL;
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
	if (!try_file(&lookup, link) && !(real && find_beside(&lookup, real, link)) &&
	    !find_beside(&lookup, image->name, link))
		find_by_id(&lookup, image->search);
	*out = lookup.best.elf;
	return lookup.best.path;
}

void tw_debug_file_warn(struct tw_image *image, const char *format, ...)
{
	bool is_stubs = image->regions.len && image->regions.items[0].kind == TW_SYMBOL_STUB;
	if (is_stubs || atomic_flag_test_and_set(&image->noted))
		return;
	char what[PATH_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	bool packaged = strncmp(image->name, "/usr/", 5) == 0 ||
			strncmp(image->name, "/lib", 4) == 0 ||
			strncmp(image->name, "/bin/", 5) == 0;
	tw_note(image->search->notes, "%s %s: %s, or name its debug file with --images",
		image->name, what,
		packaged ? "install its -dbgsym, -dbg or -debuginfo package"
			 : "build it with -g (Rust: debug = true) and do not strip it");
}
