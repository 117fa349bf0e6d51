/* save.h: moves a thread's log into a capture, in short batches that each stand alone. So a
 * snapshot that is cut down to --max-size keeps the samples that go with what is left of its trace.
 */
#pragma once

#include "collector/sampler/faulted_memory.h"
#include "collector/sampler/thread_log.h"
#include "collector/session/capture.h"

struct tw_log_saving {
	const struct tw_sampling *sampling;
	struct tw_maps_cache *maps;
	uint64_t from;  // what is older is dropped
	uint64_t until; // when the log was drained
	bool with_open_syscall;
};

// False when memory runs out.
bool tw_thread_log_save(struct tw_task *task, const struct tw_log_saving *saving,
			struct tw_capture *capture);
