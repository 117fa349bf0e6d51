#include "recording/reader/records.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/limits.h"
#include "base/units.h"
#include "base/vec.h"
#include "base/wording.h"
#include "recording/format/perf.h"

#include <zstd.h>

#define OUTPUT_STEP (256 << 10)
#define RECOPY "copy the file again, or record again"

// perf's compressed records are pieces of one stream, and the records inside may straddle them.
struct decompressor {
	ZSTD_DCtx *stream;
	struct tw_buffer pending;
	uint64_t total;
};

static void decompressor_free(struct decompressor *decompressor)
{
	ZSTD_freeDCtx(decompressor->stream);
	tw_buffer_free(&decompressor->pending);
}

static void end_early(struct tw_record_scan *scan, enum tw_ending ending, uint64_t at)
{
	if (scan->ending != TW_ENDING_CLEAN)
		return;
	scan->ending = ending;
	scan->ending_at = at;
}

// As much of the next `len` bytes as there is.
static struct tw_cursor take_up_to(struct tw_cursor *from, uint64_t len)
{
	size_t some = TW_MIN(len, tw_cursor_left(from));
	from->overrun |= some < len;
	return tw_cursor_slice(from, some);
}

// Advances past a record only if all of it is there.
static enum tw_ending take_record(struct tw_cursor *from, struct tw_raw_record *record)
{
	struct tw_cursor rest = *from;
	struct perf_event_header header;
	if (!tw_cursor_read(&rest, &header, sizeof(header)))
		return TW_ENDING_TRUNCATED;
	if (header.size < sizeof(header))
		return TW_ENDING_DAMAGED;
	*record = (struct tw_raw_record){ .type = header.type, .misc = header.misc };
	record->body = take_up_to(&rest, header.size - sizeof(header));
	if (rest.overrun)
		return TW_ENDING_TRUNCATED;
	*from = rest;
	return TW_ENDING_CLEAN;
}

static bool visit(struct tw_record_scan *scan, struct tw_raw_record *record, uint64_t at,
		  struct tw_error *err)
{
	if (!scan->visit(scan->context, record, err))
		return false;
	if (record->body.overrun)
		end_early(scan, TW_ENDING_DAMAGED, at);
	return true;
}

static bool visit_decompressed(struct tw_record_scan *scan, struct tw_buffer *pending, uint64_t at,
			       struct tw_error *err)
{
	struct tw_cursor records = tw_cursor_over(pending->data, pending->len);
	struct tw_raw_record record;
	enum tw_ending ending = TW_ENDING_CLEAN;
	while (!scan->ending && !(ending = take_record(&records, &record))) {
		record.transient = true;
		// perf compresses only what the kernel wrote.
		if (record.type < TW_PERF_ATTR && !visit(scan, &record, at, err))
			return false;
	}
	if (ending == TW_ENDING_DAMAGED)
		end_early(scan, ending, at);
	pending->len = tw_cursor_left(&records);
	memmove(pending->data, pending->data + records.pos, pending->len);
	return true;
}

static bool decompress(struct tw_record_scan *scan, struct decompressor *decompressor,
		       struct tw_cursor bytes, uint64_t at, struct tw_error *err)
{
	if (!decompressor->stream && !(decompressor->stream = ZSTD_createDCtx()))
		return tw_fail_memory(err);
	ZSTD_inBuffer in = { bytes.data, bytes.len, 0 };
	for (bool more = bytes.len; more && !scan->ending;) {
		ZSTD_outBuffer out = { tw_buffer_room(&decompressor->pending, OUTPUT_STEP),
				       OUTPUT_STEP, 0 };
		if (!out.dst)
			return tw_fail_memory(err);
		bool damaged = ZSTD_isError(ZSTD_decompressStream(decompressor->stream, &out, &in));
		decompressor->pending.len += out.pos;
		decompressor->total += out.pos;
		if (decompressor->total > TW_MAX_DECOMPRESSED_BYTES)
			return tw_fail(err, TW_LIMIT,
				       TW_CLI_OR_LIBRARY("record less, or without -z",
							 "record less, or without compression"),
				       "%s expands past the limit of %s", scan->path,
				       tw_show_size(TW_MAX_DECOMPRESSED_BYTES).text);
		if (!visit_decompressed(scan, &decompressor->pending, at, err))
			return false;
		if (damaged)
			end_early(scan, TW_ENDING_DAMAGED, at);
		more = in.pos < in.size || out.pos == out.size;
	}
	return true;
}

// Converts pipe-mode records to their file-mode form, and attaches any payload that follows a
// record without being counted in its size.
static void normalize(struct tw_raw_record *record, struct tw_cursor *data)
{
	struct tw_cursor body = record->body;
	switch (record->type) {
	case TW_PERF_AUXTRACE:
		record->payload = take_up_to(data, tw_cursor_le(&body, 8));
		break;
	case TW_PERF_TRACING_DATA:
		record->payload = take_up_to(data, tw_cursor_le(&body, 4));
		break;
	case TW_PERF_COMPRESSED:
		record->payload = body;
		break;
	case TW_PERF_COMPRESSED2:
		record->payload = take_up_to(&body, tw_cursor_le(&body, 8));
		break;
	case TW_PERF_ATTR: {
		struct tw_cursor sized = body;
		tw_cursor_take(&sized, offsetof(struct perf_event_attr, size));
		record->body = take_up_to(&body, tw_cursor_le(&sized, 4));
		record->payload = take_up_to(&body, tw_cursor_left(&body));
		break;
	}
	case TW_PERF_FEATURE: {
		uint64_t feature = tw_cursor_le(&body, 8);
		record->misc = TW_MIN(feature, UINT16_MAX);
		record->body = take_up_to(&body, tw_cursor_left(&body));
		break;
	}
	case TW_PERF_BUILD_ID:
		// In file mode, the build-id section is a sequence of these records, with their
		// headers.
		*record = (struct tw_raw_record){
			.type = TW_PERF_FEATURE,
			.misc = TW_FEATURE_BUILD_ID,
			.body = tw_cursor_over(data->data + data->pos - body.len - 8, body.len + 8),
		};
		break;
	default:
		break;
	}
}

