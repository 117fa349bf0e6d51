/* scanner.h: the state that the three parts of the scan share.
 *
 * scan.c reads bytes, scan_flow.c follows where the thread is, and scan_time.c follows the clocks.
 * The arrays have room for whatever the segment can hold, so nothing here can fail. */
#pragma once

#include "decoder/pt/packets/scan.h"

enum tw_scanner_state {
	TW_SCANNER_USER,
	TW_SCANNER_OFF,
	TW_SCANNER_KERNEL,
	TW_SCANNER_OVERFLOWED, // no packet has said yet where the thread is
};

// What the next FUP gives the address of.
enum tw_fup_use { TW_FUP_INTERRUPT, TW_FUP_TRANSACTION, TW_FUP_NOTHING };

enum tw_header { TW_HEADER_NONE, TW_HEADER_OPENING, TW_HEADER_CLOSING };

struct tw_scanner {
	struct tw_scan *scan;
	const struct tw_pt_setup *setup;
	uint32_t end; // of the packet at hand
	bool done;

	enum tw_scanner_state state;
	enum tw_header header;
	enum tw_fup_use fup_use;
	enum tw_packet_kind transaction;
	uint64_t last_ip, fup;
	bool has_fup;
	bool tentative; // the last packet is a resume that an erratum may have made up
	bool closed;    // the last packet is the closing PSB
	uint8_t bits;
	bool knows_mode;
	uint8_t block_item_len; // inside a block of PEBS data

	uint64_t cycles;
	enum tw_grade grade; // of the next packet
	uint64_t reference, tsc;
	uint64_t crystal_origin, crystal_ticks; // the TSC at the last TMA's tick, and ticks since
	uint32_t crystal;                       // the low bits of the last known tick
	enum { TW_CRYSTAL_UNKNOWN, TW_CRYSTAL_FROM_TMA, TW_CRYSTAL_FROM_MTC } crystal_source;
	uint8_t cbr;
	uint32_t first_overflow; // the packet after it, if one came since the last TSC
};

struct tw_packet *tw_scanner_add(struct tw_scanner *scanner, enum tw_packet_kind kind, uint64_t ip);
void tw_scanner_finish(struct tw_scanner *scanner, enum tw_packet_kind kind);

// `bits` has a stop bit above the oldest.
void tw_scanner_tnt(struct tw_scanner *scanner, uint64_t bits);
// `ip` is null if it was suppressed.
void tw_scanner_tip(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_enable(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_disable(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_fup(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_mode(struct tw_scanner *scanner, uint8_t payload);
void tw_scanner_overflow(struct tw_scanner *scanner);
void tw_scanner_close(struct tw_scanner *scanner);
void tw_scanner_end_header(struct tw_scanner *scanner);

void tw_scanner_tsc(struct tw_scanner *scanner, uint64_t low_bits);
void tw_scanner_tma(struct tw_scanner *scanner, uint16_t crystal, uint16_t fast_counter);
void tw_scanner_mtc(struct tw_scanner *scanner, uint8_t payload);
void tw_scanner_cbr(struct tw_scanner *scanner, uint8_t ratio);
void tw_scanner_break(struct tw_scanner *scanner);
