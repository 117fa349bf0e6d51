/* progress.h: one self-erasing line that shows how far long work has come.
 *
 * It stays silent on anything but a terminal, and for work that ends within half a second. */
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
