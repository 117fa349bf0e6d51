/* packets.h: encodes one thread's instructions as the PT packets that a CPU would write when
 * tracing user space with `tsc` and `noretcomp`.
 *
 * The ring buffer is a list of blocks that each begin with a PSB, so the oldest can always be
 * dropped. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "collector/ptrace/protocol.h"

struct tw_step_block {
	struct tw_buffer bytes;
	uint64_t tsc;
};

// Zero all but `capacity` to begin.
struct tw_step_encoder {
	uint64_t capacity; // 0 keeps everything
	TW_VEC(struct tw_step_block) blocks;
	size_t first;   // the blocks before it have been dropped
	uint64_t bytes; // in all but the last block
	bool wrapped, failed;
	// A decoder looks the code up at each PSB, so a new block begins once these differ.
	uint64_t code_changes, block_code_changes;

	bool enabled; // in user space
	bool is_32bit;
	uint64_t ip; // of the next instruction, while enabled
	uint64_t last_ip;
	uint8_t tnt, tnt_bits;
};

// A block ends with the step that brings it to this size.
uint64_t tw_step_block_size(uint64_t capacity);
// `tsc` is the time at which the step began. Gives the number of instructions that a decoder
// will count for it.
unsigned tw_step_encoder_add(struct tw_step_encoder *packets, const struct tw_step *step,
			     uint64_t tsc);
// Ends the flow as an interrupt would.
void tw_step_encoder_stop(struct tw_step_encoder *packets);
// How many of the oldest blocks no longer fit. The caller drops them, and sets `wrapped`.
size_t tw_step_encoder_excess(const struct tw_step_encoder *packets);
// Drops the first `count` blocks that are left.
void tw_step_encoder_drop(struct tw_step_encoder *packets, size_t count);
void tw_step_encoder_free(struct tw_step_encoder *packets);
