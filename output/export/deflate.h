/* deflate.h: streaming gzip compression, which both pprof and browsers can undo. */
#pragma once

#include "base/buffer.h"

#include <zlib.h>

// A zeroed one is ready to use.
struct tw_deflate {
	z_stream stream;
	bool started;
};

// Empties `in`, and appends what is ready to `out`. `last` ends the stream.
void tw_deflate(struct tw_deflate *state, struct tw_buffer *in, struct tw_buffer *out, bool last);
void tw_deflate_free(struct tw_deflate *state);
