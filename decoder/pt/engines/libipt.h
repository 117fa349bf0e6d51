/* libipt.h: the reference engine, and the fast one's fallback: libipt's instruction decoder.
 *
 * libipt alone decides where execution goes. Items are popped in step with it only so that each
 * branch is matched with the packet that times it. */
#pragma once

#include "decoder/pt/engines/encode.h"

// `bytes` are those of the queue's segment.
enum tw_halt tw_libipt_run(struct tw_encoder *encoder, const struct tw_pt_setup *setup,
			   const uint8_t *bytes, struct tw_packet_queue *queue);
