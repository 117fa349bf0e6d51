/* libipt.h: the reference engine, and the fast one's fallback: libipt's instruction decoder.
 *
 * libipt decides where execution goes, and items are popped in step with it so that each branch is
 * matched with the packet that times it. It would go wrong at two kinds of return, which are taken
 * here, and libipt is restarted at their target: one whose TIP is deferred, and a compressed one
 * after an uncompressed one, for which libipt does not pop its return stack. */
#pragma once

#include "decoder/pt/engines/encode.h"

// `bytes` are those of the queue's segment.
enum tw_halt tw_libipt_run(struct tw_encoder *encoder, const struct tw_pt_setup *setup,
			   const uint8_t *bytes, struct tw_packet_queue *queue);
