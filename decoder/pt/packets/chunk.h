/* chunk.h: cuts a stream into chunks, the units of parallel decoding, and reads their segments.
 *
 * A chunk holds the segments whose PSBs start in a range of bytes. The ranges are fixed, so finding
 * them reads no trace and does not depend on the number of jobs. */
#pragma once

#include "decoder/pt/packets/scan.h"
#include "recording/reader/recording.h"

struct tw_chunk {
	const struct tw_stream_index *index;
	uint64_t begin, end;
	uint64_t limit; // the next data loss, or the end of the stream
	// Only packets that end after `keep_from` and by `keep_until` belong to the track.
	uint64_t keep_from, keep_until;
	uint64_t position; // as in struct tw_track
	uint64_t tsc;      // a TSC from just before its first packet; 0: read the chunk for it
	bool lost_before;
	bool switched_out; // at `keep_until`, the kernel goes on into another thread with tracing
			   // on
};

typedef TW_VEC(struct tw_chunk) tw_chunks;

// A stream's chunks, and the offsets of its pieces (the AUX records that hold its bytes).
struct tw_stream_index {
	const struct tw_stream *stream;
	TW_VEC(uint64_t) starts; // of each piece, and then the end
	tw_chunks chunks;
};

typedef TW_VEC(struct tw_stream_index) tw_stream_indexes;

// `index` must be zeroed, and must not move afterwards. False when memory runs out.
bool tw_stream_index_init(struct tw_stream_index *index, const struct tw_stream *stream);
void tw_stream_index_free(struct tw_stream_index *index);

// One thread's chunks in one snapshot, in order of time.
struct tw_thread_trace {
	uint32_t snapshot;
	const struct tw_thread *thread;
	tw_chunks chunks;
	uint64_t bytes;
	uint64_t first_tsc; // 0 if it has none
	uint64_t repeated;  // as in struct tw_track
};

typedef TW_VEC(struct tw_thread_trace) tw_thread_traces;

// Copies a chunk's segments out of the file, to make them contiguous and safe to read past.
struct tw_segment_reader {
	const struct tw_chunk *chunk;
	TW_VEC(uint8_t) bytes; // from the chunk's begin
	size_t next;           // the offset in `bytes` of the next PSB, or SIZE_MAX
	bool failed;           // memory ran out
};

void tw_segments_begin(struct tw_segment_reader *reader, const struct tw_chunk *chunk);
// The segment's bytes are valid until the next call.
bool tw_segments_next(struct tw_segment_reader *reader, struct tw_pt_segment *out);
