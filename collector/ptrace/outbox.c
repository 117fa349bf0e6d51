#include "collector/ptrace/outbox.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void drop_enclosed(struct tw_outbox *outbox)
{
	if (outbox->encloses)
		close(outbox->enclosed);
	outbox->encloses = false;
}

void tw_outbox_enclose(struct tw_outbox *outbox, int fd)
{
	drop_enclosed(outbox);
	outbox->encloses = true;
	outbox->enclosed = fd;
}

// False if the message must be sent again later.
static bool try_send(struct tw_outbox *outbox, const void *message, size_t len)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct cmsghdr *rights = (struct cmsghdr *)control;
	rights->cmsg_len = CMSG_LEN(sizeof(int));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &outbox->enclosed, sizeof(int));
	struct msghdr header = { .msg_iov = &(struct iovec){ (void *)message, len },
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = outbox->encloses ? sizeof(control) : 0 };
	ssize_t sent = sendmsg(outbox->socket, &header, MSG_NOSIGNAL | MSG_DONTWAIT);
	if (sent < 0 && errno != EAGAIN) { // perhaps too many descriptors are in flight
		header.msg_controllen = 0;
		sent = sendmsg(outbox->socket, &header, MSG_NOSIGNAL | MSG_DONTWAIT);
	}
	if (sent < 0 && errno == EAGAIN)
		return false;
	drop_enclosed(outbox);
	return true;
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
	drop_enclosed(outbox);
	*outbox = (struct tw_outbox){ .socket = outbox->socket };
}
