/* finalize_streams.c: joins the collected chunks of trace into streams, one for each AUX buffer in
 * each snapshot. */
#include "recording/reader/steps.h"

#include "recording/format/packets.h"

#define MAX_REPEATED_PIECES 64

static int compare_losses(const void *left, const void *right)
{
	const struct tw_aux_loss *a = left, *b = right;
	return a->tid != b->tid   ? TW_COMPARE(a->tid, b->tid)
	       : a->cpu != b->cpu ? TW_COMPARE(a->cpu, b->cpu)
				  : TW_COMPARE(a->offset, b->offset);
}

// The distance from `offset` to the next loss in the stream's AUX buffer, or UINT64_MAX.
static uint64_t bytes_before_loss(const struct tw_parser *parser, const struct tw_stream *stream,
				  uint64_t offset)
{
	struct tw_aux_loss key = { stream->tid, stream->cpu, offset };
	size_t low = 0, high = parser->losses.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_losses(&parser->losses.items[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == parser->losses.len)
		return UINT64_MAX;
	const struct tw_aux_loss *loss = &parser->losses.items[low];
	return loss->tid == key.tid && loss->cpu == key.cpu ? loss->offset - offset : UINT64_MAX;
}

static struct tw_aux_buffer *buffer_of(struct tw_parser *parser, const struct tw_aux_chunk *chunk)
{
	uint64_t key = (uint64_t)chunk->cpu << 32 | (uint32_t)chunk->tid;
	uint64_t *number = tw_map_insert(&parser->buffer_of_key, key);
	if (number && !*number && tw_vec_push(&parser->buffers, (struct tw_aux_buffer){ 0 }))
		*number = parser->buffers.len;
	return number && *number ? &parser->buffers.items[*number - 1] : NULL;
}

static void drop_padding(struct tw_stream *stream, size_t padding)
{
	struct tw_piece *last = tw_vec_last(&stream->pieces);
	if (padding >= last->len)
		return;
	last->len -= padding;
	stream->bytes -= padding;
}

// Adds a chunk that perf streamed. Its offset shows where padding was added and where bytes were
// lost.
static bool add_streamed(struct tw_parser *parser, struct tw_stream *stream,
			 const struct tw_aux_buffer *buffer, const struct tw_aux_chunk *chunk)
{
	struct tw_piece rest = chunk->piece;
	uint64_t offset = chunk->offset, padding = buffer->end - offset;
	if (stream->pieces.len && padding < 8)
		drop_padding(stream, padding);
	rest.lost_before = stream->pieces.len &&
			   ((offset > buffer->end) || !bytes_before_loss(parser, stream, offset));
	stream->bytes += rest.len;
	while (rest.len) {
		struct tw_piece piece = rest;
		uint64_t unbroken = bytes_before_loss(parser, stream, offset + 1);
		// A loss among the padding belongs to the start of the next record.
		if (rest.len > 8 && unbroken < rest.len - 8)
			piece.len = unbroken + 1;
		if (!tw_vec_push(&stream->pieces, piece))
			return false;
		rest = (struct tw_piece){ rest.data + piece.len, rest.len - piece.len, rest.tsc,
					  true };
		offset += piece.len;
	}
	return true;
}

static struct tw_stream *latest_stream(const struct tw_recording *recording,
				       const struct tw_aux_buffer *buffer)
{
	return &recording->streams.items[buffer->stream - 1];
}

static bool is_ring_size(uint64_t size)
{
	return size >= 4096 && __builtin_popcountll(size) == 1;
}

// If a ring buffer has not wrapped since the last snapshot, perf copies only the new bytes. Their
// offset then continues from the last copy, modulo the ring's size.
static bool is_continuation(const struct tw_aux_buffer *buffer, const struct tw_aux_chunk *chunk)
{
	uint64_t distance = (buffer->end - chunk->offset) / 8 * 8;
	return !chunk->sampled && (!distance || is_ring_size(distance)) &&
	       !is_ring_size(chunk->piece.len);
}

// Begins a stream with the end of an earlier one, from its last PSB on, so that decoding need not
// wait for the next PSB.
static bool prepend_from_last_psb(const struct tw_stream *earlier, size_t padding,
				  struct tw_stream *stream)
{
	const struct tw_piece *end = earlier->pieces.items + earlier->pieces.len, *first = end;
	const uint8_t *psb = NULL;
	while (!psb && first > earlier->pieces.items && end - first < MAX_REPEATED_PIECES) {
		first--;
		psb = tw_last_psb(first->data, first->len);
	}
	if (!psb)
		return true;
	for (const struct tw_piece *piece = first; piece < end; piece++) {
		size_t skipped = piece == first ? psb - piece->data : 0;
		struct tw_piece copy = { piece->data + skipped, piece->len - skipped, piece->tsc,
					 false };
		if (!tw_vec_push(&stream->pieces, copy))
			return false;
		stream->bytes += copy.len;
	}
	drop_padding(stream, padding);
	stream->repeated = stream->bytes;
	return true;
}

// Starts a buffer's stream in a new snapshot, and trims from the chunk what the previous snapshot
// already has. That is all of it if the thread has not run since.
static bool begin_stream(struct tw_recording *recording, struct tw_aux_buffer *buffer,
			 struct tw_aux_chunk *chunk)
{
	bool follows = buffer->stream && recording->setup.buffer_bytes;
	bool only_new = follows && !recording->format_version && is_continuation(buffer, chunk);
	struct tw_overlap overlap = { 0 };
	if (follows)
		overlap = tw_find_overlap(tw_cursor_over(buffer->piece.data, buffer->piece.len),
					  tw_cursor_over(chunk->piece.data, chunk->piece.len));
	if (overlap.nothing_new) {
		chunk->piece.len = 0;
		return true;
	}
	chunk->piece.data += overlap.skipped;
	chunk->piece.len -= overlap.skipped;
	struct tw_stream stream = {
		.snapshot = chunk->snapshot,
		.tid = chunk->tid,
		.cpu = chunk->cpu,
		.repeated = overlap.repeated,
	};
	if ((only_new && !overlap.repeated &&
	     !prepend_from_last_psb(latest_stream(recording, buffer),
				    (buffer->end - chunk->offset) % 8, &stream)) ||
	    !tw_vec_push(&recording->streams, stream)) {
		tw_vec_free(&stream.pieces);
		return false;
	}
	buffer->stream = recording->streams.len;
	return true;
}

static bool add_to_stream(struct tw_parser *parser, struct tw_aux_buffer *buffer,
			  struct tw_aux_chunk chunk)
{
	struct tw_recording *recording = parser->recording;
	bool same_snapshot =
		buffer->stream && latest_stream(recording, buffer)->snapshot == chunk.snapshot;
	if (!same_snapshot && !begin_stream(recording, buffer, &chunk))
		return false;
	if (!chunk.piece.len)
		return true;
	struct tw_stream *stream = latest_stream(recording, buffer);
	if (!recording->format_version && !recording->setup.buffer_bytes)
		return add_streamed(parser, stream, buffer, &chunk);
	stream->bytes += chunk.piece.len;
	return tw_vec_push(&stream->pieces, chunk.piece);
}

// Derives a chunk's missing TSC from its snapshot's time, or the reverse.
static void fill_in_times(struct tw_recording *recording, struct tw_aux_chunk *chunk)
{
	const struct tw_time_conv *conv = &recording->setup.conv;
	struct tw_snapshot *snapshot = &recording->snapshots.items[chunk->snapshot];
	if (!conv->mult)
		return;
	if (!chunk->piece.tsc && snapshot->time)
		chunk->piece.tsc =
			((unsigned __int128)(snapshot->time - conv->zero) << conv->shift) /
			conv->mult;
	else if (chunk->piece.tsc && !snapshot->time)
		snapshot->time = tw_perf_time(conv, chunk->piece.tsc);
}

static int compare_streams(const void *left, const void *right)
{
	const struct tw_stream *a = left, *b = right;
	return a->snapshot != b->snapshot ? TW_COMPARE(a->snapshot, b->snapshot)
	       : a->cpu != b->cpu         ? TW_COMPARE(a->cpu, b->cpu)
					  : TW_COMPARE(a->tid, b->tid);
}

bool tw_finalize_streams(struct tw_parser *parser, struct tw_error *err)
{
	tw_vec_sort(&parser->losses, compare_losses);
	// Backwards, so that a snapshot gets the time of its last chunk.
	for (size_t i = parser->chunks.len; i--;)
		fill_in_times(parser->recording, &parser->chunks.items[i]);
	tw_vec_each(chunk, &parser->chunks) {
		struct tw_aux_buffer *buffer = buffer_of(parser, chunk);
		if (!buffer || !add_to_stream(parser, buffer, *chunk))
			return tw_fail_memory(err);
		buffer->piece = chunk->piece;
		buffer->end = chunk->offset + chunk->piece.len;
	}
	tw_vec_sort(&parser->recording->streams, compare_streams);
	return true;
}
