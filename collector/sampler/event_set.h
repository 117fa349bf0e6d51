/* event_set.h: chooses the perf events that each thread gets, from those that the kernel allows. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "recording/format/sampling.h"

#include <linux/perf_event.h>

enum tw_event_role {
	TW_ROLE_FAULT,
	TW_ROLE_FAULT_DONE,
	TW_ROLE_CHOSEN, // by --event
	TW_ROLE_SYSCALL_ENTER,
	TW_ROLE_SYSCALL_EXIT,
	TW_ROLE_WAKING,
	TW_ROLE_SWITCH,
};

// Those of tw_sampling, two that end a fault, and four tracepoints.
#define TW_MAX_SET_EVENTS (TW_MAX_SAMPLED + 6)

struct tw_set_event {
	struct perf_event_attr attr;
	enum tw_event_role role;
	uint32_t sampled; // its index in tw_sampling.events
	// The same event, idle, on this process. The kernel patches its own code when the first
	// such event opens and the last one closes, which no traced thread should wait for.
	int anchor_fd;
};

// Offsets in the raw data of tracepoints.
struct tw_tracepoint_layout {
	uint32_t flags, own_tid; // common to all
	uint32_t syscall, woken_tid, prev_state, next_comm, next_tid;
};

// A zeroed one is empty.
struct tw_event_set {
	struct {
		struct tw_set_event items[TW_MAX_SET_EVENTS];
		size_t len;
	} events;
	struct tw_tracepoint_layout layout;
	struct tw_sampling sampling;
};

// Each adds its events, or none and says why. Page faults come first.
bool tw_event_set_add_faults(struct tw_event_set *set, struct tw_error *err);
bool tw_event_set_add_chosen(struct tw_event_set *set, const char *text, struct tw_error *err);
bool tw_event_set_add_tracepoints(struct tw_event_set *set, struct tw_error *err);
void tw_event_set_free(struct tw_event_set *set);
