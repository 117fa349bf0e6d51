/* progress.h: a one-line progress indicator that erases itself.
 *
 * It prints nothing unless the stream is a terminal and the work takes over half a second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct tw_progress {
	FILE *stream;
	const char *what;
	uint64_t total, next_ms;
	bool shown;
};

// A null stream is silent.
struct tw_progress tw_progress_begin(FILE *stream, const char *what, uint64_t total);
void tw_progress_update(struct tw_progress *progress, uint64_t done);
void tw_progress_end(struct tw_progress *progress);
