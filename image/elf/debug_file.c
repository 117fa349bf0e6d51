/* debug_file.c: seeks debug files where GDB and perf keep them, and under --images.
 *
 * A file is used only if its build-id, or failing one its checksum, proves that it belongs. */
#include "image/elf/debug_file.h"

#include "image/elf/build_id.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdarg.h>
#include <zlib.h>

#define SYSTEM_FOLDER "/usr/lib/debug"

struct debug_file {
	struct tw_elf elf;
	char *path;
};

struct hunt {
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

static bool belongs(const struct hunt *hunt, const struct tw_elf *elf)
{
	if (hunt->id.len)
		return tw_build_id_equal(tw_elf_build_id(elf), hunt->id);
	return crc32_z(0, elf->bytes, elf->len) == hunt->checksum;
}

// True ends the hunt. A file with only symbols is kept until one with DWARF turns up.
static bool consider(void *context, const char *path)
{
	struct hunt *hunt = context;
	tw_cleanup(tw_elf_close) struct tw_elf elf = { 0 };
	struct tw_error ignored;
	if (!path || !tw_elf_open(path, &elf, &ignored) || !belongs(hunt, &elf))
		return false;
	struct tw_section symbols;
	bool complete = hunt->shared || tw_elf_has_dwarf(&elf);
	if (complete || tw_elf_section_of_type(&elf, SHT_SYMTAB, &symbols)) {
		close_debug_file(&hunt->best);
		hunt->best = (struct debug_file){ elf, strdup(path) };
		elf.handle = NULL;
	}
	return complete;
}

tw_printf(2) static bool consider_at(struct hunt *hunt, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	va_start(args, format);
	int len = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	return len < (int)sizeof(path) && consider(hunt, path);
}

static bool hunt_by_id(struct hunt *hunt, const struct tw_search *search)
{
	tw_cleanup(tw_free) char *installed = tw_cache_path(SYSTEM_FOLDER, hunt->id, NULL);
	tw_cleanup(tw_free) char *cached = tw_cache_path(NULL, hunt->id, "debug");
	return (installed && consider_at(hunt, "%s.debug", installed)) || consider(hunt, cached) ||
	       tw_search_by_id(search, hunt->id, consider, hunt);
}

// With the final slash.
static int folder_len(const char *path)
{
	return (int)(basename(path) - path);
}

static bool hunt_beside(struct hunt *hunt, const char *path, const char *link)
{
	int len = folder_len(path);
	return consider_at(hunt, "%.*s%s", len, path, link) ||
	       consider_at(hunt, "%.*s.debug/%s", len, path, link) ||
	       consider_at(hunt, SYSTEM_FOLDER "%.*s%s", len, path, link);
}

static bool hunt_by_link(struct hunt *hunt, const struct tw_image *image)
{
	const char *link = dwelf_elf_gnu_debuglink(image->elf.handle, &hunt->checksum);
	if (!link)
		return false;
	for (size_t i = 0; image->search && i < image->search->count; i++) {
		const char *path = image->search->paths[i];
		if (consider(hunt, path) || consider_at(hunt, "%s/%s", path, link))
			return true;
	}
	return hunt_beside(hunt, image->name, link) ||
	       (image->path && hunt_beside(hunt, image->path, link));
}

// Recordings keep such copies: the 20 bytes of the id, its length, and then this.
static const char copy_mark[] = "tickwise copy 1";

void tw_image_mark_copy(const struct tw_image *image, struct tw_buffer *copy)
{
	tw_buffer_add(copy, image->build_id.bytes, sizeof(image->build_id.bytes));
	tw_buffer_le(copy, image->build_id.len, 1);
	tw_buffer_add(copy, copy_mark, sizeof(copy_mark));
}

static struct tw_build_id original_id(const struct tw_image *image)
{
	size_t size = sizeof(image->build_id.bytes);
	if (image->elf.len < size + 1 + sizeof(copy_mark))
		return image->build_id;
	const uint8_t *mark = image->elf.bytes + image->elf.len - sizeof(copy_mark);
	return memcmp(mark, copy_mark, sizeof(copy_mark)) == 0
		       ? tw_build_id_from(mark - 1 - size, mark[-1])
		       : image->build_id;
}

static void find_debug_file(struct tw_image *image, void *data)
{
	if (elf_kind(image->elf.handle) != ELF_K_ELF || tw_elf_has_dwarf(&image->elf))
		return;
	struct hunt hunt = { .id = original_id(image) };
	// The kept copy may have been stripped, or made by perf, while the original has it all.
	if (!hunt_by_link(&hunt, image) && hunt.id.len && !hunt_by_id(&hunt, image->search))
		consider(&hunt, image->name);
	struct tw_elf *found = &hunt.best.elf;
	if (found->handle && found->len == image->elf.len && !tw_elf_has_dwarf(found))
		close_debug_file(&hunt.best); // the image itself
	*(struct debug_file *)data = hunt.best;
}

static const struct tw_part_reader reader = { TW_PART_DEBUG_FILE, sizeof(struct debug_file),
					      find_debug_file, close_debug_file };

const struct tw_elf *tw_debug_file(struct tw_image *image)
{
	const struct debug_file *file = tw_image_part(image, &reader);
	return file && file->elf.handle ? &file->elf : NULL;
}

const char *tw_image_debug_path(struct tw_image *image)
{
	const struct debug_file *file = tw_image_part(image, &reader);
	return file ? file->path : NULL;
}

char *tw_debug_file_open_shared(const struct tw_image *image, const char *from, const char *link,
				struct tw_build_id id, struct tw_elf *out)
{
	struct hunt hunt = { .id = id, .shared = true };
	tw_cleanup(tw_free) char *real = from ? realpath(from, NULL) : NULL;
	if (!consider(&hunt, link) && !(real && hunt_beside(&hunt, real, link)) &&
	    !hunt_beside(&hunt, image->name, link))
		hunt_by_id(&hunt, image->search);
	*out = hunt.best.elf;
	return hunt.best.path;
}

void tw_debug_file_advise(struct tw_image *image, const char *format, ...)
{
	bool is_ours = image->regions.len && image->regions.items[0].kind == TW_SYMBOL_STUB;
	if (is_ours || atomic_flag_test_and_set(&image->noted))
		return;
	char what[PATH_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	bool packaged = strncmp(image->name, "/usr/", 5) == 0 ||
			strncmp(image->name, "/lib", 4) == 0 ||
			strncmp(image->name, "/bin/", 5) == 0;
	tw_note(tw_image_notes(image), "%s %s: %s, or name its debug file with --images",
		image->name, what,
		packaged ? "install its -dbgsym, -dbg or -debuginfo package"
			 : "build it with -g (Rust: debug = true) and do not strip it");
}
