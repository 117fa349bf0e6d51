/* chunk.h: the unit of parallel work: the segments whose PSBs start in a range of a stream.
 *
 * A thread's stream is cut at fixed offsets without being read, so finding the chunks is free and
 * they do not depend on the number of jobs. */
#pragma once

#include "decoder/pt/packets/scan.h"
#include "decoder/track.h"

// A stream whose pieces can be found by offset.
struct tw_source_bytes {
	const struct tw_stream *stream;
	TW_VEC(uint64_t) starts; // of each piece, and then the end
};

bool tw_source_bytes_init(struct tw_source_bytes *source, const struct tw_stream *stream);

struct tw_chunk {
	const struct tw_source_bytes *source;
	uint64_t begin, end;
	uint64_t limit; // where the bytes break off
	// Only the packets that end after `keep_from`, and by `keep_until`, are the track's.
	uint64_t keep_from, keep_until;
	uint64_t position; // as in struct tw_track
	uint64_t tsc;      // from just before its first packet, if that is known without reading it
	bool lost_before;
};

typedef TW_VEC(struct tw_chunk) tw_chunks;

// Appends the chunks of a whole stream.
bool tw_chunks_of(const struct tw_source_bytes *source, tw_chunks *chunks);

// Copies a chunk's segments out of the file, which joins the pieces and allows reading past the
// end.
struct tw_segment_reader {
	const struct tw_chunk *chunk;
	TW_VEC(uint8_t) bytes; // from the chunk's begin
	size_t next;           // the offset there of the next PSB, or SIZE_MAX
	bool failed;           // memory ran out
};

void tw_segments_begin(struct tw_segment_reader *reader, const struct tw_chunk *chunk);
// A segment lasts until the next call. `*too_long` tells that it was cut short.
bool tw_segments_next(struct tw_segment_reader *reader, struct tw_pt_segment *out, bool *too_long);
