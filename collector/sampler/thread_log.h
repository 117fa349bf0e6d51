/* thread_log.h: one thread's perf events, and what they have reported since it was last saved.
 *
 * The events share one ring buffer, which is drained into lists that drop their older half when
 * they are full. Times are perf times. */
#pragma once

#include "collector/host/clock.h"
#include "collector/perf/event.h"
#include "collector/ptrace/process.h"
#include "collector/sampler/event_set.h"
#include "collector/sampler/stub_origins.h"

// What the logs of all threads share.
struct tw_log_shared {
	struct tw_event_set set;
	struct tw_stub_origins origins;
	struct tw_tsc_sample began;
	struct tw_time_conv conv;
	size_t most; // entries in a list
	bool switches;
};

struct tw_switched_out {
	uint64_t start, end;
};

// A zeroed one has no events open.
struct tw_thread_log {
	const struct tw_task *task;
	struct tw_event ring;
	int fds[TW_MAX_SET_EVENTS]; // the first is the ring's
	uint64_t ids[TW_MAX_SET_EVENTS];
	size_t opened;

	// Each by time. The owner empties the first two.
	TW_VEC(struct tw_sample) samples;
	TW_VEC(struct tw_kernel_event) events;
	TW_VEC(struct tw_switched_out) off_cpu; // only with `switches`
	uint64_t since;                         // nothing has been dropped after this
	struct tw_kernel_event syscall;         // the one that it is in, if `kind` is set
	int32_t kernel_tid;
	bool overran; // the kernel dropped records

	uint64_t last_time, fault_time; // of the last record, and of a fault that has not ended
};

// Sets errno on failure, and leaves nothing open.
bool tw_thread_log_open(struct tw_thread_log *log, struct tw_log_shared *shared, size_t ring_bytes);
void tw_thread_log_free(struct tw_thread_log *log);

// Moves the kernel's records to the lists. False when memory runs out.
bool tw_thread_log_drain(struct tw_thread_log *log, struct tw_log_shared *shared);
// How long the thread was switched out between two times.
uint64_t tw_thread_log_off_cpu(const struct tw_thread_log *log, uint64_t start, uint64_t end);
