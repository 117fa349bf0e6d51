#include "collector/ptrace/outbox.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

// False if the message must be sent again later.
static bool try_send(const struct tw_outbox *outbox, const void *message, size_t len)
{
	return send(outbox->socket, message, len, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0 ||
	       errno != EAGAIN;
}

void tw_outbox_send(struct tw_outbox *outbox, const void *message, size_t len)
{
	if ((!outbox->queue.len && try_send(outbox, message, len)) ||
	    !tw_buffer_room(&outbox->queue, sizeof(len) + len))
		return;
	tw_buffer_add(&outbox->queue, &len, sizeof(len));
	tw_buffer_add(&outbox->queue, message, len);
}

void tw_outbox_flush(struct tw_outbox *outbox)
{
	struct tw_buffer *queue = &outbox->queue;
	for (size_t len; outbox->sent < queue->len; outbox->sent += sizeof(len) + len) {
		memcpy(&len, queue->data + outbox->sent, sizeof(len));
		if (!try_send(outbox, queue->data + outbox->sent + sizeof(len), len))
			break;
	}
	if (outbox->sent > queue->len / 2) {
		queue->len -= outbox->sent;
		memmove(queue->data, queue->data + outbox->sent, queue->len);
		outbox->sent = 0;
	}
}

void tw_outbox_clear(struct tw_outbox *outbox)
{
	tw_buffer_free(&outbox->queue);
	*outbox = (struct tw_outbox){ .socket = outbox->socket };
}
