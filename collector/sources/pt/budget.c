#include "collector/sources/pt/budget.h"

#include "base/cleanup.h"

#include <errno.h>
#include <sys/epoll.h>

// Root may lock any amount. Rings of the default size leave the rest of memory to the program.
#define MEMORY_SHARE 8
#define SHORT_HISTORY (128 << 10)

static size_t live_threads(const struct tw_pt_budget *budget)
{
	size_t count = 0;
	tw_vec_each(process, &budget->session->tracee.processes)
		count += (*process)->threads_alive;
	return TW_MAX(count, 1);
}

static bool open_ring(struct tw_pt_budget *budget, struct tw_pt_thread *thread, uint64_t bytes,
		      struct tw_pt_open_error *failure)
{
	struct tw_event ring;
	if (!tw_pt_ring_open(&budget->support.config, thread->history.task->tid, bytes, &ring,
			     failure))
		return false;
	// Edge-triggered, as the event of a thread that has gone stays readable for ever.
	struct epoll_event interest = { .events = EPOLLIN | EPOLLET };
	if (epoll_ctl(budget->epoll_fd, EPOLL_CTL_ADD, ring.fd, &interest)) {
		*failure = (struct tw_pt_open_error){ .error = errno };
		tw_event_close(&ring);
		return false;
	}
	thread->history.ring = ring;
	thread->history.truncated_at = UINT64_MAX;
	if (thread->running)
		tw_pt_ring_start(&ring);
	budget->smallest = TW_MIN(budget->smallest, bytes);
	return true;
}

// Replaces a ring with a smaller one while its thread runs on. If the thread got CPU time in
// between, trace is missing.
static void shrink(struct tw_pt_budget *budget, struct tw_pt_thread *thread)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_TASK_CLOCK };
	tw_cleanup(tw_close_fd) int clock = tw_event_open(attr, thread->history.task->tid);
	tw_pt_long_call_flush(&thread->long_call, &thread->history);
	tw_pt_history_close_ring(&thread->history);
	struct tw_pt_open_error failure;
	if (!open_ring(budget, thread, budget->share, &failure))
		tw_pt_budget_mark_untraced(budget, thread, failure);
	uint64_t ran;
	if (thread->running && (clock < 0 || read(clock, &ran, sizeof(ran)) != sizeof(ran) || ran))
		thread->history.lost_before = true;
}

static void halve_share(struct tw_pt_budget *budget, size_t threads)
{
	budget->share /= 2;
	budget->threads_at_shrink = threads;
	tw_vec_each(task, &budget->session->tracee.tasks) {
		struct tw_pt_thread *thread = (*task)->source_data;
		if (thread && thread->history.ring.aux_bytes > budget->share)
			shrink(budget, thread);
	}
}

bool tw_pt_budget_allocate(struct tw_pt_budget *budget, struct tw_pt_thread *thread,
			   struct tw_pt_open_error *failure)
{
	bool user_chose = budget->session->options->buffer;
	size_t threads = live_threads(budget);
	budget->most_threads = TW_MAX(budget->most_threads, threads);
	// Once three quarters of the threads have gone, new rings may be larger again.
	while (budget->share < budget->support.wanted && threads * 4 <= budget->threads_at_shrink) {
		budget->share *= 2;
		budget->threads_at_shrink /= 2;
	}
	uint64_t spare_memory = sysconf(_SC_PHYS_PAGES) * TW_PAGE_BYTES / MEMORY_SHARE;
	for (uint64_t bytes = budget->share;;) {
		bool smallest = bytes == TW_PT_SMALLEST_RING;
		if (!user_chose && !smallest && bytes * threads > spare_memory)
			*failure = (struct tw_pt_open_error){ ENOMEM, true };
		else if (open_ring(budget, thread, bytes, failure))
			return true;
		// Short histories, and those of a chosen size, matter more than page faults.
		struct tw_session *session = budget->session;
		if (failure->memory && (user_chose || bytes <= SHORT_HISTORY) &&
		    session->stop_sampling && session->stop_sampling(session))
			continue;
		if (!failure->memory || smallest)
			return false;
		budget->shrank_for = *failure;
		if (!user_chose)
			halve_share(budget, threads);
		bytes /= 2;
	}
}

void tw_pt_budget_mark_untraced(struct tw_pt_budget *budget, struct tw_pt_thread *thread,
				struct tw_pt_open_error failure)
{
	if (thread->untraced || failure.error == ESRCH)
		return;
	thread->untraced = true;
	budget->untraced++;
	budget->untraced_for = failure;
	tw_writer_untraced(
		budget->session->writer, tw_session_stamp(budget->session, thread->history.task),
		failure.memory && failure.error == EPERM ? TW_CAUSE_LOCKED_MEMORY
							 : tw_cause_of_errno(failure.error));
}

void tw_pt_budget_report(const struct tw_pt_budget *budget)
{
	FILE *notes = budget->session->notes;
	struct tw_error why;
	if (budget->smallest < budget->support.wanted) {
		tw_pt_explain(budget->shrank_for, budget->support.wanted, budget->most_threads,
			      &why);
		tw_note(notes, "the history per thread shrank from %s to %s: %s; %s",
			tw_show_size(budget->support.wanted).text,
			tw_show_size(budget->smallest).text, why.cause, why.remedy);
	}
	if (budget->untraced) {
		tw_pt_explain(budget->untraced_for, budget->support.wanted, budget->most_threads,
			      &why);
		tw_note(notes, "%zu thread%s not traced: %s; %s", budget->untraced,
			budget->untraced == 1 ? " was" : "s were", why.cause, why.remedy);
	}
}
