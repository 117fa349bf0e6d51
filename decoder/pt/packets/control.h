/* control.h: handles control-flow packets, and tracks by them whether user code is running. */
#pragma once

#include "decoder/pt/packets/scanner.h"

// `bits` has a stop bit above the oldest. `ip` is null if it was suppressed.
void tw_scanner_tnt(struct tw_scanner *scanner, uint64_t bits);
void tw_scanner_tip(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_enable(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_disable(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_fup(struct tw_scanner *scanner, const uint64_t *ip);
void tw_scanner_mode(struct tw_scanner *scanner, uint8_t payload);
void tw_scanner_overflow(struct tw_scanner *scanner);
void tw_scanner_end_header(struct tw_scanner *scanner);
// Stops parsing, with TW_PACKET_END or TW_PACKET_BAD.
void tw_scanner_finish(struct tw_scanner *scanner, enum tw_packet_kind kind);
