#include "decoder/pt/packets/chunk.h"

#include <string.h>

enum {
	// Small enough that a chunk's decoded branches stay in a core's cache.
	CHUNK_BYTES = 16 << 10,
	// The longest PSB period is 64 KiB, but a thread's trace may miss several PSBs.
	MAX_SEGMENT_BYTES = 1 << 20,
	MAX_HEADER_BYTES = 512, // a PSB+
	READ_STEP = 4 << 10,
};

static size_t piece_at(const struct tw_stream_index *index, uint64_t offset)
{
	size_t low = 0, high = index->stream->pieces.len;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		*(index->starts.items[middle] <= offset ? &low : &high) = middle;
	}
	return low;
}

void tw_stream_index_free(struct tw_stream_index *index)
{
	tw_vec_free(&index->starts);
	tw_vec_free(&index->chunks);
}

bool tw_stream_index_init(struct tw_stream_index *index, const struct tw_stream *stream)
{
	index->stream = stream;
	if (!tw_vec_fill(&index->starts, stream->pieces.len + 1))
		return false;
	for (size_t i = 0; i < stream->pieces.len; i++)
		index->starts.items[i + 1] = index->starts.items[i] + stream->pieces.items[i].len;
	// No chunk spans a data loss.
	for (size_t first = 0, end; first < stream->pieces.len; first = end) {
		for (end = first + 1;
		     end < stream->pieces.len && !stream->pieces.items[end].lost_before;)
			end++;
		uint64_t start = index->starts.items[first], limit = index->starts.items[end];
		for (uint64_t begin = start; begin < limit; begin += CHUNK_BYTES) {
			struct tw_chunk chunk = { .index = index,
						  .begin = begin,
						  .end = TW_MIN(begin + CHUNK_BYTES, limit),
						  .limit = limit,
						  .keep_from = stream->repeated,
						  .keep_until = UINT64_MAX,
						  .position = begin,
						  .lost_before = begin == start && first > 0 };
			if (!tw_vec_push(&index->chunks, chunk))
				return false;
		}
	}
	return true;
}

// Copies until the reader holds `wanted` bytes, or reaches the chunk's limit.
static void read_to(struct tw_segment_reader *reader, size_t wanted)
{
	const struct tw_chunk *chunk = reader->chunk;
	wanted = TW_MIN(wanted, chunk->limit - chunk->begin);
	reader->failed |= !tw_vec_reserve(&reader->bytes, wanted + TW_SEGMENT_SLACK);
	if (reader->failed || wanted <= reader->bytes.len)
		return;
	uint64_t offset = chunk->begin + reader->bytes.len;
	for (size_t i = piece_at(chunk->index, offset); reader->bytes.len < wanted; i++) {
		const struct tw_piece *piece = &chunk->index->stream->pieces.items[i];
		size_t skip = offset - chunk->index->starts.items[i];
		size_t len = TW_MIN(piece->len - skip, wanted - reader->bytes.len);
		if (len)
			memcpy(reader->bytes.items + reader->bytes.len, piece->data + skip, len);
		reader->bytes.len += len;
		offset += len;
	}
	memset(reader->bytes.items + wanted, 0, TW_SEGMENT_SLACK);
}

// The offset of the first PSB that starts in [from, before), or SIZE_MAX.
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

bool tw_segments_next(struct tw_segment_reader *reader, struct tw_pt_segment *out)
{
	const struct tw_chunk *chunk = reader->chunk;
	size_t start = reader->next;
	if (start >= chunk->end - chunk->begin)
		return false;
	reader->next = find_psb(reader, start + TW_PSB_BYTES, start + MAX_SEGMENT_BYTES);
	size_t end = TW_MIN(reader->bytes.len, start + MAX_SEGMENT_BYTES), readable = end;
	if (reader->next != SIZE_MAX) {
		end = reader->next;
		read_to(reader, end + MAX_HEADER_BYTES);
		readable = TW_MIN(reader->bytes.len, end + MAX_HEADER_BYTES);
	}
	if (reader->failed)
		return false;
	bool too_long = reader->next == SIZE_MAX && chunk->begin + end < chunk->limit;
	size_t last_piece = piece_at(chunk->index, chunk->begin + end - 1);
	*out = (struct tw_pt_segment){ .bytes = reader->bytes.items + start,
				       .len = end - start,
				       .readable = readable - start,
				       .offset = chunk->begin + start,
				       .tsc = chunk->index->stream->pieces.items[last_piece].tsc,
				       .too_long = too_long };
	return true;
}
