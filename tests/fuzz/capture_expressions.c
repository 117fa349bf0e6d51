/* capture_expressions.c: the input is what someone typed after --capture. It is looked up in each
 * function of the program that $TICKWISE_FUZZ_REQUESTS names. */
#include "base/cleanup.h"
#include "image/dwarf/value_path.h"
#include "image/image.h"
#include "tests/fuzz/harness.h"

static struct tw_image *program(void)
{
	static struct tw_image *image;
	struct tw_error err;
	const char *path = getenv("TICKWISE_FUZZ_REQUESTS");
	tw_fuzz_require(image || (path && tw_image_open(path, path, NULL, &image, &err)));
	return image;
}

static void check_path(const struct tw_value_path *path)
{
	tw_fuzz_require(path->base < TW_CALL_REGISTERS && path->loads <= TW_MAX_LOADS);
	tw_fuzz_require(path->format == TW_VALUE_STRING ||
			(path->bits && path->bits <= 64 && path->shift < 64));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	tw_cleanup(tw_free) char *text = strndup(len ? (const char *)data : "", len);
	tw_fuzz_require(text);
	struct tw_error err = { 0 };
	if (!tw_value_check_syntax(text, &err)) {
		tw_fuzz_require(err.code == TW_USAGE && *err.cause && *err.remedy);
		return 0;
	}
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(program(), &count);
	for (uint32_t i = 0; i < count; i++) {
		struct tw_value_path path;
		if (tw_image_value_path(program(), symbols[i].address, text, &path, &err))
			check_path(&path);
		else
			tw_fuzz_require(*err.cause);
	}
	return 0;
}