// `data` is a cursor over the file, so that its position is an offset.
static bool scan_records(struct tw_record_scan *scan, struct tw_cursor data, struct tw_error *err)
{
	tw_cleanup(decompressor_free) struct decompressor decompressor = { 0 };
	while (tw_cursor_left(&data) && !scan->ending) {
		uint64_t at = data.pos;
		struct tw_raw_record record;
		enum tw_ending ending = take_record(&data, &record);
		if (ending) {
			end_early(scan, ending, at);
			break;
		}
		normalize(&record, &data);
		if (record.type == TW_PERF_COMPRESSED || record.type == TW_PERF_COMPRESSED2
			    ? !decompress(scan, &decompressor, record.payload, at, err)
			    : !visit(scan, &record, at, err))
			return false;
		if (data.overrun)
			end_early(scan, TW_ENDING_TRUNCATED, at);
	}
	if (decompressor.pending.len)
		end_early(scan, TW_ENDING_TRUNCATED, data.pos);
	return true;
}

// Has `overrun` set unless all of the section is in the file.
static struct tw_cursor section_of(const struct tw_record_scan *scan,
				   struct tw_perf_section section)
{
	struct tw_cursor file = scan->file;
	tw_cursor_take(&file, section.offset);
	const uint8_t *bytes = tw_cursor_take(&file, section.size);
	return file.overrun ? (struct tw_cursor){ .overrun = true }
			    : tw_cursor_over(bytes, section.size);
}

static struct tw_cursor take_section(const struct tw_record_scan *scan, struct tw_cursor *from)
{
	struct tw_perf_section section;
	return tw_cursor_read(from, &section, sizeof(section))
		       ? section_of(scan, section)
		       : (struct tw_cursor){ .overrun = true };
}

static bool fail_truncated_header(const struct tw_record_scan *scan, struct tw_error *err)
{
	return tw_fail(err, TW_TRUNCATED, RECOPY, "%s ends before its first record, after %s",
		       scan->path, tw_show_size(scan->file.len).text);
}

static bool scan_attrs(struct tw_record_scan *scan, const struct tw_perf_header *header,
		       struct tw_error *err)
{
	struct tw_cursor attrs = section_of(scan, header->attrs);
	if (attrs.overrun || header->data.offset > scan->file.len)
		return fail_truncated_header(scan, err);
	uint64_t id_bytes = 0;
	while (tw_cursor_left(&attrs)) {
		struct tw_raw_record record = { .type = TW_PERF_ATTR };
		record.body =
			take_up_to(&attrs, header->attr_size - sizeof(struct tw_perf_section));
		record.payload = take_section(scan, &attrs);
		id_bytes += record.payload.len;
		if (record.payload.overrun || id_bytes > scan->file.len)
			return tw_fail(err, TW_BAD_INPUT, RECOPY, "%s has a damaged list of events",
				       scan->path);
		if (!scan->visit(scan->context, &record, err))
			return false;
	}
	return true;
}

static bool scan_features(struct tw_record_scan *scan, const struct tw_perf_header *header,
			  struct tw_cursor entries, struct tw_error *err)
{
	for (size_t bit = 0; bit < 8 * sizeof(header->features); bit++) {
		if (!(header->features[bit / 64] >> bit % 64 & 1))
			continue;
		struct tw_raw_record record = { .type = TW_PERF_FEATURE, .misc = bit };
		record.body = take_section(scan, &entries);
		if (record.body.overrun)
			end_early(scan, TW_ENDING_TRUNCATED, scan->file.len);
		else if (!scan->visit(scan->context, &record, err))
			return false;
	}
	return true;
}

static bool scan_file(struct tw_record_scan *scan, const struct tw_perf_header *header,
		      struct tw_error *err)
{
	if (!scan_attrs(scan, header, err))
		return false;
	struct tw_cursor data = scan->file;
	data.pos = header->data.offset;
	struct tw_cursor tables = data;
	bool finished = header->data.size && tw_cursor_take(&tables, header->data.size);
	if (finished)
		data.len = tables.pos;
	if (!scan_records(scan, data, err))
		return false;
	if (finished) {
		// All of the data is there, so a record that runs past its end is wrong.
		if (scan->ending == TW_ENDING_TRUNCATED)
			scan->ending = TW_ENDING_DAMAGED;
		return scan_features(scan, header, tables, err);
	}
	end_early(scan, TW_ENDING_TRUNCATED, scan->file.len);
	if (!header->data.size && scan->ending == TW_ENDING_TRUNCATED)
		scan->ending = TW_ENDING_UNFINISHED;
	return true;
}

bool tw_scan_records(struct tw_record_scan *scan, struct tw_error *err)
{
	struct tw_perf_header header = { 0 };
	memcpy(&header, scan->file.data, TW_MIN(scan->file.len, sizeof(header)));
	if (header.size == TW_PERF_PIPE_HEADER_SIZE && scan->file.len >= header.size) {
		struct tw_cursor data = scan->file;
		data.pos = header.size;
		return scan_records(scan, data, err);
	}
	if (scan->file.len < sizeof(header))
		return fail_truncated_header(scan, err);
	if (header.size < sizeof(header) ||
	    header.attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct tw_perf_section))
		return tw_fail(err, TW_BAD_INPUT, RECOPY, "%s has a damaged header", scan->path);
	return scan_file(scan, &header, err);
}
