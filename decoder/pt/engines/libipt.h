/* libipt.h: the two ways to follow a trail through the code. Each worker has its own of both. */
#pragma once

#include "decoder/pt/engines/blocks.h"
#include "decoder/pt/engines/queue.h"

// The fast engine: a loop over the graph of blocks.
struct tw_fast;

struct tw_fast *tw_fast_create(void);
void tw_fast_destroy(struct tw_fast **fast);
enum tw_halt tw_fast_run(struct tw_fast *fast, struct tw_blocks *blocks, struct tw_trail *trail);

// The reference engine: libipt's instruction decoder.
struct tw_reference {
	const struct tw_pt_setup *setup;
	const struct tw_pt_segment *segment;
	// The segment's packets written anew, where libipt cannot take its own bytes.
	TW_VEC(uint8_t) recoded;
	TW_VEC(uint32_t) offsets; // in `recoded`, by packet; empty until it is needed
	uint32_t end;             // the packet at which the last run's bytes ended
};

void tw_reference_begin(struct tw_reference *reference, const struct tw_pt_segment *segment);
enum tw_halt tw_reference_run(struct tw_reference *reference, struct tw_trail *trail);
void tw_reference_free(struct tw_reference *reference);

// Bytes that start with a PSB at the trail's address and go on with its next item, up to the next
// overflow or the end. Null when memory runs out.
uint8_t *tw_reference_recode(struct tw_reference *reference, const struct tw_trail *trail,
			     size_t *len);
