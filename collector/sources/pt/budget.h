/* budget.h: divides the locked memory that the kernel allows among the threads' rings.
 *
 * The user's other programs draw on the same limit, so it is found by trying, not computed. All
 * threads get the same size: when one more ring does not fit, all are halved, and keep their
 * history. A ring whose size the user chose is never shrunk. */
#pragma once

#include "collector/session/session.h"
#include "collector/sources/pt/long_call.h"

struct tw_pt_thread {
	struct tw_pt_history history;
	struct tw_pt_long_call long_call;
	bool running;  // its ring is enabled, or would be if it had one
	bool untraced; // it was refused a ring, and the recording says so
};

struct tw_pt_budget {
	struct tw_session *session;
	struct tw_pt_support support;
	int epoll_fd;
	uint64_t share;           // bytes of history for each thread
	size_t threads_at_shrink; // how many threads there were when the share last shrank

	// For the closing notes.
	uint64_t smallest;
	size_t most_threads, untraced;
	struct tw_pt_open_error shrank_for, untraced_for;
};

// Gives a thread that has no ring a new one, and starts it if the thread is `running`.
bool tw_pt_budget_allocate(struct tw_pt_budget *budget, struct tw_pt_thread *thread,
			   struct tw_pt_open_error *failure);
// Lists a thread that got no ring as untraced in the recording.
void tw_pt_budget_mark_untraced(struct tw_pt_budget *budget, struct tw_pt_thread *thread,
				struct tw_pt_open_error failure);
void tw_pt_budget_report(const struct tw_pt_budget *budget);
