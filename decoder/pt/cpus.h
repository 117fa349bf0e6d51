/* cpus.h: splits trace that was recorded per CPU into the traces of threads.
 *
 * The thread can change only while user code is not running, so each resume is matched by its time
 * against the context switches of its CPU. */
#pragma once

#include "decoder/pt/worker.h"

// Appends a trace for each thread and snapshot in the per-CPU streams. Bytes whose thread is not
// known are added to `*unclaimed_bytes`. False when memory runs out.
bool tw_split_cpus(const struct tw_recording *recording, const struct tw_clock *clock,
		   struct tw_worker *worker, const tw_stream_indexes *streams,
		   tw_thread_traces *traces, uint64_t *unclaimed_bytes);
