#include "output/export/deflate.h"

#include "base/vec.h"

#define GZIP_WINDOW (MAX_WBITS + 16)
#define LEVEL 4
#define STEP_BYTES ((size_t)64 << 10)

void tw_deflate(struct tw_deflate *state, struct tw_buffer *in, struct tw_buffer *out, bool last)
{
	z_stream *stream = &state->stream;
	if (!state->started)
		state->started = deflateInit2(stream, LEVEL, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
					      Z_DEFAULT_STRATEGY) == Z_OK;
	out->failed |= !state->started || in->failed;
	size_t left = in->len;
	in->len = 0;
	stream->next_in = in->data;
	for (bool done = false; !done && !out->failed;) {
		stream->next_out = tw_buffer_room(out, STEP_BYTES);
		if (!stream->next_out)
			return;
		size_t offered = TW_MIN(left, STEP_BYTES);
		stream->avail_in = (uInt)offered;
		stream->avail_out = STEP_BYTES;
		int status = deflate(stream, last && offered == left ? Z_FINISH : Z_NO_FLUSH);
		left -= offered - stream->avail_in;
		out->len += STEP_BYTES - stream->avail_out;
		done = last ? status == Z_STREAM_END : !left;
	}
}

void tw_deflate_free(struct tw_deflate *state)
{
	if (state->started)
		deflateEnd(&state->stream);
	state->started = false;
}
