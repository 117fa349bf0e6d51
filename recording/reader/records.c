#include "recording/reader/records.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/limits.h"
#include "base/units.h"
#include "base/vec.h"
#include "recording/format/perf.h"

#include <zstd.h>

#define INFLATE_STEP (256 << 10)
#define RECOPY "copy the file again, or record again"

// perf's compressed records are pieces of one stream, and the records inside may straddle them.
struct inflater {
	ZSTD_DCtx *stream;
	struct tw_buffer pending;
	uint64_t total;
};

static void inflater_free(struct inflater *inflater)
{
	ZSTD_freeDCtx(inflater->stream);
	tw_buffer_free(&inflater->pending);
}

bool tw_is_perf_data(const uint8_t *bytes, size_t len)
{
	return len >= 8 && !memcmp(bytes, TW_PERF_MAGIC, 8);
}

static void end_early(struct tw_scan *scan, enum tw_ending ending, uint64_t at)
{
	if (scan->ending != TW_ENDING_WHOLE)
		return;
	scan->ending = ending;
	scan->ending_at = at;
}

// As much of the next `len` bytes as there is.
static struct tw_cursor take_some(struct tw_cursor *from, uint64_t len)
{
	size_t some = TW_MIN(len, tw_cursor_left(from));
	from->overrun |= some < len;
	return tw_cursor_over(tw_cursor_take(from, some), some);
}

// Moves past a record only if it is whole.
static enum tw_ending take_record(struct tw_cursor *from, struct tw_record *record)
{
	struct tw_cursor rest = *from;
	*record = (struct tw_record){ .type = tw_cursor_le(&rest, 4) };
	record->misc = tw_cursor_le(&rest, 2);
	size_t size = tw_cursor_le(&rest, 2);
	if (rest.overrun)
		return TW_ENDING_CUT;
	if (size < sizeof(struct perf_event_header))
		return TW_ENDING_DAMAGED;
	record->body = take_some(&rest, size - sizeof(struct perf_event_header));
	if (rest.overrun)
		return TW_ENDING_CUT;
	*from = rest;
	return TW_ENDING_WHOLE;
}

static bool visit(struct tw_scan *scan, struct tw_record *record, uint64_t at, struct tw_error *err)
{
	if (!scan->visit(scan->context, record, err))
		return false;
	if (record->body.overrun)
		end_early(scan, TW_ENDING_DAMAGED, at);
	return true;
}

