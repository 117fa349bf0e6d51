/* scan.h: the packets of one segment, parsed into flat arrays for the engines and the clock.
 *
 * A segment runs from one PSB to the next, and no decoder state crosses a PSB. Parsing resolves all
 * that needs no code: IP compression, which packet a FUP binds to, the errata that add or drop
 * packets, and kernel trace. Without the kernel's code, that is reduced to the packets that
 * user-only tracing would give. With it, a change of ring is a packet that leaves and one that
 * resumes.
 *
 * Invariant: the last packet is TW_PACKET_PSB, TW_PACKET_END or TW_PACKET_BAD. */
#pragma once

#include "base/vec.h"
#include "recording/format/metadata.h"
#include "recording/format/packets.h"

enum tw_packet_kind {
	TW_PACKET_TNT,
	TW_PACKET_TIP,
	TW_PACKET_RESUME,   // TIP.PGE, or a FUP after PSB or OVF: user code runs from `ip`
	TW_PACKET_LEAVE,    // TIP.PGD: a far branch left user space
	TW_PACKET_FILTERED, // TIP.PGD: a branch to `ip` left the address filter's range
	// These bind to a FUP: they happen before the instruction at `ip`.
	TW_PACKET_INTERRUPT,
	TW_PACKET_TX_BEGIN,
	TW_PACKET_TX_COMMIT,
	TW_PACKET_TX_ABORT,
	TW_PACKET_PSB, // the next segment takes over
	// These have no IP: they happen at the target of the packet before.
	TW_PACKET_CUT,   // synthetic: the packets before it belong to another track
	TW_PACKET_PATCH, // synthetic: the kernel has changed its code
	TW_PACKET_OVERFLOW,
	TW_PACKET_BAD,
	TW_PACKET_END,
};

// What a packet's cycle count says about its time.
enum tw_precision {
	TW_CYC_EXACT,       // a CYC came with it
	TW_CYC_THRESHOLD,   // no CYC: it came within the CYC threshold of the last one
	TW_CYC_LOWER_BOUND, // the count is only a lower bound
};

enum tw_packet_flag {
	TW_PACKET_FLUSHED = 1 << 0,  // a timing or status packet follows, which forces out a TNT
	TW_PACKET_DEFERRED = 1 << 1, // a TIP that tw_scan_undefer has moved
	TW_PACKET_FOLLOWED = 1 << 2, // it leaves for the resume that comes next, with tracing on
};

struct tw_packet {
	uint64_t ip;
	uint64_t cycles;   // since the segment began
	uint32_t item;     // the index of its first item
	uint32_t end;      // the offset of the byte after it
	uint8_t kind;      // enum tw_packet_kind
	uint8_t bits;      // the execution mode from here on: 16, 32 or 64; 0 from the hot loop
	uint8_t precision; // enum tw_precision
	uint8_t flags;     // enum tw_packet_flag
	uint8_t outcomes;  // of a TNT, its bits under a stop bit; else one of the values below
};

// A TNT of more than seven bits has TW_OUTCOMES_OTHER too.
enum { TW_OUTCOMES_OTHER, TW_OUTCOMES_TIP };

// Items are what the engines consume: one for each bit of a TNT, and one for any other packet. An
// item packs its packet's index with one of these values.
enum { TW_ITEM_NOT_TAKEN, TW_ITEM_TAKEN, TW_ITEM_TIP, TW_ITEM_EVENT };
#define TW_ITEM(packet, value) ((uint32_t)(packet) << 2 | (value))
#define TW_ITEM_PACKET(item) ((item) >> 2)
#define TW_ITEM_VALUE(item) (3 & (item))

enum tw_anchor_kind {
	TW_ANCHOR_TSC,  // in a PSB+ while user code runs
	TW_ANCHOR_WAKE, // any other TSC; the core's clock may have been stopped before it
	TW_ANCHOR_MTC,
	TW_ANCHOR_BREAK, // no TSC value: an OVF lost cycles, or a CBR changed their length
};

// A time anchor: a point between two packets at which the TSC is known.
struct tw_anchor {
	uint64_t tsc, cycles;
	int64_t time;      // set by tw_clock_bound
	uint32_t packet;   // the index of the first packet after it
	uint8_t kind;      // enum tw_anchor_kind
	uint8_t precision; // enum tw_precision
	uint8_t cbr;       // the core:bus ratio from here on; 0: unknown
};

// An overflow can hide whole wraps of the MTC counter, so the packets from `first` up to `end` may
// be up to `ticks` TSC ticks later than their MTCs say.
struct tw_uncertainty {
	uint32_t first, end;
	uint64_t ticks;
};

// At least TW_SHORTEST_RUN packets in a row that are all TNTs or TIPs, with no anchor among them
// and none of TW_CYC_LOWER_BOUND.
struct tw_packet_run {
	uint32_t first, end;
	uint32_t changes; // of the cycle count, from one of them to the next
};

enum { TW_SHORTEST_RUN = 4 };

struct tw_scan {
	TW_VEC(struct tw_packet) packets;
	TW_VEC(uint32_t) items;
	TW_VEC(struct tw_anchor) anchors;
	TW_VEC(struct tw_uncertainty) uncertainties;
	TW_VEC(struct tw_packet_run) runs; // in order, but perhaps not all of them
	uint64_t cycles;                   // the sum of all CYCs
	bool from_psb;                     // the first packet is a resume, from the FUP of the PSB+
	bool libipt_compatible;            // libipt finds the same packets in the original bytes
	bool changes_mode; // a MODE.Exec changes the execution mode while user code runs
	bool has_mtc, has_cut;
	bool has_kernel; // some of the flow is in ring 0
};

struct tw_pt_segment {
	// Reading up to TW_SEGMENT_SLACK bytes past `readable` is safe; their values are arbitrary.
	const uint8_t *bytes;
	size_t len;      // up to the next PSB
	size_t readable; // more than `len` if a PSB follows
	uint64_t offset; // in its stream
	uint64_t tsc;    // as in struct tw_piece
	bool too_long;   // it was cut off, because no PSB came in time
};

enum { TW_SEGMENT_SLACK = 64 };

// Inserts a TW_PACKET_CUT before the first packet that ends after `offset`.
void tw_scan_cut(struct tw_scan *scan, uint32_t offset);
// Whether a synthetic packet may go before this one: code runs there, and no deferred TIP is due.
static inline bool tw_scan_can_break(const struct tw_scan *scan, size_t index)
{
	const struct tw_packet *packet = &scan->packets.items[index];
	return index && packet[-1].kind <= TW_PACKET_RESUME &&
	       (packet->kind == TW_PACKET_TNT || packet->kind == TW_PACKET_LEAVE ||
		packet->kind == TW_PACKET_INTERRUPT ||
		(packet->kind == TW_PACKET_TIP && packet[-1].kind == TW_PACKET_RESUME));
}
// Inserts a TW_PACKET_PATCH before a packet. False when memory runs out.
bool tw_scan_add_patch(struct tw_scan *scan, uint32_t index);
// Drops the packets that end after `offset`.
void tw_scan_truncate(struct tw_scan *scan, uint32_t offset);
void tw_scan_free(struct tw_scan *scan);
