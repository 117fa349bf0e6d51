/* faulted_memory.h: names the mappings that a thread's page faults hit. */
#pragma once

#include "collector/ptrace/maps.h"
#include "collector/ptrace/process.h"
#include "recording/format/sampling.h"

// The maps of the process that was last asked about. A zeroed one is empty.
struct tw_maps_cache {
	struct tw_maps maps;
	const struct tw_process *process;
	uint64_t read_at, reuse_until; // perf times
};

// Appends a TW_BLOB_FAULTED_MEMORY to `blob`, or nothing if no fault is in a known mapping. `now`
// is the perf time.
void tw_faulted_memory_list(struct tw_maps_cache *cache, const struct tw_task *task,
			    const struct tw_sample *samples, size_t count, uint64_t now,
			    struct tw_buffer *blob);
void tw_maps_cache_free(struct tw_maps_cache *cache);
