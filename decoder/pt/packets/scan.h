/* scan.h: reads the PT packets of one segment into flat arrays, for the engines and the clock.
 *
 * A segment runs from one PSB to the next, and no decoder state crosses a PSB. The scan resolves
 * what needs no code: IP compression, which packet a FUP belongs to, the errata that add or drop
 * packets, and kernel trace, which it turns into the packets that user-only tracing gives.
 *
 * Invariant: the last packet is TW_PACKET_PSB, TW_PACKET_END or TW_PACKET_BAD. */
#pragma once

#include "base/vec.h"
#include "recording/format/metadata.h"
#include "recording/format/packets.h"

enum tw_packet_kind {
	TW_PACKET_TNT,
	TW_PACKET_TIP,
	TW_PACKET_RESUME,   // user code runs from `ip` on
	TW_PACKET_LEAVE,    // a far branch left user space
	TW_PACKET_FILTERED, // a branch to `ip` left the traced range
	// These happen before the instruction at `ip`.
	TW_PACKET_INTERRUPT,
	TW_PACKET_TX_BEGIN,
	TW_PACKET_TX_COMMIT,
	TW_PACKET_TX_ABORT,
	TW_PACKET_PSB, // the next segment takes over
	// These happen wherever the packet before them led.
	TW_PACKET_CUT, // what came before belongs to another track
	TW_PACKET_OVERFLOW,
	TW_PACKET_BAD,
	TW_PACKET_END,
};

// What a packet's cycle count says about its time.
enum tw_grade {
	TW_GRADE_OWN,    // a CYC came with it
	TW_GRADE_SHARED, // it came before the CYC threshold had passed
	TW_GRADE_AFTER,  // only that it came later
};

struct tw_packet {
	uint64_t ip;
	uint64_t cycles; // since the segment began
	uint32_t item;   // its first
	uint32_t end;    // the offset of the byte after it
	uint8_t kind;    // enum tw_packet_kind
	uint8_t bits;    // of a resume: 16, 32 or 64
	uint8_t grade;   // enum tw_grade
};

// An item is one answer to the question "where next?": its packet's index, shifted, and a value.
// A TNT packet has one for each bit, and any other packet has one.
enum { TW_ITEM_NOT_TAKEN, TW_ITEM_TAKEN, TW_ITEM_TIP, TW_ITEM_EVENT };
#define TW_ITEM(packet, value) ((uint32_t)(packet) << 2 | (value))
#define TW_ITEM_PACKET(item) ((item) >> 2)
#define TW_ITEM_VALUE(item) (3 & (item))

enum tw_mark_kind {
	TW_MARK_TSC,  // of a PSB in user code
	TW_MARK_WAKE, // any other TSC, before which the core's clock may have stood still
	TW_MARK_MTC,
	TW_MARK_BREAK, // no time: cycles were lost here, or changed their length
};

// A reading of the TSC, between two packets.
struct tw_mark {
	uint64_t tsc, cycles;
	int64_t time;    // the clock fills this in
	uint32_t packet; // the first one after it
	uint8_t kind;    // enum tw_mark_kind
	uint8_t grade;   // enum tw_grade
	uint8_t cbr;     // the core's ratio from here on; 0: unknown
};

// An overflow can hide whole turns of the MTC counter, so these packets may be `ticks` later.
struct tw_doubt {
	uint32_t first, end;
	uint64_t ticks;
};

struct tw_scan {
	TW_VEC(struct tw_packet) packets;
	TW_VEC(uint32_t) items;
	TW_VEC(struct tw_mark) marks;
	TW_VEC(struct tw_doubt) doubts;
	uint64_t cycles;   // in all
	bool from_psb;     // its first packet is a resume that the PSB gave
	bool plain;        // libipt can read its bytes as they are, and finds the same packets
	bool changes_mode; // a TIP comes with another instruction set
	bool has_mtc;
};

struct tw_pt_segment {
	// TW_SEGMENT_SLACK bytes past `readable` can be read too, and mean nothing.
	const uint8_t *bytes;
	size_t len;      // up to the next PSB
	size_t readable; // more than `len` if a PSB follows
	uint64_t offset; // in its stream
	uint64_t tsc;    // as in struct tw_piece
};

enum { TW_SEGMENT_SLACK = 64 };

// False when memory runs out. Reuses the arrays of `scan`.
bool tw_scan_segment(const struct tw_pt_segment *segment, const struct tw_pt_setup *setup,
		     struct tw_scan *scan);
// Puts a TW_PACKET_CUT before the first packet that ends after `offset`.
void tw_scan_cut(struct tw_scan *scan, uint32_t offset);
// Drops the packets that end after `offset`.
void tw_scan_truncate(struct tw_scan *scan, uint32_t offset);
void tw_scan_free(struct tw_scan *scan);

// Where a branch needs a TIP and `items[at]` is a TNT bit, the TIP may have been deferred behind
// the rest of that TNT. If so, moves it to `at`.
bool tw_scan_undefer(struct tw_scan *scan, uint32_t at);
