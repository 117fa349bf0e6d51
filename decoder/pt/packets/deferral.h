/* deferral.h: deferred TIPs (SDM vol. 3, "Deferred TIPs").
 *
 * A CPU may hold TIPs back while it fills a TNT. It sends the TNT when that is full or another
 * packet forces it out, and the TIPs after it. So a TNT may hold bits from both sides of a branch
 * whose TIP comes later. */
#pragma once

#include "decoder/pt/packets/scan.h"

// The item after the last bit of the TNT that item `at` belongs to; `at` if that is no bit.
uint32_t tw_scan_tnt_end(const struct tw_scan *scan, uint32_t at);

// Call when a branch needs a TIP but item `at` is a TNT bit. If a TIP follows that TNT, it is moved
// to `at`. Returns whether one did.
bool tw_scan_undefer(struct tw_scan *scan, uint32_t at);

// TIPs that follow each other with no other packet between them.
struct tw_tip_run {
	uint32_t end;         // the packet after the last
	bool may_be_deferred; // then decoding cannot restart at them: later bits may have gone
			      // before
};

// The run that a TIP packet is part of.
struct tw_tip_run tw_scan_tip_run(const struct tw_scan *scan, uint32_t tip);
