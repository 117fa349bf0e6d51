/* recording.h: opens a recording made by tickwise or by perf, and answers queries about it. */
#pragma once

#include "recording/reader/contents.h"

// `path` is a perf.data file or a bundle. `search` holds --images and must outlive the recording.
bool tw_recording_open(const char *path, const struct tw_search *search, struct tw_recording **out,
		       struct tw_error *err);
void tw_recording_close(struct tw_recording **recording);

// Keeps the `untested_vmlinux`, or else has the kernel's trace skipped. No flow may be open.
void tw_recording_settle_vmlinux(const struct tw_recording *recording, bool fits, FILE *notes);

// Null if there is none. Every tid in a stream, a switch or a blob has one.
const struct tw_thread *tw_recording_thread(const struct tw_recording *recording, int32_t tid);
// CLOCK_REALTIME at a perf time; 0 if the recording does not tell.
uint64_t tw_recording_wall_ns(const struct tw_recording *recording, uint64_t time);
