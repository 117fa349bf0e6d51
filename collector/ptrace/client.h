/* client.h: tickwise's end of the socket to the guardian process. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "collector/ptrace/protocol.h"

struct tw_guardian {
	int32_t pid;
	int socket; // readable when there is a message besides those in the queue
	bool lost;
	bool has_memfd;
	int memfd;     // the last that the guardian has sent, until it is taken
	uint64_t seen; // the serial number of the last event that was given out
	// Events and steps that arrived while waiting for a reply.
	TW_VEC(struct tw_message *) queue;
	size_t queue_head;
	struct tw_message *current;
	struct tw_message received;
	struct tw_request request;
};

// Connects to the guardian of an earlier recording, if one lingers in this process. Else null.
struct tw_guardian *tw_guardian_take_over(int32_t pid);
// Returns when the program's code is restored. Gives the number of threads that are still traced,
// each until its present system call ends.
size_t tw_guardian_shutdown(struct tw_guardian **guardian);
size_t tw_guardian_queued(const struct tw_guardian *guardian);

// For requests that get no reply. If the guardian is dead, the next call that can fail says so.
void tw_guardian_send(struct tw_guardian *guardian, enum tw_request_kind kind, int32_t tid,
		      const void *body, size_t len);
// The reply lasts until the next request. Null, with errno set, on any failure.
const struct tw_message *tw_guardian_call(struct tw_guardian *guardian, enum tw_request_kind kind,
					  int32_t tid, const void *body, size_t len);

// Gives the next event or batch of steps, which lasts until the next call, or null for none yet.
bool tw_guardian_next(struct tw_guardian *guardian, const struct tw_message **out,
		      struct tw_error *err);
