/* parse_code.c: collects the records of code that no file holds: from tickwise's own blobs, or from
 * the jitdump files that a recording by perf names. */
#include "recording/reader/steps.h"

#include "base/limits.h"
#include "base/wording.h"
#include "recording/format/jit_logs.h"

// Bytes that were seen to run correct a function that is loaded at the same time.
#define AFTER_OTHERS (1ull << 62)

static bool add_record(struct tw_parser *parser, int32_t pid, const char *image,
		       const struct tw_code_record *record, struct tw_error *err)
{
	if (pid == TW_KERNEL_PID)
		return tw_parse_kernel_function(parser, image, record, err);
	struct tw_sideband_event change = {
		.time = record->time,
		.order = parser->changes.len +
			 (record->change == TW_CODE_WRITTEN ? AFTER_OTHERS : 0),
		.type = TW_SIDEBAND_CODE,
		.pid = pid,
		.tid = pid,
		.name = image,
		.offset = parser->code.len,
	};
	return tw_parser_check_limit(parser, parser->code.len, TW_MAX_CODE_RECORDS,
				     "records of JIT code", err) &&
	       ((tw_vec_push(&parser->code, *record) && tw_vec_push(&parser->changes, change)) ||
		tw_fail_memory(err));
}

static bool read_blob(struct tw_parser *parser, const struct tw_blob *blob, struct tw_error *err)
{
	struct tw_cursor in = tw_cursor_over(blob->data, blob->len);
	const char *image = tw_cursor_string(&in);
	for (struct tw_code_record record; tw_code_record_decode(&in, &record);)
		if (tw_code_record_is_valid(&record) &&
		    !add_record(parser, blob->pid, image, &record, err))
			return false;
	return true;
}

// Intel PT rules out `perf record -k mono`, so a time that is not the TSC's cannot be converted.
// The file is mapped just before its first record is written, which gives an estimate.
static bool read_jitdump(struct tw_parser *parser, const struct tw_sideband_event *mapped,
			 const struct tw_mapped *file, FILE *notes, struct tw_error *err)
{
	const struct tw_time_conv *conv = &parser->recording->setup.conv;
	struct tw_cursor in = tw_cursor_over(file->data, file->len);
	struct tw_jitdump dump = { 0 };
	uint64_t first = 0;
	for (struct tw_code_record record; tw_jitdump_next(&dump, &in, &record);) {
		first = first ? first : record.time;
		if (dump.has_tsc && conv->mult)
			record.time = tw_perf_time(conv, record.time);
		else
			record.time = mapped->time ? mapped->time + (record.time - first) : 0;
		record.time = TW_MAX(record.time, mapped->time);
		if (!add_record(parser, mapped->pid, TW_JIT_IMAGE, &record, err))
			return false;
	}
	if (dump.fault)
		tw_note(notes, "%s %s, so %s JIT code is missing", mapped->name, dump.fault,
			first ? "some" : "its");
	if (first && !dump.has_tsc)
		tw_note(notes,
			"the times in %s are not the TSC's, so code that replaced other code may be taken for it; tickwise's own recordings have no such limit",
			mapped->name);
	return true;
}

static bool read_jitdumps(struct tw_parser *parser, FILE *notes, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	for (size_t i = 0, count = parser->changes.len; i < count; i++) {
		struct tw_sideband_event mapped = parser->changes.items[i];
		if (mapped.type != PERF_RECORD_MMAP || !tw_is_jitdump_path(mapped.name))
			continue;
		uint64_t *seen = tw_map_insert(&parser->jitdumps, (uintptr_t)mapped.name);
		if (!seen)
			return tw_fail_memory(err);
		if ((*seen)++)
			continue;
		struct tw_jitdump_file dump = { .name = mapped.name };
		if (!tw_object_table_map_jitdump(recording->object_table, mapped.name, mapped.inode,
						 &dump.file)) {
			tw_note(notes,
				"%s is missing, so its JIT code is a gap; give the file with %s",
				mapped.name, TW_IMAGES_SETTING);
			continue;
		}
		if (!tw_vec_push(&recording->jitdumps, dump)) {
			tw_file_unmap(&dump.file);
			return tw_fail_memory(err);
		}
		if (!read_jitdump(parser, &mapped, &dump.file, notes, err))
			return false;
	}
	return true;
}

bool tw_parse_code(struct tw_parser *parser, FILE *notes, struct tw_error *err)
{
	if (!parser->recording->format_version)
		return read_jitdumps(parser, notes, err);
	struct tw_build_id *copy = &parser->kernel.identity.copy_id;
	tw_vec_each(blob, &parser->recording->blobs) {
		if (blob->kind == TW_BLOB_KCORE_ID && blob->len >= sizeof(copy->bytes))
			memcpy(copy->bytes, blob->data, copy->len = sizeof(copy->bytes));
		if (blob->kind == TW_BLOB_CODE && !read_blob(parser, blob, err))
			return false;
	}
	return true;
}
