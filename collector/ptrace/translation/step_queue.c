#include "collector/ptrace/translation/step_queue.h"

#include "collector/translator/encode.h"

#include <string.h>

#define MAX_ITEMS 512
#define MAX_ITEMS_FOR_RING 32768

// The one that is being filled. It is empty except during a flush.
static struct tw_message message = { .kind = TW_MESSAGE_STEPS };

static void send_message(const struct tw_step_queue *queue)
{
	if (message.count)
		tw_outbox_send(queue->outbox, &message,
			       TW_MESSAGE_HEAD + message.count * sizeof(struct tw_step));
	message.count = 0;
}

// Room for a step, and for the packets that follow it.
static struct tw_step *make_room(const struct tw_step_queue *queue, size_t packet_bytes)
{
	if (message.count + tw_step_slots(packet_bytes) > TW_MAX_STEPS)
		send_message(queue);
	return &message.steps[message.count];
}

static void add_packets(const struct tw_step_queue *queue, const struct tw_queued_step *item)
{
	size_t limit = queue->settings.packet_bytes;
	struct tw_step step = item->step;
	for (size_t done = 0; done < item->count; step.ip = step.next) {
		struct tw_step *room = make_room(queue, limit + TW_ENCODE_SLACK);
		struct tw_log_encoded encoded =
			tw_log_encode(item->records + done, item->count - done, item->cache,
				      (uint8_t *)(room + 1), limit);
		done += encoded.records;
		step.next = tw_cache_target(item->cache, item->records[done - 1]);
		step.instructions = encoded.instructions;
		step.packet_bytes = encoded.bytes;
		*room = step;
		message.count += tw_step_slots(encoded.bytes);
	}
}

static void add_item(const struct tw_step_queue *queue, const struct tw_queued_step *item)
{
	if (!queue->outbox)
		return;
	if (item->step.kind == TW_STEP_PACKETS) {
		add_packets(queue, item);
		return;
	}
	struct tw_step *room = make_room(queue, item->step.packet_bytes);
	*room = item->step;
	if (item->step.kind == TW_STEP_CODE)
		memcpy(room + 1, queue->code.data + item->code_at, item->step.packet_bytes);
	message.count += tw_step_slots(item->step.packet_bytes);
}

void tw_step_queue_flush(struct tw_step_queue *queue)
{
	tw_vec_each(item, &queue->items)
		add_item(queue, item);
	send_message(queue);
	queue->items.len = queue->code.len = queue->records = 0;
	queue->flushes++;
}

void tw_step_queue_push(struct tw_step_queue *queue, const struct tw_queued_step *item)
{
	queue->records += item->count;
	if (tw_vec_push(&queue->items, *item))
		return;
	tw_step_queue_flush(queue);
	add_item(queue, item);
	send_message(queue);
}

bool tw_step_queue_push_code(struct tw_step_queue *queue, int32_t tid, uint64_t address,
			     const uint8_t *bytes, size_t len)
{
	struct tw_queued_step item = { .step = { .kind = TW_STEP_CODE,
						 .ip = address,
						 .clock = tw_guardian_clock(),
						 .tid = tid,
						 .packet_bytes = len },
				       .code_at = queue->code.len };
	tw_buffer_add(&queue->code, bytes, len);
	if (!queue->code.failed)
		tw_step_queue_push(queue, &item);
	return !queue->code.failed;
}

void tw_step_queue_drop(struct tw_step_queue *queue, int32_t tid, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++) {
		struct tw_step *step = &queue->items.items[i].step;
		if (step->tid == tid && step->kind == TW_STEP_PACKETS)
			step->kind = TW_STEP_OVERWRITTEN;
	}
}

void tw_step_queue_offer(struct tw_step_queue *queue)
{
	const struct tw_stepping_settings *settings = &queue->settings;
	bool is_due = settings->ring_bytes ? queue->items.len >= MAX_ITEMS_FOR_RING
					   : queue->items.len >= MAX_ITEMS ||
						     queue->records > settings->batch / 2;
	if (is_due)
		tw_step_queue_flush(queue);
}