static bool visit_inflated(struct tw_scan *scan, struct tw_buffer *pending, uint64_t at,
			   struct tw_error *err)
{
	struct tw_cursor records = tw_cursor_over(pending->data, pending->len);
	struct tw_record record;
	enum tw_ending ending = TW_ENDING_WHOLE;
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

static bool inflate(struct tw_scan *scan, struct inflater *inflater, struct tw_cursor bytes,
		    uint64_t at, struct tw_error *err)
{
	if (!inflater->stream && !(inflater->stream = ZSTD_createDCtx()))
		return tw_fail_memory(err);
	ZSTD_inBuffer in = { bytes.data, bytes.len, 0 };
	for (bool more = bytes.len; more && !scan->ending;) {
		ZSTD_outBuffer out = { tw_buffer_room(&inflater->pending, INFLATE_STEP),
				       INFLATE_STEP, 0 };
		if (!out.dst)
			return tw_fail_memory(err);
		bool damaged = ZSTD_isError(ZSTD_decompressStream(inflater->stream, &out, &in));
		inflater->pending.len += out.pos;
		inflater->total += out.pos;
		if (inflater->total > TW_MAX_DECOMPRESSED_BYTES)
			return tw_fail(err, TW_LIMIT, "record less, or without -z",
				       "%s expands past the limit of %s", scan->path,
				       tw_show_size(TW_MAX_DECOMPRESSED_BYTES).text);
		if (!visit_inflated(scan, &inflater->pending, at, err))
			return false;
		if (damaged)
			end_early(scan, TW_ENDING_DAMAGED, at);
		more = in.pos < in.size || out.pos == out.size;
	}
	return true;
}

// Gives the records of a pipe, and those with bytes past their own size, their common form.
static void unframe(struct tw_record *record, struct tw_cursor *data)
{
	struct tw_cursor body = record->body;
	switch (record->type) {
	case TW_PERF_AUXTRACE:
		record->payload = take_some(data, tw_cursor_le(&body, 8));
		break;
	case TW_PERF_TRACING_DATA:
		record->payload = take_some(data, tw_cursor_le(&body, 4));
		break;
	case TW_PERF_COMPRESSED:
		record->payload = body;
		break;
	case TW_PERF_COMPRESSED2:
		record->payload = take_some(&body, tw_cursor_le(&body, 8));
		break;
	case TW_PERF_ATTR: {
		struct tw_cursor sized = body;
		tw_cursor_take(&sized, offsetof(struct perf_event_attr, size));
		record->body = take_some(&body, tw_cursor_le(&sized, 4));
		record->payload = take_some(&body, tw_cursor_left(&body));
		break;
	}
	case TW_PERF_FEATURE: {
		uint64_t feature = tw_cursor_le(&body, 8);
		record->misc = TW_MIN(feature, UINT16_MAX);
		record->body = take_some(&body, tw_cursor_left(&body));
		break;
	}
	case TW_PERF_BUILD_ID:
		// The table of a file is a run of these records, headers and all.
		*record = (struct tw_record){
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
static bool scan_records(struct tw_scan *scan, struct tw_cursor data, struct tw_error *err)
{
	tw_cleanup(inflater_free) struct inflater inflater = { 0 };
	while (tw_cursor_left(&data) && !scan->ending) {
		uint64_t at = data.pos;
		struct tw_record record;
		enum tw_ending ending = take_record(&data, &record);
		if (ending) {
			end_early(scan, ending, at);
			break;
		}
		unframe(&record, &data);
		if (record.type == TW_PERF_COMPRESSED || record.type == TW_PERF_COMPRESSED2
			    ? !inflate(scan, &inflater, record.payload, at, err)
			    : !visit(scan, &record, at, err))
			return false;
		if (data.overrun)
			end_early(scan, TW_ENDING_CUT, at);
	}
	if (inflater.pending.len)
		end_early(scan, TW_ENDING_CUT, data.pos);
	return true;
}

// Has `overrun` set unless all of the section is in the file.
static struct tw_cursor section_of(const struct tw_scan *scan, struct tw_perf_section section)
{
	struct tw_cursor file = scan->file;
	tw_cursor_take(&file, section.offset);
	const uint8_t *bytes = tw_cursor_take(&file, section.size);
	return file.overrun ? (struct tw_cursor){ .overrun = true }
			    : tw_cursor_over(bytes, section.size);
}

static struct tw_cursor take_section(const struct tw_scan *scan, struct tw_cursor *from)
{
	struct tw_perf_section section = { .offset = tw_cursor_le(from, 8) };
	section.size = tw_cursor_le(from, 8);
	struct tw_cursor bytes = section_of(scan, section);
	bytes.overrun |= from->overrun;
	return bytes;
}

static bool refuse_cut_head(const struct tw_scan *scan, struct tw_error *err)
{
	return tw_fail(err, TW_TRUNCATED, RECOPY, "%s ends before its first record, after %s",
		       scan->path, tw_show_size(scan->file.len).text);
}

static bool scan_attrs(struct tw_scan *scan, const struct tw_perf_header *header,
		       struct tw_error *err)
{
	struct tw_cursor attrs = section_of(scan, header->attrs);
	if (attrs.overrun || header->data.offset > scan->file.len)
		return refuse_cut_head(scan, err);
	uint64_t id_bytes = 0;
	while (tw_cursor_left(&attrs)) {
		struct tw_record record = { .type = TW_PERF_ATTR };
		record.body = take_some(&attrs, header->attr_size - sizeof(struct tw_perf_section));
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

static bool scan_features(struct tw_scan *scan, const struct tw_perf_header *header,
			  struct tw_cursor entries, struct tw_error *err)
{
	for (size_t bit = 0; bit < 8 * sizeof(header->features); bit++) {
		if (!(header->features[bit / 64] >> bit % 64 & 1))
			continue;
		struct tw_record record = { .type = TW_PERF_FEATURE, .misc = bit };
		record.body = take_section(scan, &entries);
		if (record.body.overrun)
			end_early(scan, TW_ENDING_CUT, scan->file.len);
		else if (!scan->visit(scan->context, &record, err))
			return false;
	}
	return true;
}

static bool scan_file(struct tw_scan *scan, const struct tw_perf_header *header,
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
		if (scan->ending == TW_ENDING_CUT)
			scan->ending = TW_ENDING_DAMAGED;
		return scan_features(scan, header, tables, err);
	}
	end_early(scan, TW_ENDING_CUT, scan->file.len);
	if (!header->data.size && scan->ending == TW_ENDING_CUT)
		scan->ending = TW_ENDING_UNFINISHED;
	return true;
}

bool tw_scan(struct tw_scan *scan, struct tw_error *err)
{
	struct tw_perf_header header = { 0 };
	memcpy(&header, scan->file.data, TW_MIN(scan->file.len, sizeof(header)));
	if (header.size == TW_PERF_PIPE_HEADER_SIZE && scan->file.len >= header.size) {
		struct tw_cursor data = scan->file;
		data.pos = header.size;
		return scan_records(scan, data, err);
	}
	if (scan->file.len < sizeof(header))
		return refuse_cut_head(scan, err);
	if (header.size < sizeof(header) ||
	    header.attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct tw_perf_section))
		return tw_fail(err, TW_BAD_INPUT, RECOPY, "%s has a damaged header", scan->path);
	return scan_file(scan, &header, err);
}
