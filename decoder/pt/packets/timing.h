/* timing.h: turns TSC, TMA, MTC and CBR packets into time anchors. */
#pragma once

#include "decoder/pt/packets/scanner.h"

void tw_scanner_tsc(struct tw_scanner *scanner, uint64_t low_bits);
void tw_scanner_tma(struct tw_scanner *scanner, uint16_t crystal, uint16_t fast_counter);
void tw_scanner_mtc(struct tw_scanner *scanner, uint8_t payload);
void tw_scanner_cbr(struct tw_scanner *scanner, uint8_t ratio);
void tw_scanner_add_anchor(struct tw_scanner *scanner, enum tw_anchor_kind kind);
