/* window_log.h: keeps the windows of a first pass in memory, packed, and gives them back in order.
 *
 * That spares decoding the track again. A span takes about a quarter of its size here. */
#pragma once

#include "base/vec.h"
#include "decoder/span.h"

// Room for some five million spans.
#define TW_WINDOW_LOG_LIMIT ((size_t)128 << 20)

struct tw_logged_window {
	size_t block, offset;
	size_t spans;
	double cycles_per_ns; // the builder's, when it was released
};

// A zeroed one is empty.
struct tw_window_log {
	TW_VEC(struct tw_logged_window) windows;
	size_t taken;
	TW_VEC(uint8_t *) blocks; // null once all of their windows have been taken
	size_t used;              // bytes of the last block
};

// False if the log would take more than `limit` bytes, or memory runs out.
bool tw_window_log_add(struct tw_window_log *log, size_t limit, const struct tw_span *spans,
		       size_t len, double cycles_per_ns);

static inline bool tw_window_log_has_more(const struct tw_window_log *log)
{
	return log->taken < log->windows.len;
}

// Unpacks the spans of the oldest window that is left.
const struct tw_logged_window *tw_window_log_take(struct tw_window_log *log, struct tw_span *out);
void tw_window_log_free(struct tw_window_log *log);
