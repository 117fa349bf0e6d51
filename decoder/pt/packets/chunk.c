#include "decoder/pt/packets/chunk.h"

#include "recording/format/packets.h"

#include <string.h>

enum {
	// The branches of this much trace stay in a core's cache.
	CHUNK_BYTES = 16 << 10,
	// No CPU goes further than 64 KiB without a PSB, though a thread may miss several.
	LONGEST_SEGMENT = 1 << 20,
	LONGEST_HEADER = 512,
	READ_STEP = 4 << 10,
};

bool tw_source_bytes_init(struct tw_source_bytes *source, const struct tw_stream *stream)
{
	source->stream = stream;
	if (!tw_vec_fill(&source->starts, stream->pieces.len + 1))
		return false;
	for (size_t i = 0; i < stream->pieces.len; i++)
		source->starts.items[i + 1] = source->starts.items[i] + stream->pieces.items[i].len;
	return true;
}

static size_t piece_at(const struct tw_source_bytes *source, uint64_t offset)
{
	size_t low = 0, high = source->stream->pieces.len;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		*(source->starts.items[middle] <= offset ? &low : &high) = middle;
	}
	return low;
}

bool tw_chunks_of(const struct tw_source_bytes *source, tw_chunks *chunks)
{
	const struct tw_stream *stream = source->stream;
	for (size_t first = 0, end; first < stream->pieces.len; first = end) {
		for (end = first + 1;
		     end < stream->pieces.len && !stream->pieces.items[end].lost_before;)
			end++;
		uint64_t start = source->starts.items[first], limit = source->starts.items[end];
		for (uint64_t begin = start; begin < limit; begin += CHUNK_BYTES) {
			struct tw_chunk chunk = { .source = source,
						  .begin = begin,
						  .end = TW_MIN(begin + CHUNK_BYTES, limit),
						  .limit = limit,
						  .keep_from = stream->repeated,
						  .keep_until = UINT64_MAX,
						  .position = begin,
						  .lost_before = begin == start && first > 0 };
			if (!tw_vec_push(chunks, chunk))
				return false;
		}
	}
	return true;
}

// Copies until there are `wanted` bytes, or no more.
static void read_to(struct tw_segment_reader *reader, size_t wanted)
{
	const struct tw_chunk *chunk = reader->chunk;
	wanted = TW_MIN(wanted, chunk->limit - chunk->begin);
	reader->failed |= !tw_vec_reserve(&reader->bytes, wanted + TW_SEGMENT_SLACK);
	if (reader->failed || wanted <= reader->bytes.len)
		return;
	uint64_t offset = chunk->begin + reader->bytes.len;
	for (size_t i = piece_at(chunk->source, offset); reader->bytes.len < wanted; i++) {
		const struct tw_piece *piece = &chunk->source->stream->pieces.items[i];
		size_t skip = offset - chunk->source->starts.items[i];
		size_t len = TW_MIN(piece->len - skip, wanted - reader->bytes.len);
		if (len)
			memcpy(reader->bytes.items + reader->bytes.len, piece->data + skip, len);
		reader->bytes.len += len;
		offset += len;
	}
	memset(reader->bytes.items + wanted, 0, TW_SEGMENT_SLACK);
}

// The first PSB that starts from `from` and before `before`, or SIZE_MAX.
static size_t find_psb(struct tw_segment_reader *reader, size_t from, size_t before)
{
	for (; from < before; from += READ_STEP) {
		// Far enough to see where a run of PSB bytes ends.
		size_t step = TW_MIN(before - from, READ_STEP),
		       wanted = from + step + 2 * TW_PSB_BYTES;
		read_to(reader, wanted);
		if (reader->failed || from >= reader->bytes.len)
			break;
		size_t len = TW_MIN(wanted, reader->bytes.len) - from;
		size_t found = tw_find_psb(reader->bytes.items + from, len);
		if (found < TW_MIN(step, len))
			return from + found;
	}
	return SIZE_MAX;
}

void tw_segments_begin(struct tw_segment_reader *reader, const struct tw_chunk *chunk)
{
	reader->chunk = chunk;
	reader->bytes.len = 0;
	reader->next = find_psb(reader, 0, chunk->end - chunk->begin);
}

bool tw_segments_next(struct tw_segment_reader *reader, struct tw_pt_segment *out, bool *too_long)
{
	const struct tw_chunk *chunk = reader->chunk;
	size_t start = reader->next;
	if (start >= chunk->end - chunk->begin)
		return false;
	reader->next = find_psb(reader, start + TW_PSB_BYTES, start + LONGEST_SEGMENT);
	size_t end = TW_MIN(reader->bytes.len, start + LONGEST_SEGMENT), readable = end;
	if (reader->next != SIZE_MAX) {
		end = reader->next;
		read_to(reader, end + LONGEST_HEADER);
		readable = TW_MIN(reader->bytes.len, end + LONGEST_HEADER);
	}
	if (reader->failed)
		return false;
	*too_long = reader->next == SIZE_MAX && chunk->begin + end < chunk->limit;
	size_t last_piece = piece_at(chunk->source, chunk->begin + end - 1);
	*out = (struct tw_pt_segment){ .bytes = reader->bytes.items + start,
				       .len = end - start,
				       .readable = readable - start,
				       .offset = chunk->begin + start,
				       .tsc = chunk->source->stream->pieces.items[last_piece].tsc };
	return true;
}
