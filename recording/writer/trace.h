/* trace.h: writes each thread's PT bytes as AUXTRACE records that perf can decode. */
#pragma once

#include "base/error.h"
#include "recording/format/metadata.h"

struct tw_writer;

// Adds PT bytes to the open snapshot. They continue the thread's previous bytes, even in
// mid-packet, unless `lost_before`. `tsc` is a full TSC from about when they were copied.
// From ring buffers, give all of one thread's bytes before the next thread's: in snapshot mode,
// perf treats each record as a snapshot of its own.
bool tw_writer_trace(struct tw_writer *writer, struct tw_stamp stamp, uint64_t tsc,
		     const void *bytes, size_t len, bool lost_before, struct tw_error *err);
// Writes the bytes that are still buffered. Ending a snapshot does this.
void tw_writer_write_pending_trace(struct tw_writer *writer);
