/* scanner.h: the parser's state, which the handlers of control-flow and timing packets update.
 *
 * The scan's arrays have room for whatever the segment can hold, so no handler can fail. */
#pragma once

#include "decoder/pt/packets/scan.h"

enum tw_scanner_state {
	TW_SCANNER_USER, // or in kernel code that is followed
	TW_SCANNER_OFF,
	TW_SCANNER_KERNEL,     // which is skipped
	TW_SCANNER_OVERFLOWED, // after an OVF, until a packet gives an IP
};

// What the next FUP binds to.
enum tw_fup_use { TW_FUP_INTERRUPT, TW_FUP_TRANSACTION, TW_FUP_NOTHING };

// Which PSB+ is being parsed: the segment's own, or that of the next segment.
enum tw_psb_header { TW_HEADER_NONE, TW_HEADER_OPENING, TW_HEADER_CLOSING };

struct tw_scanner {
	struct tw_scan *scan;
	const struct tw_pt_setup *setup;
	uint32_t end; // the offset after the current packet
	bool done;

	enum tw_scanner_state state;
	enum tw_psb_header header;
	enum tw_fup_use fup_use;
	enum tw_packet_kind transaction;
	uint64_t last_ip, fup;
	bool has_fup;
	bool in_kernel; // at the last resume
	bool tentative; // the last packet is a resume that an erratum may have caused
	bool closed;    // the last packet is the closing PSB
	uint8_t bits;
	bool knows_mode;
	uint8_t block_item_len; // of a BIP, between BBP and BEP; else 0

	uint64_t cycles;
	enum tw_precision precision; // of the next packet
	uint64_t reference, tsc;     // `reference` supplies the top 8 bits, which TSC packets lack
	uint64_t crystal_origin, crystal_ticks; // the TSC at the last TMA; crystal ticks since
	uint32_t crystal;                       // the CTC bits of the last TMA or MTC
	enum { TW_CRYSTAL_UNKNOWN, TW_CRYSTAL_FROM_TMA, TW_CRYSTAL_FROM_MTC } crystal_source;
	uint8_t cbr;
	uint32_t first_overflow; // the packet after the first OVF since the last TSC, or 0
};

static inline struct tw_packet *tw_scanner_add(struct tw_scanner *scanner, enum tw_packet_kind kind,
					       uint64_t ip)
{
	struct tw_scan *scan = scanner->scan;
	unsigned value = kind == TW_PACKET_TIP ? TW_ITEM_TIP : TW_ITEM_EVENT;
	struct tw_packet *packet = &scan->packets.items[scan->packets.len];
	*packet = (struct tw_packet){ .ip = ip,
				      .cycles = scanner->cycles,
				      .item = scan->items.len,
				      .end = scanner->end,
				      .kind = kind,
				      .precision = scanner->precision,
				      .bits = scanner->bits,
				      .outcomes = kind == TW_PACKET_TIP ? TW_OUTCOMES_TIP
									: TW_OUTCOMES_OTHER };
	if (kind != TW_PACKET_TNT)
		scan->items.items[scan->items.len++] = TW_ITEM(scan->packets.len, value);
	scan->packets.len++;
	scanner->tentative = false;
	return packet;
}

// Adds the segment's last packet, once. A FUP in the closing PSB+ turns it into a TW_PACKET_PSB.
static inline void tw_scanner_close(struct tw_scanner *scanner)
{
	if (!scanner->closed)
		tw_scanner_add(scanner, TW_PACKET_END, 0);
	scanner->closed = true;
}
