#include "collector/ptrace/client.h"

#include "base/cleanup.h"
#include "collector/ptrace/descriptor.h"
#include "collector/ptrace/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// Messages are trusted, so it must be this very program, run by this user.
static bool is_our_kind(int32_t pid)
{
	struct stat ours, theirs;
	uint64_t owner;
	char name[16] = "";
	tw_procfs_name(pid, name);
	return !strcmp(name, TW_GUARDIAN_NAME) && tw_procfs_status(pid, "Uid", 10, &owner) &&
	       owner == getuid() && !stat("/proc/self/exe", &ours) &&
	       !stat(tw_procfs_path(pid, "exe").text, &theirs) && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

static int32_t find_tracer(int32_t pid)
{
	DIR *folder = opendir(tw_procfs_path(pid, "task").text);
	uint64_t tracer = 0;
	for (const struct dirent *entry; folder && !tracer && (entry = readdir(folder));)
		tw_procfs_status((int32_t)strtol(entry->d_name, NULL, 10), "TracerPid", 10,
				 &tracer);
	if (folder)
		closedir(folder);
	return (int32_t)tracer;
}

// A guardian whose tickwise has died is soon gone, or else offers itself.
static bool is_orphan(int32_t guardian)
{
	uint64_t parent;
	struct stat ours, theirs;
	return tw_procfs_status(guardian, "PPid", 10, &parent) && !stat("/proc/self/exe", &ours) &&
	       (stat(tw_procfs_path((int32_t)parent, "exe").text, &theirs) ||
		ours.st_ino != theirs.st_ino);
}

struct tw_guardian *tw_guardian_take_over(int32_t pid)
{
	enum { WAIT_MS = 2000, RETRY_MS = 2 };
	int32_t tracer;
	int socket = -1;
	bool offered = false;
	for (int waited = 0; (tracer = find_tracer(pid)) && is_our_kind(tracer);
	     waited += RETRY_MS) {
		char token;
		socket = tw_descriptor_copy(tracer, TW_HANDOVER_FD);
		offered = recv(socket, &token, 1, MSG_DONTWAIT) == 1;
		if (offered || waited >= WAIT_MS || !is_orphan(tracer))
			break;
		tw_close_fd(&socket);
		socket = -1;
		usleep(RETRY_MS * 1000);
	}
	struct tw_guardian *guardian = offered ? calloc(1, sizeof(*guardian)) : NULL;
	if (!guardian) {
		tw_close_fd(&socket);
		return NULL;
	}
	guardian->pid = tracer;
	guardian->socket = socket;
	return guardian;
}

size_t tw_guardian_shutdown(struct tw_guardian **guardian)
{
	struct tw_guardian *self = *guardian;
	if (!self)
		return 0;
	// Unlike close(), this takes effect even if a child has inherited the descriptor.
	shutdown(self->socket, SHUT_WR);
	size_t lingering = 0;
	for (ssize_t len = 1; !lingering && (len > 0 || (len < 0 && errno == EINTR));) {
		len = recv(self->socket, &self->received, sizeof(self->received), 0);
		if (len > 0 && self->received.kind == TW_MESSAGE_LINGERING)
			lingering = self->received.count;
	}
	close(self->socket);
	while (!lingering && waitpid(self->pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	for (size_t i = self->queue_head; i < self->queue.len; i++)
		free(self->queue.items[i]);
	tw_vec_free(&self->queue);
	free(self->current);
	free(self);
	*guardian = NULL;
	return lingering;
}

size_t tw_guardian_queued(const struct tw_guardian *guardian)
{
	return guardian->queue.len - guardian->queue_head;
}

static ssize_t read_message(struct tw_guardian *guardian, int flags)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec body = { &guardian->received, sizeof(guardian->received) };
	struct msghdr header = { .msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control) };
	ssize_t len = recvmsg(guardian->socket, &header, flags | MSG_CMSG_CLOEXEC);
	const struct cmsghdr *rights = len > 0 ? CMSG_FIRSTHDR(&header) : NULL;
	if (rights && rights->cmsg_type == SCM_RIGHTS) {
		memcpy(&guardian->memfd, CMSG_DATA(rights), sizeof(int));
		guardian->has_memfd = true;
	}
	return len;
}

// Reads one message. A reply is left in `received` and gives true; any other joins the queue.
static bool receive(struct tw_guardian *guardian, int flags)
{
	ssize_t len = read_message(guardian, flags);
	if (len < 0 && (errno == EAGAIN || errno == EINTR))
		return false;
	if (len <= 0) {
		guardian->lost = true;
		return false;
	}
	if (guardian->received.kind == TW_MESSAGE_REPLY)
		return true;
	struct tw_message *copy = malloc(sizeof(*copy));
	if (copy && tw_vec_push(&guardian->queue, copy)) {
		memcpy(copy, &guardian->received, len);
	} else {
		free(copy);
		guardian->lost = true;
	}
	return false;
}

void tw_guardian_send(struct tw_guardian *guardian, enum tw_request_kind kind, int32_t tid,
		      const void *body, size_t len)
{
	guardian->request.kind = kind;
	guardian->request.tid = tid;
	guardian->request.seen = guardian->seen;
	if (len)
		memcpy(guardian->request.patches, body, len);
	while (!guardian->lost && send(guardian->socket, &guardian->request, TW_REQUEST_HEAD + len,
				       MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
		// The guardian may itself be blocked in send(), so keep reading.
		guardian->lost = errno != EAGAIN;
		poll(&(struct pollfd){ .fd = guardian->socket, .events = POLLIN | POLLOUT }, 1, -1);
		receive(guardian, MSG_DONTWAIT);
	}
}

const struct tw_message *tw_guardian_call(struct tw_guardian *guardian, enum tw_request_kind kind,
					  int32_t tid, const void *body, size_t len)
{
	tw_guardian_send(guardian, kind, tid, body, len);
	while (!guardian->lost && !receive(guardian, 0))
		continue;
	errno = guardian->lost ? EPIPE : (int)guardian->received.error;
	return errno ? NULL : &guardian->received;
}

bool tw_guardian_next(struct tw_guardian *guardian, const struct tw_message **out,
		      struct tw_error *err)
{
	free(guardian->current);
	guardian->current = NULL;
	if (!tw_guardian_queued(guardian)) {
		guardian->queue_head = guardian->queue.len = 0;
		receive(guardian, MSG_DONTWAIT);
	}
	if (tw_guardian_queued(guardian))
		guardian->current = guardian->queue.items[guardian->queue_head++];
	*out = guardian->current;
	if (*out && (*out)->kind == TW_MESSAGE_EVENT)
		guardian->seen = (*out)->event.serial;
	if (!*out && guardian->lost)
		return tw_fail(err, TW_SYSTEM, "check on the program, and record again",
			       "the guardian process (%d) has died", guardian->pid);
	return true;
}
