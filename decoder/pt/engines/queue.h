/* queue.h: the packet queue that an engine consumes, and the output of the branches it finds.
 *
 * An engine starts with user code running at `ip` and goes on until it cannot. It consumes TNT bits
 * and TIPs itself. All other packets are handled here, so both engines treat them alike.
 *
 * Engines emit untimed branches: `time` holds the index of the last packet consumed from, and
 * `instructions` the count since the segment began. tw_estimate_branches replaces both. */
#pragma once

#include "decoder/pt/engines/branch_buffer.h"
#include "decoder/pt/time/clock.h"

// The depth of the CPU's stack for return compression. Calls push, and every return pops.
enum { TW_RETURN_STACK = 64 };

// Why an engine returned.
enum tw_halt {
	TW_HALT_PACKET,    // the next item is an overflow, damage or the end
	TW_HALT_NO_CODE,   // no bytes are known at `ip`
	TW_HALT_NO_CALLER, // a compressed return, whose call was not seen
	TW_HALT_TIP_LOST,  // an overflow took the deferred TIP of the branch at `ip`
	TW_HALT_MISMATCH,  // packets and code disagree, or the fast engine needs libipt
	TW_HALT_FILTERED,  // a branch left the traced range
};

struct tw_packet_queue {
	struct tw_scan *scan;
	struct tw_packet_times *times;
	bool compresses_returns;
	uint32_t *counts; // by item: `instructions` when it was popped
	enum tw_detail detail;
	struct tw_branch_buffer *buffer;
	// The mappings of whichever thread resumes at a packet.
	const struct tw_view *(*view_at)(void *context, const struct tw_packet_time *time);
	void *context;

	uint32_t item; // the next one
	uint64_t ip;
	bool running; // user code, at `ip`
	unsigned bits;
	const struct tw_view *view;
	uint32_t instructions, branches, calls, returns;
	// How many more direct branches may run. They consume no packets, so nothing else would end
	// an infinite loop of them.
	int64_t direct_budget;

	// The index in `buffer` of the segment's first branch and run.
	size_t first_branch, first_run;
	uint32_t cut_instructions; // run before the TW_PACKET_CUT, if there was one
};

static inline const struct tw_packet *tw_queue_packet(const struct tw_packet_queue *queue)
{
	return &queue->scan->packets.items[TW_ITEM_PACKET(queue->scan->items.items[queue->item])];
}

static inline unsigned tw_queue_value(const struct tw_packet_queue *queue)
{
	return TW_ITEM_VALUE(queue->scan->items.items[queue->item]);
}

static inline void tw_queue_pop(struct tw_packet_queue *queue)
{
	queue->counts[queue->item++] = queue->instructions;
}

// Whether the next item is bound to an IP, and so happens when execution reaches that.
static inline bool tw_queue_awaits_address(const struct tw_packet_queue *queue)
{
	unsigned kind = tw_queue_packet(queue)->kind;
	return kind >= TW_PACKET_INTERRUPT && kind <= TW_PACKET_PSB;
}

// Whether the chunk has too many branches.
bool tw_queue_is_full(const struct tw_packet_queue *queue);
// Makes room for at least one more branch. False if the chunk is full, or memory ran out.
bool tw_queue_reserve(struct tw_packet_queue *queue);
// Counts a branch, and stores it if `detail` includes it. Its instruction must be counted and its
// item popped already.
void tw_queue_emit(struct tw_packet_queue *queue, enum tw_branch_kind kind, uint64_t from,
		   uint64_t to, unsigned len, unsigned flags);
void tw_queue_emit_gap(struct tw_packet_queue *queue, enum tw_gap cause);

// For a branch that needs a TIP: makes that the next item, even if it was deferred. False if there
// is none.
bool tw_queue_find_tip(struct tw_packet_queue *queue);
// Whether the next items are the last bits before an overflow, which may have taken their TIPs.
bool tw_queue_tip_was_lost(const struct tw_packet_queue *queue);

// Pops a resume or a TIP, and starts to run at its IP.
void tw_queue_resume(struct tw_packet_queue *queue);
// Pops a TW_PACKET_CUT, and discards the segment's branches so far.
void tw_queue_cut(struct tw_packet_queue *queue);
// Pops a TW_PACKET_PATCH, and goes on with the kernel's new code.
void tw_queue_patch(struct tw_packet_queue *queue);
// Pops an interrupt or a transaction event that is bound to `ip`.
void tw_queue_event(struct tw_packet_queue *queue);
// Pops the TIP.PGD of the far branch at `ip`, which is `len` bytes long; or its TIP, if it stays in
// the kernel.
void tw_queue_leave(struct tw_packet_queue *queue, unsigned len);
// Pops any cuts and resume that come next. Returns whether there is code to follow.
bool tw_queue_proceed(struct tw_packet_queue *queue);
