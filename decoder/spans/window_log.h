/* window_log.h: keeps the windows of a first pass in memory, packed, and gives them back in order.
 *
 * That spares decoding the track again. A span takes about a quarter of its size here. */
#pragma once

#include "base/vec.h"
#include "decoder/span.h"

struct tw_logged_window {
	uint8_t *bytes;
	size_t spans;
	double cycles_per_ns; // the builder's, when it was released
};

// A zeroed one is empty.
struct tw_window_log {
	TW_VEC(struct tw_logged_window) windows;
	TW_VEC(uint8_t *) blocks; // which those point into
	size_t used;              // bytes of the last block
};

// False if the log is full, at some five million spans, or memory runs out.
bool tw_window_log_add(struct tw_window_log *log, const struct tw_span *spans, size_t len,
		       double cycles_per_ns);
void tw_window_unpack(const struct tw_logged_window *window, struct tw_span *out);
void tw_window_log_free(struct tw_window_log *log);
