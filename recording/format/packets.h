/* packets.h: the little that a recording must know about PT packets. */
#pragma once

#include "recording/reader/recording.h"

// Null if there is none.
const uint8_t *tw_last_psb(const uint8_t *bytes, size_t len);

// What a stretch of packets shows about how it was recorded.
struct tw_survey {
	bool psb, tsc, mtc, cyc;
	uint64_t first_tsc, last_tsc;
};

struct tw_survey tw_survey_packets(const uint8_t *bytes, size_t len);

// How a later copy of a ring begins with what an earlier copy ended with.
struct tw_overlap {
	size_t skipped;  // bytes before the earlier copy's last PSB
	size_t repeated; // bytes from that PSB to the earlier copy's end
	bool nothing_new;
};

// All zero if the ring has been overwritten since.
struct tw_overlap tw_find_overlap(const struct tw_piece *earlier, const struct tw_piece *later);
