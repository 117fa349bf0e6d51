/* kernel_time.h: long stays in the kernel at the ends of a track.
 *
 * The CPU goes on writing timing packets while a thread runs untraced kernel code. Between two
 * branches, the entry and the resume give that time. At a track's ends one of the two is missing,
 * and only the timing packets tell of it. They can fill a whole ring buffer. */
#pragma once

#include "decoder/pt/packets/scan.h"
#include "decoder/track.h"

// Timing packets with no packet of control flow among them. Zeroed if there are none.
struct tw_kernel_time {
	tw_time from, until;
	uint64_t mtcs;
};

// Shorter stays cost next to no history, and every trace begins and ends with one.
static inline bool tw_kernel_time_is_long(const struct tw_kernel_time *stay)
{
	enum { LONG_STAY_MTCS = 256 };
	return stay->mtcs >= LONG_STAY_MTCS;
}

void tw_kernel_time_append(struct tw_kernel_time *stay, const struct tw_kernel_time *later);

// The stays at the two ends of a segment. One without control flow has only `lead`.
struct tw_segment_ends {
	struct tw_kernel_time lead, tail;
	uint64_t bytes; // of both
	bool has_flow;
};

// The scan's anchors must have their times.
struct tw_segment_ends tw_segment_ends(const struct tw_scan *scan);

// Explains the loss of history, if `bytes` of timing packets are most of the track's ring buffer.
// Returns whether they are.
bool tw_note_kernel_time(FILE *notes, const struct tw_setup *setup, const struct tw_track *track,
			 uint64_t bytes);
