/* reducer.h: reduces a recording's trace to a summary while it is being recorded, under any source.
 *
 *	tw_cleanup(tw_reducer_destroy) struct tw_reducer *reducer = NULL;
 *	tw_reducer_create(&reducer, err);
 *	options.summary = true;
 *	options.listener = tw_reducer_listener(reducer);
 *	tw_record(&options, ...);
 *
 * The work is done inside the collector's calls of the listener. Any other thread may call
 * the last three functions meanwhile; the collector waits while it does.
 *
 * Every figure counts from the start of the recording, so a rate is the difference between two
 * readings, and tw_call_histogram_subtract gives the calls between them. A thread's time is added
 * when it next calls or returns. A reading is up to 10 ms behind the program under `probe`, a
 * quarter of a second under `step`, and under `pt` also lacks each thread's last PSB segment, or
 * its last 64 KiB of trace once it has had a gap. */
#pragma once

#include "decoder/live/function.h"
#include "decoder/summary/summary.h"
#include "recording/format/listener.h"

struct tw_reducer;

bool tw_reducer_create(struct tw_reducer **out, struct tw_error *err);
void tw_reducer_destroy(struct tw_reducer **reducer);
// For tw_record_options. It serves one recording.
struct tw_listener *tw_reducer_listener(struct tw_reducer *reducer);

// Copies the summary so far, which is empty until recording has begun, and has no `time` or
// `threads`. `out` must start zeroed, and be freed with tw_summary_free even after a failure.
bool tw_reducer_read(struct tw_reducer *reducer, struct tw_summary *out, struct tw_error *err);

// Describes every function of the readings so far. `out` must start empty.
bool tw_reducer_describe(struct tw_reducer *reducer, tw_live_functions *out, struct tw_error *err);
// How many of a function's calls so far lie in a higher bucket of its histogram than `duration`.
// This is much quicker than a reading.
uint64_t tw_reducer_calls_over(struct tw_reducer *reducer, uint32_t function, tw_time duration);
