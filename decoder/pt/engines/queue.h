/* queue.h: what an engine works on: the items still to follow, and the branches found so far.
 *
 * An engine starts where user code runs at `ip`, and goes on until it cannot. It follows branches
 * itself and has every other item handled here, so that both engines agree on those. */
#pragma once

#include "decoder/pt/engines/branch_buffer.h"
#include "decoder/pt/time/clock.h"

// Why an engine returned.
enum tw_halt {
	TW_HALT_PACKET,    // the next item is an overflow, damage or the end
	TW_HALT_NO_CODE,   // no bytes are known at `ip`
	TW_HALT_NO_CALLER, // a compressed return, whose call was not seen
	TW_HALT_MISMATCH,  // packets and code disagree; from the fast engine, also: libipt may know
	TW_HALT_FILTERED,  // a branch left the traced range
};

struct tw_trail {
	struct tw_scan *scan;
	const struct tw_packet_time *times;
	uint32_t *counts; // `instructions` at each item that was taken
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
	// Direct branches take no packets, so only this ends a loop of them.
	int64_t direct_budget;

	// Where the segment's buffer start, and how many instructions were cut from before that.
	size_t first_branch, first_run;
	uint32_t cut_instructions;
};

static inline const struct tw_packet *tw_trail_packet(const struct tw_trail *trail)
{
	return &trail->scan->packets.items[TW_ITEM_PACKET(trail->scan->items.items[trail->item])];
}

static inline unsigned tw_trail_value(const struct tw_trail *trail)
{
	return TW_ITEM_VALUE(trail->scan->items.items[trail->item]);
}

static inline void tw_trail_take(struct tw_trail *trail)
{
	trail->counts[trail->item++] = trail->instructions;
}

// Whether the next item happens when the flow reaches an address.
static inline bool tw_trail_awaits_address(const struct tw_trail *trail)
{
	unsigned kind = tw_trail_packet(trail)->kind;
	return kind >= TW_PACKET_INTERRUPT && kind <= TW_PACKET_PSB;
}

// Makes room for at least one more branch. False if there can be no more.
bool tw_trail_grow(struct tw_trail *trail);
// Counts a branch whose instruction and item are taken, and keeps it if the detail asks for it.
void tw_trail_add(struct tw_trail *trail, enum tw_branch_kind kind, uint64_t from, uint64_t to,
		  unsigned len, unsigned flags);
void tw_trail_add_gap(struct tw_trail *trail, enum tw_gap cause);

// Takes the next item, a resume or a TIP, and starts to run at its address.
void tw_trail_resume(struct tw_trail *trail);
// Takes the next item, a cut, and forgets what was found.
void tw_trail_cut(struct tw_trail *trail);
// Takes the next item, which awaited `ip`. It is no PSB.
void tw_trail_reach(struct tw_trail *trail);
// Takes the next item, a leave, for the far branch at `ip`.
void tw_trail_leave(struct tw_trail *trail, unsigned len);
// Takes the cuts and the resume that come next. Returns whether there is code to follow.
bool tw_trail_proceed(struct tw_trail *trail);

// Whether a direct jump or conditional is left out of TW_DETAIL_CALLS.
bool tw_stays_in_symbol(const struct tw_view *view, uint64_t from, uint64_t to);
