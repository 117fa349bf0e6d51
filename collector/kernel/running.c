#include "collector/kernel/running.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/sort.h"
#include "base/units.h"

#include <elf.h>
#include <errno.h>

// Files in /proc have no size, and cannot be mapped.
static bool read_up_to(FILE *file, size_t limit, struct tw_buffer *out)
{
	enum { STEP = 1 << 16 };
	for (size_t got = STEP; got == STEP && out->len < limit; out->len += got) {
		uint8_t *room = tw_buffer_room(out, STEP);
		got = room ? fread(room, 1, STEP, file) : 0;
	}
	return !out->failed && !ferror(file);
}

bool tw_running_kernel_open(const char *folder, struct tw_running_kernel *out, struct tw_error *err)
{
	enum { HEADER_BYTES = 1 << 16 };
	tw_cleanup(tw_free) char *path =
		tw_asprintf("%s/%s", folder, tw_kcore_file_name(TW_KCORE_TEXT));
	tw_cleanup(tw_buffer_free) struct tw_buffer headers = { 0 };
	if (!path)
		return tw_fail_memory(err);
	*out = (struct tw_running_kernel){ .kcore = fopen(path, "re") };
	if (!out->kcore || !read_up_to(out->kcore, HEADER_BYTES, &headers))
		return tw_fail_errno(err, "cannot read %s", path);
	return tw_kcore_segments(path, tw_cursor_over(headers.data, headers.len), INT64_MAX,
				 &out->segments, err);
}

void tw_running_kernel_close(struct tw_running_kernel *kernel)
{
	tw_close_file(&kernel->kcore);
	tw_vec_free(&kernel->segments);
}

bool tw_running_kernel_read(const struct tw_running_kernel *kernel, uint64_t address, void *out,
			    size_t len)
{
	const struct tw_segment *segment = tw_vec_at_or_before(&kernel->segments, address);
	uint64_t skipped = segment ? address - segment->address : 0;
	return segment && skipped < segment->size && len <= segment->size - skipped &&
	       pread(fileno(kernel->kcore), out, len, (off_t)(segment->offset + skipped)) ==
		       (ssize_t)len;
}

bool tw_kernel_read_list(const char *folder, enum tw_kcore_file file, struct tw_buffer *out,
			 struct tw_error *err)
{
	tw_cleanup(tw_free) char *path = tw_asprintf("%s/%s", folder, tw_kcore_file_name(file));
	if (!path)
		return tw_fail_memory(err);
	tw_cleanup(tw_close_file) FILE *list = fopen(path, "re");
	if (!list && errno == ENOENT && file == TW_KCORE_MODULES)
		return true;
	if (!list || !read_up_to(list, TW_MAX_KALLSYMS_BYTES, out))
		return tw_fail_errno(err, "cannot read %s", path);
	return feof(list) ||
	       tw_fail(err, TW_LIMIT, "record without --kernel", "%s is larger than %s", path,
		       tw_show_size(TW_MAX_KALLSYMS_BYTES).text);
}

struct tw_build_id tw_running_kernel_build_id(void)
{
	tw_cleanup(tw_close_file) FILE *file = fopen("/sys/kernel/notes", "re");
	uint8_t bytes[4096];
	struct tw_cursor notes =
		tw_cursor_over(bytes, file ? fread(bytes, 1, sizeof(bytes), file) : 0);
	struct tw_build_id id = { 0 };
	for (Elf64_Nhdr note; !id.len && tw_cursor_read(&notes, &note, sizeof(note));) {
		struct tw_cursor owner = tw_cursor_slice(&notes, (note.n_namesz + 3ull) / 4 * 4);
		struct tw_cursor value = tw_cursor_slice(&notes, (note.n_descsz + 3ull) / 4 * 4);
		if (note.n_type == NT_GNU_BUILD_ID && !strcmp(tw_cursor_string(&owner), "GNU") &&
		    note.n_descsz <= sizeof(id.bytes) &&
		    tw_cursor_read(&value, id.bytes, note.n_descsz))
			id.len = note.n_descsz;
	}
	return id;
}
