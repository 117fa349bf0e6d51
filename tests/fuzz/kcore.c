/* kcore.c: the input is the three files of a copy of the kernel, each after its 16-bit length. */
#include "image/kernel/kcore.h"
#include "base/cleanup.h"
#include "image/image.h"
#include "tests/fuzz/harness.h"

#include <sys/mman.h>

// Gives the bytes of code in the module, all of which must have a symbol.
static uint64_t check_module(const struct tw_kcore *kcore, uint32_t module)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	struct tw_error err;
	tw_fuzz_require(tw_kcore_open_image(kcore, module, &image, &err));
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	uint64_t covered = 0, bytes = 0;
	for (uint32_t i = 0; i < count; i++) {
		size_t len;
		tw_fuzz_require(tw_image_symbol_name(image, i) && symbols[i].owner < count);
		tw_fuzz_require(tw_image_code(image, symbols[i].address, &len) &&
				len >= symbols[i].size);
		tw_image_symbol_matches(image, i, "ext4_*");
		covered += symbols[i].size;
	}
	tw_vec_each(segment, &kcore->text.items[module])
		bytes += segment->size;
	tw_fuzz_require(covered == bytes);
	return bytes;
}

static void check_copy(const char *const paths[TW_KCORE_FILES])
{
	tw_cleanup(tw_kcore_close) struct tw_kcore *kcore = NULL;
	tw_cleanup(tw_vec_free) tw_segments segments = { 0 };
	struct tw_error err;
	if (!tw_kcore_open(paths, &kcore, &err)) {
		tw_fuzz_require(*err.cause && *err.remedy);
		return;
	}
	const struct tw_mapped *text = &kcore->files[TW_KCORE_TEXT];
	tw_fuzz_require(tw_kcore_segments("", tw_cursor_over(text->data, text->len), text->len,
					  &segments, &err));
	uint64_t undivided = 0;
	tw_vec_each(segment, &segments)
		undivided += segment->size;
	for (uint32_t i = 0; i < kcore->text.len; i++)
		undivided -= check_module(kcore, i);
	tw_fuzz_require(undivided == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct tw_cursor in = tw_cursor_over(data, len);
	int fds[TW_KCORE_FILES];
	char texts[TW_KCORE_FILES][32];
	const char *paths[TW_KCORE_FILES];
	for (size_t i = 0; i < TW_KCORE_FILES; i++) {
		size_t size = tw_cursor_le(&in, 2);
		struct tw_cursor file = tw_cursor_slice(&in, TW_MIN(size, tw_cursor_left(&in)));
		fds[i] = memfd_create(tw_kcore_file_name(i), MFD_CLOEXEC);
		tw_fuzz_require(fds[i] >= 0 && tw_write_all(fds[i], file.data, file.len));
		snprintf(texts[i], sizeof(texts[i]), "/proc/self/fd/%d", fds[i]);
		paths[i] = texts[i];
	}
	check_copy(paths);
	for (size_t i = 0; i < TW_KCORE_FILES; i++)
		close(fds[i]);
	return 0;
}
