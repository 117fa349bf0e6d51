/* live.h: a recording that is still being made, built from the records that a listener gets.
 *
 * It has a setup, images, address spaces and the blobs about the whole run, but no trace. Unlike a
 * recording that was opened, it changes, so it is for one thread at a time. */
#pragma once

#include "recording/format/listener.h"
#include "recording/reader/recording.h"

struct tw_live_recording {
	struct tw_recording *recording;
	// Goes up when an address space changes, after which no earlier tw_view may be used.
	uint64_t changes;
	struct tw_parser *parser;
};

// `live` must be closed even if this fails.
bool tw_live_recording_open(struct tw_live_recording *live, struct tw_error *err);
void tw_live_recording_close(struct tw_live_recording *live);
// Ignores the records that are about one thread.
bool tw_live_recording_add(struct tw_live_recording *live, const struct tw_live_record *record,
			   struct tw_error *err);
// Finds or adds a process's address space, which lasts as long as the recording. Null on failure.
const struct tw_space *tw_live_recording_space(struct tw_live_recording *live, int32_t pid,
					       struct tw_error *err);
