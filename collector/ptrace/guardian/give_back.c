#include "collector/ptrace/guardian/give_back.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/inject.h"
#include "collector/ptrace/guardian/quiesce.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/seccomp.h"

#include <string.h>
#include <sys/syscall.h>

#define OUR_MEMFD "/memfd:tickwise"

// A forked child may have done anything with what it inherited, or have missed the newest entries.
static bool is_our_descriptor(int32_t tid, int fd)
{
	char target[sizeof(OUR_MEMFD)] = "";
	return readlink(tw_procfs_fd_path(tid, fd).text, target, sizeof(target) - 1) > 0 &&
	       !strcmp(target, OUR_MEMFD);
}

static bool is_our_mapping(const struct tw_maps *maps, const struct tw_ledger_range *mapping)
{
	size_t index = tw_maps_from(maps, mapping->start);
	if (index == maps->areas.len)
		return false;
	const struct tw_area *area = &maps->areas.items[index];
	return area->start <= mapping->start && area->executable == mapping->executable &&
	       (!area->inode || strstr(area->name, OUR_MEMFD) == area->name);
}

// False if the tracee has ended, or cannot run.
static bool inject(struct tw_tracer *tracer, struct tw_lwp *tracee, long number, uint64_t first,
		   uint64_t second)
{
	struct tw_syscall call = { number,
				   { first, second },
				   tracee->memory->ledger.syscall_instruction };
	int64_t result;
	return !tw_inject_next(tracer, tracee, &call, &result);
}

static bool settle_ledger(struct tw_tracer *tracer, struct tw_lwp *tracee,
			  const struct tw_maps *maps)
{
	struct tw_ledger *ledger = &tracee->memory->ledger;
	while (ledger->descriptors.len) {
		int fd = ledger->descriptors.items[--ledger->descriptors.len];
		if (is_our_descriptor(tracee->tid, fd) && !inject(tracer, tracee, SYS_close, fd, 0))
			return false;
	}
	while (!ledger->pinned && ledger->mappings.len) {
		struct tw_ledger_range last = ledger->mappings.items[--ledger->mappings.len];
		if (is_our_mapping(maps, &last) &&
		    !inject(tracer, tracee, SYS_munmap, last.start, last.end - last.start))
			return false;
	}
	return !tw_inject_end(tracer, tracee);
}

// One that waits in vfork is at a system call, so in the program's own code.
static bool is_clear(const struct tw_tracer *tracer, const struct tw_memory *memory)
{
	tw_map_each(slot, &tracer->by_tid) {
		const struct tw_lwp *tracee = tw_lwp_of(slot);
		if (tracee->memory == memory && !tracee->disarmed &&
		    (tracee->state != TW_LWP_VFORKING || !tracee->leaving))
			return false;
	}
	return true;
}

static void give_back_through(struct tw_tracer *tracer, int32_t tid)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(tid, &maps);
	struct tw_lwp *tracee = tw_tracer_find(tracer, tid);
	// It stays stopped only while it is not leaving.
	tracee->leaving = false;
	bool alive = tw_quiesce_thread(tracer, tid);
	if (alive && tw_has_foreign_seccomp(tid))
		tracee->memory->ledger.mappings.len = tracee->memory->ledger.descriptors.len = 0;
	else if (alive)
		settle_ledger(tracer, tracee, &maps);
	tracee = tw_tracer_find(tracer, tid);
	if (tracee)
		tracee->leaving = true;
}

// The main thread is spared while the one that was chosen (departure.h) can do it.
static bool is_to_give_back(const struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	if (!tracee || !tracee->waits_to_give_back || !tw_ledger_is_due(&tracee->memory->ledger))
		return false;
	const struct tw_lwp *chosen = tw_tracer_find(tracer, tracee->memory->ledger.waiting_tid);
	return (chosen == tracee || !chosen || chosen->memory != tracee->memory ||
		!chosen->waits_to_give_back || tw_procfs_state(chosen->tid, NULL) == 'D') &&
	       is_clear(tracer, tracee->memory);
}

void tw_give_back(struct tw_tracer *tracer)
{
	// The table changes while a tracee runs a system call.
	tw_cleanup(tw_vec_free) TW_VEC(int32_t) waiting = { 0 };
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->waits_to_give_back)
			(void)tw_vec_push(&waiting, tw_lwp_of(slot)->tid); // or at the next call
	tw_vec_each(tid, &waiting) {
		struct tw_lwp *tracee = tw_tracer_find(tracer, *tid);
		if (is_to_give_back(tracer, tracee)) {
			give_back_through(tracer, *tid);
			tracee = tw_tracer_find(tracer, *tid);
			if (tracee && tracee->state == TW_LWP_STOPPED)
				tw_tracer_proceed(tracer, tracee, 0);
		}
	}
	tw_vec_each(tid, &waiting) {
		struct tw_lwp *tracee = tw_tracer_find(tracer, *tid);
		if (tracee && tracee->waits_to_give_back &&
		    !tw_ledger_is_due(&tracee->memory->ledger)) {
			// Others wait for a parent up to its next stop.
			tracee->waits_to_give_back = tracee->is_parent;
			tw_lwp_interrupt(tracee);
		}
	}
}

bool tw_give_back_is_near(const struct tw_tracer *tracer)
{
	tw_map_each(slot, &tracer->by_tid) {
		const struct tw_lwp *tracee = tw_lwp_of(slot);
		if (!tracee->memory || tracee->state != TW_LWP_RUNNING)
			continue;
		const struct tw_ledger *ledger = &tracee->memory->ledger;
		bool awaited = tracee->disarmed ? tracee->waits_to_give_back &&
							  is_clear(tracer, tracee->memory)
						: ledger->mappings.len != 0;
		if (awaited && tracee->injection.phase == TW_INJECTION_NONE &&
		    tw_procfs_state(tracee->tid, NULL) != 'D')
			return true;
	}
	return false;
}
