/* recording.h: what the library keeps of an open recording. */
#pragma once

#include "base/buffer.h"
#include "decoder/timeline/timeline.h"
#include "include/tickwise/reader.h"

struct tickwise_recording {
	size_t references; // the caller's, and one for each cursor; tickwise_close drops one
	struct tw_recording *contents;
	struct tw_timeline *timeline;
	struct tw_search search; // its notes go to `warnings`
	TW_VEC(char *) images;
	const char *events[TW_MAX_SAMPLED];

	struct tw_buffer warnings; // a line each; the lock of the notes' stream guards it
	char *warning;             // the last one taken
};
