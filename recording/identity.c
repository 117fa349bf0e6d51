#include "recording/identity.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/limits.h"
#include "image/search.h"

#include <gelf.h>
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

// Reads the file only if it has the right size.
static bool has_content_id(const char *path, struct tw_build_id id)
{
	struct content_id content = { 0 };
	memcpy(&content, id.bytes, sizeof(id.bytes));
	tw_cleanup(tw_file_unmap) struct tw_mapped file = { 0 };
	struct tw_error ignored;
	return tw_build_id_equal(id, make_content_id(content.crc, content.adler, content.len)) &&
	       tw_file_map(path, TW_MAX_IMAGE_BYTES, &file, &ignored) && file.len == content.len &&
	       tw_build_id_equal(id, tw_content_id(file.data, file.len));
}

bool tw_code_open(const char *name, const char *path, const struct tw_search *search,
		  struct tw_image **out, struct tw_error *err)
{
	tw_cleanup(tw_file_unmap) struct tw_mapped file = { 0 };
	if (!tw_file_map(path, TW_MAX_IMAGE_BYTES, &file, err))
		return false;
	if (!file.len)
		return tw_fail(err, TW_BAD_INPUT, "give the file that holds the code", "%s is empty",
			       path);
	if (file.len >= SELFMAG && !memcmp(file.data, ELFMAG, SELFMAG))
		return tw_image_open(name, path, search, out, err);
	return tw_image_open_bytes(name, file.data, file.len, out, err);
}

struct tw_image *tw_code_open_known(const char *name, const char *path, struct tw_build_id id,
				    const struct tw_search *search)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	tw_cleanup(tw_vec_free) tw_code_segments segments = { 0 };
	struct tw_error ignored;
	if (has_content_id(path, id))
		return tw_code_open(name, path, search, &image, &ignored) ? tw_take(image) : NULL;
	bool known = tw_image_open(name, path, search, &image, &ignored) &&
		     tw_build_id_equal(tw_image_build_id(image), id) && tw_image_has_code(image) &&
		     tw_code_segments_of(image, &segments);
	return known ? tw_take(image) : NULL;
}

static void end_elf(Elf **elf)
{
	elf_end(*elf);
}

bool tw_code_segments_of(const struct tw_image *image, tw_code_segments *out)
{
	size_t len, count;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	elf_version(EV_CURRENT);
	tw_cleanup(end_elf) Elf *elf = elf_memory((char *)bytes, len);
	if (!elf || elf_getphdrnum(elf, &count))
		return false;
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(elf, i, &header))
			return false;
		if (header.p_type != PT_LOAD || !(header.p_flags & PF_X) || !header.p_filesz)
			continue;
		struct tw_code_segment segment = { header.p_vaddr, header.p_offset, header.p_filesz };
		if (segment.offset > len || segment.size > len - segment.offset ||
		    !tw_vec_push(out, segment))
			return false;
	}
	return out->len;
}

bool tw_same_code(const struct tw_image *a, const struct tw_image *b)
{
	tw_cleanup(tw_vec_free) tw_code_segments of_a = { 0 }, of_b = { 0 };
	size_t a_len, b_len;
	const uint8_t *a_bytes = tw_image_bytes(a, &a_len), *b_bytes = tw_image_bytes(b, &b_len);
	if (!tw_code_segments_of(a, &of_a) || !tw_code_segments_of(b, &of_b))
		return a_len == b_len && !memcmp(a_bytes, b_bytes, a_len);
	if (of_a.len != of_b.len ||
	    memcmp(of_a.items, of_b.items, of_a.len * sizeof(*of_a.items)) != 0)
		return false;
	tw_vec_each(segment, &of_a) {
		// Code may share a segment with the ELF header, which does change.
		size_t from = TW_MAX(segment->offset, sizeof(Elf64_Ehdr));
		size_t until = segment->offset + segment->size;
		if (from < until && memcmp(a_bytes + from, b_bytes + from, until - from) != 0)
			return false;
	}
	return true;
}
