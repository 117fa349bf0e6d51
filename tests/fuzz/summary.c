/* summary.c: the input is a byte that picks the command, one that picks the source, and then a
 * summary before compression. */
#include "base/cleanup.h"
#include "tests/fuzz/harness.h"

#include <zstd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	if (len < 2)
		return 0;
	struct tw_setup setup = { .source = data[1] % 3, .conv = tw_time_conv_for_hz(3000000000) };
	struct tw_writer *writer = tw_fuzz_begin(&setup);
	tw_cleanup(tw_buffer_free) struct tw_buffer packed = { 0 };
	uint8_t *room = tw_buffer_room(&packed, ZSTD_compressBound(len));
	tw_fuzz_require(room);
	packed.len = ZSTD_compress(room, ZSTD_compressBound(len), data + 2, len - 2, 1);
	struct tw_error err;
	tw_fuzz_require(!ZSTD_isError(packed.len) && tw_writer_summary(writer, 1, &packed, &err));
	tw_fuzz_read_written(writer, data[0]);
	return 0;
}
