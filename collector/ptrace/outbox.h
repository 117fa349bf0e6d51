/* outbox.h: sends the guardian's messages without ever waiting for tickwise to read them. */
#pragma once

#include "base/buffer.h"

struct tw_outbox {
	int socket;
	struct tw_buffer queue; // messages that did not fit in the socket, each after its length
	size_t sent;            // bytes of the queue
	bool encloses;
	int enclosed; // a descriptor that is yet to be sent
};

// A message is lost only if tickwise is dead, or if `queue.failed` is set.
void tw_outbox_send(struct tw_outbox *outbox, const void *message, size_t len);
// Takes over a descriptor, which will arrive no later than the next message.
void tw_outbox_enclose(struct tw_outbox *outbox, int fd);
// Sends as much of the queue as fits.
void tw_outbox_flush(struct tw_outbox *outbox);
void tw_outbox_clear(struct tw_outbox *outbox);
