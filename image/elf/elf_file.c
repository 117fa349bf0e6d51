/* elf_file.c: the few things that every reader of an ELF file needs from libelf. */
#include "image/elf/elf_file.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/units.h"
#include "base/vec.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static void set_version(void)
{
	elf_version(EV_CURRENT);
}

static void start_libelf(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, set_version);
}

static bool open_fd(int fd, const char *path, struct tw_elf *out, struct tw_error *err)
{
	start_libelf();
	*out = (struct tw_elf){ .handle = elf_begin(fd, ELF_C_READ_MMAP, NULL) };
	if (out->handle)
		out->bytes = (const uint8_t *)elf_rawfile(out->handle, &out->len);
	if (!out->bytes) {
		const char *why = elf_errmsg(-1);
		tw_elf_close(out);
		return tw_fail(err, TW_BAD_INPUT, "use an intact copy of the file",
			       "%s cannot be read as ELF: %s", path, why);
	}
	elf_cntl(out->handle, ELF_C_FDDONE);
	return true;
}

bool tw_elf_open(const char *path, struct tw_elf *out, struct tw_error *err)
{
	tw_cleanup(tw_close_fd) int fd = -1;
	uint64_t size;
	if (!tw_file_open(path, &fd, &size, err))
		return false;
	if (size == 0)
		return tw_fail(err, TW_BAD_INPUT, "name a program or a shared library",
			       "%s is empty", path);
	if (size > TW_MAX_IMAGE_BYTES)
		return tw_fail(err, TW_LIMIT, "move its debug info to a separate file",
			       "%s is larger than %s", path, tw_show_size(TW_MAX_IMAGE_BYTES).text);
	return open_fd(fd, path, out, err);
}

// elf_memory would not do: it writes into the bytes when a section is decompressed.
bool tw_elf_open_bytes(const void *bytes, size_t len, struct tw_elf *out, struct tw_error *err)
{
	tw_cleanup(tw_close_fd) int fd = memfd_create("tickwise-image", MFD_CLOEXEC);
	if (fd < 0 || !tw_write_all(fd, bytes, len))
		return tw_fail_errno(err, "cannot hold an image of %zu bytes in memory", len);
	return open_fd(fd, "an image", out, err);
}

struct tw_elf tw_elf_borrow(const uint8_t *bytes, size_t len)
{
	start_libelf();
	return (struct tw_elf){ elf_memory((char *)bytes, len), bytes, len };
}

void tw_elf_close(struct tw_elf *elf)
{
	elf_end(elf->handle);
	*elf = (struct tw_elf){ 0 };
}

bool tw_elf_next_section(const struct tw_elf *elf, struct tw_section *section)
{
	size_t names;
	if (elf_getshdrstrndx(elf->handle, &names) != 0)
		return false;
	section->handle = elf_nextscn(elf->handle, section->handle);
	if (!section->handle || !gelf_getshdr(section->handle, &section->header))
		return false;
	const char *name = elf_strptr(elf->handle, names, section->header.sh_name);
	section->name = name ? name : "";
	return true;
}

bool tw_elf_section_named(const struct tw_elf *elf, const char *name, struct tw_section *out)
{
	for (*out = (struct tw_section){ 0 }; tw_elf_next_section(elf, out);)
		if (out->header.sh_type != SHT_NOBITS && strcmp(out->name, name) == 0)
			return true;
	return false;
}

bool tw_elf_section_of_type(const struct tw_elf *elf, uint32_t type, struct tw_section *out)
{
	for (*out = (struct tw_section){ 0 }; tw_elf_next_section(elf, out);)
		if (out->header.sh_type == type)
			return true;
	return false;
}

// Truncates an id to 20 bytes, as perf does.
struct tw_build_id tw_build_id_from(const void *bytes, size_t len)
{
	struct tw_build_id id = { .len = (uint8_t)TW_MIN(len, sizeof(id.bytes)) };
	memcpy(id.bytes, bytes, id.len);
	return id;
}

struct tw_build_id tw_elf_build_id(const struct tw_elf *elf)
{
	const void *bytes;
	ssize_t len = elf_kind(elf->handle) == ELF_K_ELF
			      ? dwelf_elf_gnu_build_id(elf->handle, &bytes)
			      : 0;
	return len > 0 ? tw_build_id_from(bytes, (size_t)len) : (struct tw_build_id){ 0 };
}

bool tw_elf_has_dwarf(const struct tw_elf *elf)
{
	struct tw_section section;
	return tw_elf_section_named(elf, ".debug_info", &section) ||
	       tw_elf_section_named(elf, ".zdebug_info", &section);
}

struct tw_elf_symbols tw_elf_symbols(const struct tw_elf *elf, Elf_Scn *section)
{
	GElf_Shdr header;
	if (!gelf_getshdr(section, &header))
		return (struct tw_elf_symbols){ 0 };
	Elf_Data *entries = elf_getdata(section, NULL);
	Elf_Data *strings = elf_getdata(elf_getscn(elf->handle, header.sh_link), NULL);
	if (!entries || !entries->d_buf || entries->d_type != ELF_T_SYM || !strings ||
	    !strings->d_buf || strings->d_type != ELF_T_BYTE)
		return (struct tw_elf_symbols){ 0 };
	const char *text = strings->d_buf;
	const char *last = memrchr(text, 0, strings->d_size);
	size_t count = entries->d_size / gelf_fsize(elf->handle, ELF_T_SYM, 1, EV_CURRENT);
	return (struct tw_elf_symbols){ entries, TW_MIN(count, (size_t)INT_MAX), text,
					last ? (size_t)(last - text) + 1 : 0 };
}

const char *tw_elf_symbol(const struct tw_elf_symbols *table, size_t index, GElf_Sym *out)
{
	if (index >= table->count || !gelf_getsym(table->entries, (int)index, out) ||
	    out->st_name == 0 || out->st_name >= table->strings_len)
		return NULL;
	return table->strings + out->st_name;
}
