/* probe_events.c: the input is a byte that picks the command, then the probes' blobs. Each has a
 * byte for its kind (0 ends a snapshot), a byte for its thread and two for its length. */
#include "base/vec.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct tw_cursor in = tw_cursor_over(data, len);
	uint8_t pick = tw_cursor_le(&in, 1);
	struct tw_setup setup = {
		.source = TW_SOURCE_PROBE,
		.conv = tw_time_conv_for_hz(3000000000),
		.trigger = "round_of",
	};
	struct tw_writer *writer = tw_fuzz_begin(&setup);
	while (tw_cursor_left(&in) >= 4) {
		uint8_t kind = tw_cursor_le(&in, 1) % 4, thread = tw_cursor_le(&in, 1) % 4;
		size_t size = tw_cursor_le(&in, 2);
		size = TW_MIN(size, tw_cursor_left(&in));
		struct tw_stamp stamp = tw_fuzz_thread;
		stamp.tid = thread ? stamp.tid + thread - 1 : 0;
		if (kind)
			tw_writer_blob(writer, stamp, kind, tw_cursor_take(&in, size), size);
		else
			tw_fuzz_end_snapshot(writer, 0);
	}
	tw_fuzz_read_written(writer, pick);
	return 0;
}
