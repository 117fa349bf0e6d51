/* encode.h: re-encodes a scan as plain packets, where libipt cannot use the original bytes.
 *
 * libipt starts only at a PSB, cannot skip kernel trace, and in older releases rejects the newer
 * packets. Every IP here is uncompressed, so a PSB+ can be put before any item. */
#pragma once

#include "decoder/pt/engines/queue.h"

// Set `offsets.len` to 0 for each new scan.
struct tw_encoder {
	TW_VEC(uint8_t) bytes;
	TW_VEC(uint32_t) offsets; // in `bytes`, by packet
	uint32_t end;             // the packet at which the last result ended
};

// Returns a PSB+ at the queue's IP, and then its items up to the next overflow or the end. Null
// when memory runs out.
uint8_t *tw_encode_queue(struct tw_encoder *encoder, const struct tw_packet_queue *queue,
			 size_t *len);
