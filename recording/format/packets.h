/* packets.h: finds and inspects PSBs, the points at which a PT decoder can synchronize.
 *
 * Nothing here needs the traced code, and nothing reads outside the bytes that it is given. */
#pragma once

#include "base/cursor.h"

enum { TW_PSB_BYTES = 16 };

// The offset of the first whole PSB, or `len`.
size_t tw_find_psb(const uint8_t *bytes, size_t len);
// The last whole PSB, or null.
const uint8_t *tw_last_psb(const uint8_t *bytes, size_t len);

// Which kinds of packet were seen, and the payloads of the first and last TSC packets.
struct tw_packet_summary {
	bool psb, psbend, tsc, mtc, cyc;
	uint64_t first_tsc, last_tsc;
};

// Summarizes a whole trace, resynchronizing after errors.
struct tw_packet_summary tw_summarize_packets(const uint8_t *bytes, size_t len);
// Summarizes the PSB+ that starts at `bytes`. It is complete if `psbend` is set.
struct tw_packet_summary tw_summarize_psb(const uint8_t *bytes, size_t len);

// The offset of the first PSB whose PSB+ is all there, or `len`. If that has a TSC packet, sets
// `tsc`, taking the top byte that the packet lacks from `nearby_tsc`.
size_t tw_find_timed_psb(const uint8_t *bytes, size_t len, uint64_t nearby_tsc, uint64_t *tsc);

// Where the end of one copy of an AUX ring buffer appears again in a later copy.
struct tw_overlap {
	size_t skipped;   // the offset, in the later copy, of the earlier copy's last PSB
	size_t repeated;  // bytes from that PSB to the earlier copy's end
	bool nothing_new; // only padding follows them
};

// All zero if the ring has been overwritten in between.
struct tw_overlap tw_find_overlap(struct tw_cursor earlier, struct tw_cursor later);
