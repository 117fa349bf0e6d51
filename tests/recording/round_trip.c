/* round_trip.c: what the writer is given, the reader gives back, however early the file ends. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "recording/reader/recording.h"
#include "recording/writer/writer.h"
#include "tests/support/unit.h"

#include <string.h>

enum { THREADS = 3, SNAPSHOTS = 3, FIRST_TID = 41 };

static char folder[] = P_tmpdir "/tickwise-test-XXXXXX";
static const char path[] = "test.data", old_path[] = "test.data.old";

static const struct tw_setup pt_setup = {
	.source = TW_SOURCE_PT,
	.conv = { 7, 1, 0 },
	.pt = { 6, 85, 4, true, true, true, true, false, 3, 1, 2, 37, 308, 2, false, false },
	.command = "./server --port 1",
	.trigger = "serve",
};

static struct tw_writer *create(const struct tw_setup *setup)
{
	struct tw_writer *writer;
	assert_ok(tw_writer_create(path, setup, NULL, &writer, &err));
	return writer;
}

static struct tw_recording *open_again(void)
{
	struct tw_recording *recording;
	assert_ok(tw_recording_open(path, NULL, &recording, &err));
	return recording;
}

static struct tw_recording *finish(struct tw_writer *writer)
{
	assert_ok(tw_writer_finish(writer, &err));
	tw_writer_destroy(&writer);
	return open_again();
}

static void end_snapshot(struct tw_writer *writer, uint64_t time)
{
	struct tw_snapshot snapshot = { .reason = TW_REASON_INTERVAL, .time = time };
	assert_ok(tw_writer_end_snapshot(writer, &snapshot, &err));
}

TEST(metadata_comes_back)
{
	struct tw_writer *writer = create(&pt_setup);
	const struct tw_snapshot snapshot = {
		TW_REASON_SLOW, 40, 41, 500, 9400, 0x401000, 77, .args = { 5, 6 }, .has_args = true
	};
	tw_writer_clock(writer, 100, 8100);
	tw_writer_comm(writer, (struct tw_stamp){ 40, 41, 0 }, "worker", false);
	tw_writer_switch(writer, (struct tw_stamp){ 40, 41, 200 }, true, true);
	tw_writer_hold(writer, &(struct tw_hold){ 41, 500, 600 });
	tw_writer_hold(writer, &(struct tw_hold){ 41, 300, 400 });
	tw_writer_untraced(writer, (struct tw_stamp){ 40, 42, 150 }, TW_CAUSE_DESCRIPTORS);
	assert_ok(tw_writer_end_snapshot(writer, &snapshot, &err));
	tw_writer_clock(writer, 900, 9800);
	tw_cleanup(tw_recording_close) struct tw_recording *recording = finish(writer);

	const struct tw_pt_setup *pt = &recording->setup.pt;
	assert_memory_equal(pt, &pt_setup.pt, offsetof(struct tw_pt_setup, nonturbo_ratio));
	assert_true(pt->nonturbo_ratio == 37 && pt->tsc_ratio_n == 308 && pt->tsc_ratio_d == 2);
	assert_int_equal(tw_perf_time(&recording->setup.conv, 10), 17);
	assert_string_equal(recording->setup.command, pt_setup.command);
	assert_string_equal(recording->setup.trigger, pt_setup.trigger);
	assert_true(recording->format_version == 1 && !recording->cut_off);
	assert_true(recording->began == 100 && recording->ended == 900);
	const struct tw_snapshot *read = &recording->snapshots.items[0];
	assert_true(read->reason == TW_REASON_SLOW && read->pid == 40 && read->tid == 41);
	assert_memory_equal(&read->time, &snapshot.time, 6 * sizeof(uint64_t));
	assert_true(read->has_args);
	const struct tw_thread *thread = tw_recording_thread(recording, 41);
	assert_string_equal(thread->name, "worker");
	assert_true(thread->pid == 40 && !thread->untraced && thread->switches.items[0].preempted);
	assert_true(thread->holds.items[0].end == 400 && thread->holds.items[1].start == 500);
	assert_true(tw_recording_thread(recording, 42)->untraced);
	assert_true(recording->omissions.len == 1);
	assert_string_equal(
		tw_show_omission(recording->omissions.items).text,
		"1 thread was not traced, as tickwise ran out of file descriptors (ulimit -Hn)");
	assert_null(tw_recording_thread(recording, 43));
	// The wall clock was set forward by 900 before the snapshot.
	assert_int_equal(tw_recording_wall_ns(recording, 50), 8050);
	assert_int_equal(tw_recording_wall_ns(recording, 499), 8499);
	assert_int_equal(tw_recording_wall_ns(recording, 510), 9410);
}

TEST(blobs_of_any_size_come_back)
{
	static uint8_t bytes[3 * TW_BLOB_IN_PLACE];
	const size_t lens[] = { 0, 1, TW_BLOB_IN_PLACE, TW_BLOB_IN_PLACE + 1, sizeof(bytes) };
	uint64_t seed = 1;
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = tw_test_random(&seed);
	struct tw_writer *writer = create(&(struct tw_setup){ .source = TW_SOURCE_PROBE });
	for (size_t i = 0; i < TW_COUNT(lens); i++) {
		tw_writer_blob(writer, (struct tw_stamp){ 4, 5, 6 }, TW_BLOB_PROBE_EVENTS, bytes,
			       lens[i]);
		end_snapshot(writer, 7);
	}
	tw_cleanup(tw_recording_close) struct tw_recording *recording = finish(writer);
	size_t file_len = recording->file.len;
	uintptr_t file = (uintptr_t)recording->file.data;
	assert_int_equal(recording->blobs.len, TW_COUNT(lens));
	for (size_t i = 0; i < TW_COUNT(lens); i++) {
		const struct tw_blob *blob = &recording->blobs.items[i];
		assert_true(blob->snapshot == i && blob->tid == 5 && blob->len == lens[i]);
		assert_memory_equal(blob->data, bytes, lens[i]);
		assert_int_equal((uintptr_t)blob->data - file < file_len,
				 lens[i] <= TW_BLOB_IN_PLACE);
	}
}

// Each thread's bytes in each snapshot, as letters, with a '|' where some were lost.
struct run {
	struct tw_buffer traces[SNAPSHOTS][THREADS];
	uint64_t size_after[SNAPSHOTS];
};

static void run_free(struct run *run)
{
	for (size_t i = 0; i < SNAPSHOTS * THREADS; i++)
		tw_buffer_free(&run->traces[i / THREADS][i % THREADS]);
}

static struct tw_writer *write_run(uint64_t seed, struct run *run)
{
	struct tw_setup setup = pt_setup;
	setup.buffer_bytes = seed % 2 * 4096;
	struct tw_writer *writer;
	assert_ok(tw_writer_create_atomic(path, &setup, NULL, &writer, &err));
	for (size_t snapshot = 0; snapshot < SNAPSHOTS; snapshot++) {
		for (size_t turn = 0; turn < 8; turn++) {
			size_t thread = tw_test_random(&seed) % THREADS;
			size_t len = 1 + tw_test_random(&seed) % 20;
			bool lost = tw_test_random(&seed) % 5 == 0;
			char bytes[21] = "|";
			for (size_t i = 1; i <= len; i++)
				bytes[i] = 'a' + tw_test_random(&seed) % 26;
			tw_buffer_add(&run->traces[snapshot][thread], bytes + !lost, len + lost);
			struct tw_stamp stamp = { 40, FIRST_TID + thread, 1 };
			assert_ok(tw_writer_trace(writer, stamp, 1, bytes + 1, len, lost, &err));
		}
		end_snapshot(writer, snapshot + 1);
		run->size_after[snapshot] = tw_writer_size(writer);
	}
	return writer;
}

// Snapshots before `whole` are complete. Any after them holds a start of what was written.
static void check_run(const struct tw_recording *recording, const struct run *run, size_t whole)
{
	size_t missing = 0;
	for (size_t i = 0; i < whole * THREADS; i++)
		missing += run->traces[i / THREADS][i % THREADS].len;
	tw_vec_each(stream, &recording->streams) {
		tw_cleanup(tw_buffer_free) struct tw_buffer read = { 0 };
		tw_vec_each(piece, &stream->pieces) {
			tw_buffer_add(&read, "|", piece->lost_before);
			tw_buffer_add(&read, piece->data, piece->len);
		}
		const struct tw_buffer *written =
			&run->traces[stream->snapshot][stream->tid - FIRST_TID];
		assert_in_range(read.len, 1, written->len);
		assert_memory_equal(read.data, written->data, read.len);
		assert_int_equal(tw_recording_thread(recording, stream->tid)->pid, 40);
		missing -= stream->snapshot < whole ? read.len : 0;
	}
	assert_int_equal(missing, 0);
	assert_in_range(recording->snapshots.len, whole, whole + 1);
}

TEST(interleaved_trace_comes_back)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		tw_cleanup(run_free) struct run run = { 0 };
		tw_cleanup(tw_recording_close) struct tw_recording *recording =
			finish(write_run(seed, &run));
		check_run(recording, &run, SNAPSHOTS);
	}
}

TEST(a_file_cut_at_any_byte_keeps_its_ended_snapshots)
{
	tw_cleanup(run_free) struct run run = { 0 };
	struct tw_recording *recording = finish(write_run(2, &run));
	size_t len = recording->file.len;
	tw_recording_close(&recording);
	for (size_t whole = SNAPSHOTS; len--;) {
		assert_int_equal(truncate(path, len), 0);
		whole -= whole && len < run.size_after[whole - 1];
		struct tw_error err;
		if (tw_recording_open(path, NULL, &recording, &err)) {
			assert_true(recording->cut_off);
			check_run(recording, &run, whole);
		} else {
			assert_int_equal(whole, 0);
			assert_int_equal(err.code, len < 8 ? TW_BAD_INPUT : TW_TRUNCATED);
		}
		tw_recording_close(&recording);
	}
}

TEST(a_live_file_is_readable_and_an_unfinished_atomic_one_is_absent)
{
	struct tw_writer *writer = create(&pt_setup);
	end_snapshot(writer, 5);
	tw_writer_destroy(&writer);
	assert_ok(tw_writer_create_atomic(path, &pt_setup, NULL, &writer, &err));
	tw_writer_destroy(&writer);
	tw_cleanup(tw_recording_close) struct tw_recording *recording = open_again();
	assert_true(recording->cut_off && recording->snapshots.len == 1);
}

TEST(a_rate_converts_to_within_a_part_in_a_hundred_million)
{
	const uint64_t rates[] = { 1000000, 24000000, 1000000000, 3696000000, 6000000000 };
	for (size_t i = 0; i < TW_COUNT(rates); i++) {
		struct tw_time_conv conv = tw_time_conv_for_hz(rates[i]);
		assert_in_range(tw_perf_time(&conv, rates[i]), 1000000000 - 10, 1000000000 + 10);
	}
	assert_int_equal(tw_time_conv_for_hz(0).mult, 0);
}

int main(void)
{
	if (!mkdtemp(folder) || chdir(folder))
		return 1;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(metadata_comes_back),
		cmocka_unit_test(blobs_of_any_size_come_back),
		cmocka_unit_test(interleaved_trace_comes_back),
		cmocka_unit_test(a_file_cut_at_any_byte_keeps_its_ended_snapshots),
		cmocka_unit_test(a_live_file_is_readable_and_an_unfinished_atomic_one_is_absent),
		cmocka_unit_test(a_rate_converts_to_within_a_part_in_a_hundred_million),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	unlink(path);
	unlink(old_path);
	rmdir(folder);
	return failed;
}
