#include "recording/cache/identity.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/vec.h"
#include "image/elf/build_id.h"

#include <elf.h>
#include <string.h>
#include <zlib.h>

// Recordings store these, so the layout can never change.
struct content_id {
	uint32_t crc, adler;
	uint64_t len;
	char tag[4];
};

static struct tw_build_id make_content_id(uint32_t crc, uint32_t adler, uint64_t len)
{
	struct content_id content = { crc, adler, len, "twis" };
	struct tw_build_id id = { .len = sizeof(id.bytes) };
	memcpy(id.bytes, &content, sizeof(id.bytes));
	return id;
}

struct tw_build_id tw_content_id(const void *bytes, size_t len)
{
	return make_content_id(crc32_z(0, bytes, len), adler32_z(1, bytes, len), len);
}

static struct content_id content_of(struct tw_build_id id)
{
	struct content_id content = { 0 };
	memcpy(&content, id.bytes, sizeof(id.bytes));
	return content;
}

bool tw_is_content_id(struct tw_build_id id)
{
	struct content_id content = content_of(id);
	return tw_build_id_equal(id, make_content_id(content.crc, content.adler, content.len));
}

// Reads the file only if it has the right size.
static bool has_content_id(const char *path, struct tw_build_id id)
{
	tw_cleanup(tw_file_unmap) struct tw_mapped file = { 0 };
	struct tw_error ignored;
	return tw_is_content_id(id) && tw_file_map(path, TW_MAX_IMAGE_BYTES, &file, &ignored) &&
	       file.len == content_of(id).len &&
	       tw_build_id_equal(id, tw_content_id(file.data, file.len));
}

bool tw_is_elf(const uint8_t *bytes, size_t len)
{
	return len >= SELFMAG && !memcmp(bytes, ELFMAG, SELFMAG);
}

bool tw_code_open(const char *name, const char *path, const struct tw_search *search,
		  struct tw_image **out, struct tw_error *err)
{
	tw_cleanup(tw_file_unmap) struct tw_mapped file = { 0 };
	if (!tw_file_map(path, TW_MAX_IMAGE_BYTES, &file, err))
		return false;
	if (!file.len)
		return tw_fail(err, TW_BAD_INPUT, "give the file that holds the code",
			       "%s is empty", path);
	if (tw_is_elf(file.data, file.len))
		return tw_image_open(name, path, search, out, err);
	return tw_image_open_bytes(name, file.data, file.len, out, err);
}

struct tw_image *tw_code_open_checked(const char *name, const char *path, struct tw_build_id id,
				      const struct tw_search *search)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	struct tw_error ignored;
	if (has_content_id(path, id))
		return tw_code_open(name, path, search, &image, &ignored) ? tw_take(image) : NULL;
	bool known = tw_image_open(name, path, search, &image, &ignored) &&
		     tw_build_id_equal(tw_image_build_id(image), id) && tw_image_has_code(image);
	return known ? tw_take(image) : NULL;
}

bool tw_same_code(const struct tw_image *a, const struct tw_image *b)
{
	size_t len, a_count, b_count;
	const uint8_t *a_bytes = tw_image_bytes(a, &len), *b_bytes = tw_image_bytes(b, &len);
	const struct tw_segment *of_a = tw_image_segments(a, &a_count);
	const struct tw_segment *of_b = tw_image_segments(b, &b_count);
	for (size_t i = 0; i < a_count && i < b_count; i++) {
		if (of_a[i].address != of_b[i].address || of_a[i].offset != of_b[i].offset ||
		    of_a[i].size != of_b[i].size)
			return false;
		// Code may share a segment with the ELF header, which stripping changes.
		size_t from = TW_MAX(of_a[i].offset, sizeof(Elf64_Ehdr));
		size_t until = of_a[i].offset + of_a[i].size;
		if (from < until && memcmp(a_bytes + from, b_bytes + from, until - from) != 0)
			return false;
	}
	return a_count == b_count;
}
