/* cpus.h: splits trace that was recorded per CPU into the traces of threads.
 *
 * The thread can change only while user code is not running, so each resume is matched by its time
 * against the context switches of its CPU. */
#pragma once

#include "decoder/pt/tracks.h"

// The thread whose user code runs on a CPU at a perf time; null if the recording does not tell.
const struct tw_thread *tw_thread_on_cpu(const struct tw_recording *recording, int32_t cpu,
					 uint64_t time);

// Adds a history for each thread and snapshot in the streams of CPUs. False when memory runs out.
bool tw_split_cpus(const struct tw_recording *recording, const struct tw_clock *clock,
		   struct tw_worker *worker, struct tw_tracks *tracks);
