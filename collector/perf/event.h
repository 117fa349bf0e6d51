/* event.h: one perf event on one thread, with its ring of sideband records and its AUX ring. */
#pragma once

#include "base/page.h"
#include "recording/format/metadata.h"

#include <linux/perf_event.h>
#include <stddef.h>

// A zeroed one is closed.
struct tw_event {
	int fd;                            // may be closed early: the mapping keeps the event alive
	struct perf_event_mmap_page *page; // the ring of records follows it
	size_t data_bytes;
	const uint8_t *aux;
	size_t aux_bytes;
};

// Opens the event for user space only, with a time in every record. Returns -1 and sets errno on
// failure.
int tw_event_open(struct perf_event_attr attr, int32_t tid);
// The same for kernel space too, on a thread or else on a whole CPU.
int tw_event_open_with_kernel(struct perf_event_attr attr, int32_t tid);
int tw_event_open_on_cpu(struct perf_event_attr attr, int cpu);
// Opens the event on a thread, with the attr as it is.
int tw_event_open_exactly(struct perf_event_attr attr, int32_t tid);
// Takes over `fd`, even if it fails, which sets errno. Sizes are powers of two; `aux_bytes` may be
// 0. The AUX ring overwrites its oldest bytes unless `streaming`.
bool tw_event_map(int fd, size_t data_bytes, size_t aux_bytes, bool streaming,
		  struct tw_event *out);
void tw_event_close(struct tw_event *event);

// False if the kernel does not publish the conversion from TSC to perf time.
bool tw_event_time_conv(const struct tw_event *event, struct tw_time_conv *out);

// A parsed record. Fields that its type lacks are zero.
struct tw_event_record {
	uint32_t type;
	uint64_t time;
	bool out, preempted; // PERF_RECORD_SWITCH
	uint64_t aux_end;    // PERF_RECORD_AUX: the AUX ring's head
	uint64_t aux_flags;
};

// Takes the oldest record from the ring, if there is one.
bool tw_event_next(struct tw_event *event, struct tw_event_record *out);
// The type of that record, or 0.
uint32_t tw_event_next_type(const struct tw_event *event);
// The same as tw_event_next for a record of any type: copies what fits of it, and returns its
// size, or 0.
size_t tw_event_copy_next(struct tw_event *event, uint64_t *words, size_t bytes);
// The bytes of records in the ring.
size_t tw_event_waiting(const struct tw_event *event);

// For an epoll instance that watches events. Each is readable only once for a wake-up, which
// polling the instance has used up. So this only clears hang-ups, and every ring has to be checked.
void tw_event_clear_wakeups(int epoll_fd);
