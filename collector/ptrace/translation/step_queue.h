/* step_queue.h: what the stepped threads have run, in order, until it is sent to tickwise.
 *
 * What ran as translated code stays in its branch log meanwhile, and becomes packets only when it
 * is sent. So history that a ring buffer would overwrite anyway costs next to nothing. */
#pragma once

#include "base/vec.h"
#include "collector/ptrace/outbox.h"
#include "collector/ptrace/protocol.h"
#include "collector/translator/cache.h"

struct tw_queued_step {
	struct tw_step step;
	// Of a TW_STEP_PACKETS.
	const tw_log_record *records;
	size_t count;
	const struct tw_translation_cache *cache;
	size_t code_at; // of a TW_STEP_CODE: where the queue has its bytes
};

struct tw_step_queue {
	struct tw_stepping_settings settings;
	struct tw_outbox *outbox; // null to discard the steps
	TW_VEC(struct tw_queued_step) items;
	struct tw_buffer code;
	size_t records;   // in all of them
	uint64_t flushes; // so far
};

void tw_step_queue_push(struct tw_step_queue *queue, const struct tw_queued_step *item);
// False when memory runs out.
bool tw_step_queue_push_code(struct tw_step_queue *queue, int32_t tid, uint64_t address,
			     const uint8_t *bytes, size_t len);
// Keeps only the number of instructions of a thread's packets, among the items from `first` to
// `end`.
void tw_step_queue_drop(struct tw_step_queue *queue, int32_t tid, size_t first, size_t end);
void tw_step_queue_flush(struct tw_step_queue *queue);
// Flushes if enough is waiting.
void tw_step_queue_offer(struct tw_step_queue *queue);
