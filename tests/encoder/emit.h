/* emit.h: writes the simulated CPU's packets, and advances its clocks. */
#pragma once

#include "tests/encoder/sim.h"

// The top three bits of these say how the IP is compressed.
enum tw_ip_opcode {
	TW_EMIT_TIP = 0x0d,
	TW_EMIT_PGE = 0x11,
	TW_EMIT_PGD = 0x01,
	TW_EMIT_FUP = 0x1d
};

// Lets cycles pass, with their MTCs.
void tw_emit_cycles(struct tw_sim *sim, uint64_t cycles);
// Stops the core's clock for so many TSC ticks, and then sends TSC, TMA and CBR.
void tw_emit_stop(struct tw_sim *sim, double ticks);
void tw_emit_frequency(struct tw_sim *sim, uint8_t cbr);
void tw_emit_psb(struct tw_sim *sim);

void tw_emit_bit(struct tw_sim *sim, bool taken);
// Sends the TNT that is being filled, and the TIPs that wait behind it.
void tw_emit_flush(struct tw_sim *sim);
// A TIP that the CPU may defer.
void tw_emit_indirect(struct tw_sim *sim, uint64_t ip);
// An `ip` of 0 is suppressed.
void tw_emit_ip(struct tw_sim *sim, enum tw_ip_opcode opcode, uint64_t ip);
void tw_emit_mode(struct tw_sim *sim, uint8_t payload);
void tw_emit_overflow(struct tw_sim *sim);
