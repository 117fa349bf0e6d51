/* finalize_streams.c: joins the gathered records of trace into streams, one for each buffer in each
 * snapshot. */
#include "recording/reader/parse.h"

#include "base/cleanup.h"
#include "recording/format/packets.h"

#define MAX_REPEATED_PIECES 64

static int compare_losses(const void *left, const void *right)
{
	const struct tw_loss *a = left, *b = right;
	return a->tid != b->tid   ? TW_COMPARE(a->tid, b->tid)
	       : a->cpu != b->cpu ? TW_COMPARE(a->cpu, b->cpu)
				  : TW_COMPARE(a->offset, b->offset);
}

// How far the first loss at or after `offset` in a stream's buffer lies from there.
static uint64_t bytes_before_loss(const struct tw_intake *intake, const struct tw_stream *stream,
				  uint64_t offset)
{
	struct tw_loss key = { stream->tid, stream->cpu, offset };
	size_t low = 0, high = intake->losses.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_losses(&intake->losses.items[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == intake->losses.len)
		return UINT64_MAX;
	const struct tw_loss *loss = &intake->losses.items[low];
	return loss->tid == key.tid && loss->cpu == key.cpu ? loss->offset - offset : UINT64_MAX;
}

// What is known of one thread's or one CPU's buffer while its chunks are joined.
struct buffer {
	size_t stream;         // its latest, counted from 1
	uint64_t end;          // the offset after its latest chunk
	struct tw_piece piece; // of that chunk
};

struct joiner {
	struct tw_intake *intake;
	TW_VEC(struct buffer) buffers;
	struct tw_map buffer_of_key;
};

static void joiner_free(struct joiner *joiner)
{
	tw_vec_free(&joiner->buffers);
	tw_map_free(&joiner->buffer_of_key);
}

static struct buffer *buffer_of(struct joiner *joiner, const struct tw_chunk *chunk)
{
	uint64_t key = (uint64_t)chunk->cpu << 32 | (uint32_t)chunk->tid;
	uint64_t *number = tw_map_insert(&joiner->buffer_of_key, key);
	if (number && !*number && tw_vec_push(&joiner->buffers, (struct buffer){ 0 }))
		*number = joiner->buffers.len;
	return number && *number ? &joiner->buffers.items[*number - 1] : NULL;
}

static void drop_padding(struct tw_stream *stream, size_t padding)
{
	struct tw_piece *last = tw_vec_last(&stream->pieces);
	if (padding >= last->len)
		return;
	last->len -= padding;
	stream->bytes -= padding;
}

// perf's streams say by their offsets where padding was added and where bytes are missing.
static bool add_streamed(struct tw_intake *intake, struct tw_stream *stream,
			 const struct buffer *buffer, const struct tw_chunk *chunk)
{
	struct tw_piece rest = chunk->piece;
	uint64_t offset = chunk->offset, padding = buffer->end - offset;
	if (stream->pieces.len && padding < 8)
		drop_padding(stream, padding);
	rest.lost_before = stream->pieces.len &&
			   ((offset > buffer->end) || !bytes_before_loss(intake, stream, offset));
	stream->bytes += rest.len;
	while (rest.len) {
		struct tw_piece piece = rest;
		uint64_t unbroken = bytes_before_loss(intake, stream, offset + 1);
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
				       const struct buffer *buffer)
{
	return &recording->streams.items[buffer->stream - 1];
}

static bool is_ring_size(uint64_t size)
{
	return size >= 4096 && __builtin_popcountll(size) == 1;
}

// Of a ring that has not come full circle since the last snapshot, perf copies only what is new.
// Its offsets then go on where the last copy ended, modulo the ring's size.
static bool carries_on(const struct buffer *buffer, const struct tw_chunk *chunk)
{
	uint64_t turn = (buffer->end - chunk->offset) / 8 * 8;
	return !chunk->sampled && (!turn || is_ring_size(turn)) && !is_ring_size(chunk->piece.len);
}

// Begins a stream with the end of an earlier one, from its last PSB on, so that decoding need not
// wait for the next PSB.
static bool repeat_end(const struct tw_stream *earlier, size_t padding, struct tw_stream *stream)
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

// Begins a buffer's stream in another snapshot, and takes off the chunk what it need not repeat.
// That is all of it if the thread has not run since the snapshot before.
static bool begin_stream(struct tw_recording *recording, struct buffer *buffer,
			 struct tw_chunk *chunk)
{
	bool follows = buffer->stream && recording->setup.buffer_bytes;
	bool only_new = follows && !recording->format_version && carries_on(buffer, chunk);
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
	     !repeat_end(latest_stream(recording, buffer), (buffer->end - chunk->offset) % 8,
			 &stream)) ||
	    !tw_vec_push(&recording->streams, stream)) {
		tw_vec_free(&stream.pieces);
		return false;
	}
	buffer->stream = recording->streams.len;
	return true;
}

static bool add_to_stream(struct tw_intake *intake, struct buffer *buffer, struct tw_chunk chunk)
{
	struct tw_recording *recording = intake->recording;
	bool begun = buffer->stream && latest_stream(recording, buffer)->snapshot == chunk.snapshot;
	if (!begun && !begin_stream(recording, buffer, &chunk))
		return false;
	if (!chunk.piece.len)
		return true;
	struct tw_stream *stream = latest_stream(recording, buffer);
	if (!recording->format_version && !recording->setup.buffer_bytes)
		return add_streamed(intake, stream, buffer, &chunk);
	stream->bytes += chunk.piece.len;
	return tw_vec_push(&stream->pieces, chunk.piece);
}

static bool join_chunk(struct joiner *joiner, const struct tw_chunk *chunk)
{
	struct buffer *buffer = buffer_of(joiner, chunk);
	if (!buffer || !add_to_stream(joiner->intake, buffer, *chunk))
		return false;
	buffer->piece = chunk->piece;
	buffer->end = chunk->offset + chunk->piece.len;
	return true;
}

// A snapshot's time and the TSC of its chunks each stand in for the other.
static void complete_times(struct tw_recording *recording, struct tw_chunk *chunk)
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

bool tw_settle_streams(struct tw_intake *intake, struct tw_error *err)
{
	if (!tw_intake_end_last_snapshot(intake, err))
		return false;
	tw_vec_sort(&intake->losses, compare_losses);
	// Backwards, so that a snapshot gets the time of its last chunk.
	for (size_t i = intake->chunks.len; i--;)
		complete_times(intake->recording, &intake->chunks.items[i]);
	tw_cleanup(joiner_free) struct joiner joiner = { .intake = intake };
	tw_vec_each(chunk, &intake->chunks)
		if (!join_chunk(&joiner, chunk))
			return tw_fail_memory(err);
	tw_vec_sort(&intake->recording->streams, compare_streams);
	return true;
}
