/* jit_logs.c: the input is a byte that picks the format, one that picks a command, and then a
 * jitdump file, a perf map, or the records of a blob. They describe the code under a fixed trace.
 */
#include "recording/format/jit_logs.h"
#include "base/cleanup.h"
#include "base/vec.h"
#include "tests/fuzz/harness.h"

enum { JITDUMP, PERF_MAP, BLOB, FORMATS };
enum { MAX_MAP_BYTES = 256 };

// A PSB, then returns to 0x900000, 0x900010 and 0x900000 again, at the times 100 and 200.
static const uint8_t trace[] =
	"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x19\x64\0\0\0\0\0\0\x02\x23"
	"\x99\x01\x71\0\0\x90\0\0\0\x2d\x10\0\x06\x01\x19\xc8\0\0\0\0\0\0\x31\0\0\x2d\x10\0\x01";

// Parses the file as it grows by `step` bytes at a time.
static void parse(unsigned format, const uint8_t *file, size_t len, size_t step,
		  struct tw_buffer *out)
{
	static const uint8_t memory[MAX_MAP_BYTES] = { 0xc3 };
	tw_cleanup(tw_buffer_free) struct tw_buffer name = { 0 };
	struct tw_jitdump dump = { 0 };
	struct tw_code_record record;
	for (struct tw_cursor in = tw_cursor_over(file, 0); in.len < len;) {
		in.len += TW_MIN(step, len - in.len);
		while (format == JITDUMP ? tw_jitdump_next(&dump, &in, &record)
					 : tw_perf_map_next(&in, &name, &record)) {
			tw_fuzz_require(tw_code_record_is_valid(&record));
			if (format == PERF_MAP) {
				record.bytes = memory;
				record.size = TW_MIN(record.size, sizeof(memory));
			}
			tw_code_record_encode(out, &record);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct tw_cursor in = tw_cursor_over(data, len);
	uint8_t format = tw_cursor_le(&in, 1) % FORMATS, pick = tw_cursor_le(&in, 1);
	len = tw_cursor_left(&in);
	data = tw_cursor_take(&in, len);
	tw_cleanup(tw_buffer_free) struct tw_buffer whole = { 0 }, grown = { 0 };
	tw_buffer_add(&whole, TW_JIT_IMAGE, sizeof(TW_JIT_IMAGE));
	tw_buffer_add(&grown, TW_JIT_IMAGE, sizeof(TW_JIT_IMAGE));
	if (format == BLOB) {
		tw_buffer_add(&whole, data, len);
	} else {
		parse(format, data, len, len, &whole);
		parse(format, data, len, 1 + pick, &grown);
		tw_fuzz_require(whole.len == grown.len &&
				!memcmp(whole.data, grown.data, whole.len));
	}
	struct tw_setup setup = { .source = TW_SOURCE_STEP,
				  .conv = { .mult = 1 },
				  .pt = { .tsc = true, .noretcomp = true } };
	struct tw_writer *writer = tw_fuzz_begin(&setup);
	struct tw_error err;
	tw_writer_blob(writer, (struct tw_stamp){ .pid = tw_fuzz_thread.pid }, TW_BLOB_CODE,
		       whole.data, whole.len);
	tw_fuzz_require(
		tw_writer_trace(writer, tw_fuzz_thread, 1, trace, sizeof(trace) - 1, false, &err));
	tw_fuzz_end_snapshot(writer, 0);
	tw_fuzz_read_written(writer, pick);
	return 0;
}
