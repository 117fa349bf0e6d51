/* go_tables.c: the input is an ELF file, in which Go's tables are read for every purpose. */
#include "base/cleanup.h"
#include "image/dwarf/source.h"
#include "image/image.h"
#include "tests/fuzz/harness.h"

enum { MAX_BYTES_ASKED = 256 };

static void ask_about(struct tw_image *image, uint64_t address)
{
	struct tw_line line;
	uint64_t end;
	if (tw_image_line_at(image, address, &line))
		tw_fuzz_require(line.line && *line.file);
	const struct tw_inlined *copy = tw_image_inlined_at(image, address, &end);
	tw_fuzz_require(end > address);
	for (; copy; copy = copy->parent)
		tw_fuzz_require(*copy->name && copy->declared.file &&
				copy->depth == 1 + (copy->parent ? copy->parent->depth : 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	tw_cleanup(tw_vec_free) tw_addresses found = { 0 };
	struct tw_error err;
	if (!tw_image_open_bytes("go", data, len, &image, &err))
		return 0;
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		tw_image_symbol_matches(image, i, "T.outer");
		for (uint64_t at = 0; at < TW_MIN(symbols[i].size, MAX_BYTES_ASKED); at++)
			ask_about(image, symbols[i].address + at);
	}
	tw_fuzz_require(tw_image_find_inlined(image, "inner", &found, &err) &&
			tw_image_find_line(image, "a.go", 11, &found, &err));
	return 0;
}
