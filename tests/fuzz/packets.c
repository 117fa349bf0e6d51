/* packets.c: the input is PT packets, after four bytes that say how they were recorded. */
#include "tests/fuzz/harness.h"

enum { STEP = 1, RING = 2, LOSS = 4, NO_CLOCK = 8, NO_RATIOS = 16, KERNEL = 32, NO_CYC = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct tw_cursor in = tw_cursor_over(data, len);
	uint8_t kind = tw_cursor_le(&in, 1), model = tw_cursor_le(&in, 1);
	uint8_t mtc_period = tw_cursor_le(&in, 1) % 16, pick = tw_cursor_le(&in, 1);
	bool timed = !(kind & STEP), ratios = timed && !(kind & NO_RATIOS);
	struct tw_setup setup = {
		.source = timed ? TW_SOURCE_PT : TW_SOURCE_STEP,
		.conv = tw_time_conv_for_hz(kind & NO_CLOCK ? 0
					    : timed         ? 3000000000
							    : 1000000000),
		.pt = { .family = 6,
			.model = model,
			.tsc = true,
			.mtc = timed,
			.cyc = timed && !(kind & NO_CYC),
			.kernel = kind & KERNEL,
			.mtc_period = mtc_period,
			.nonturbo_ratio = 30 * ratios,
			.tsc_ratio_n = 250 * ratios,
			.tsc_ratio_d = 2 * ratios },
		.buffer_bytes = kind & RING ? 4096 : 0,
	};
	struct tw_writer *writer = tw_fuzz_begin(&setup);
	size_t all = tw_cursor_left(&in), first = all * 2 / 3;
	const uint8_t *trace = tw_cursor_take(&in, all);
	struct tw_error err;
	// In two parts: snapshots of a ring that overlap, or pieces of a stream.
	tw_fuzz_require(tw_writer_trace(writer, tw_fuzz_thread, 1, trace, first, false, &err));
	if (kind & RING)
		tw_fuzz_end_snapshot(writer, 0);
	size_t second = kind & RING ? first / 2 : first;
	tw_fuzz_require(!all || tw_writer_trace(writer, tw_fuzz_thread, 1, trace + second,
						all - second, kind & LOSS, &err));
	tw_fuzz_end_snapshot(writer, 0);
	tw_fuzz_read_written(writer, pick);
	return 0;
}
