/* capture.h: the contents of one snapshot, on their way from the rings to the file.
 *
 * They wait in memory, so that rings run again before the disk is touched, and so that --slowest
 * can drop a snapshot for a slower one. The arguments are those of recording/writer.h. */
#pragma once

#include "collector/process.h"
#include "recording/writer.h"

struct tw_capture;

// These copy their bytes. A failure is kept, and reported when the capture is written.
void tw_capture_trace(struct tw_capture *capture, struct tw_task *task, uint64_t tsc,
		      const void *bytes, size_t len, bool lost_before);
void tw_capture_blob(struct tw_capture *capture, struct tw_task *task, uint64_t time,
		     enum tw_blob_kind kind, const void *bytes, size_t len);
void tw_capture_switch(struct tw_capture *capture, struct tw_task *task, uint64_t time, bool out,
		       bool preempted);
