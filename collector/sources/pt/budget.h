/* budget.h: shares the locked memory that the kernel allows among the threads' rings.
 *
 * Other programs of the same user draw on the same allowance, so it is learnt from refusals, not
 * computed. All threads get the same size: when one more ring does not fit, all are halved, and
 * keep their history. A size that the user chose is never taken from a thread that has it. */
#pragma once

#include "collector/session/session.h"
#include "collector/sources/pt/detect.h"
#include "collector/sources/pt/history.h"

struct tw_pt_thread {
	struct tw_pt_history history;
	bool running;  // its ring is enabled, or would be if it had one
	bool untraced; // it was refused a ring, and the recording says so
};

struct tw_pt_budget {
	struct tw_session *session;
	struct tw_pt_plan plan;
	int epoll_fd;
	uint64_t wanted, share; // bytes of history for each thread
	size_t crowd;           // how many threads there were when the share last shrank

	// For the closing notes.
	uint64_t smallest;
	size_t most_threads, untraced;
	struct tw_pt_refusal shrank_for, untraced_for;
};

// Gives a thread that has no ring a new one, and starts it if the thread is `running`.
bool tw_pt_budget_equip(struct tw_pt_budget *budget, struct tw_pt_thread *thread,
			struct tw_pt_refusal *refusal);
// Records that a thread goes without.
void tw_pt_budget_give_up(struct tw_pt_budget *budget, struct tw_pt_thread *thread,
			  struct tw_pt_refusal refusal);
void tw_pt_budget_report(const struct tw_pt_budget *budget);
