/* finalize_threads.c: replays the gathered changes in order of time, to give each thread its name
 * and each process the history of its mappings. */
#include "recording/reader/parse.h"

#include "base/cleanup.h"

struct replay {
	struct tw_intake *intake;
	struct tw_map space_of_pid;
};

static void replay_free(struct replay *replay)
{
	tw_map_free(&replay->space_of_pid);
}

static struct tw_space *space_of(struct replay *replay, int32_t pid, struct tw_error *err)
{
	struct tw_opened *opened = replay->intake->opened;
	const uint64_t *index = tw_map_find(&replay->space_of_pid, (uint32_t)pid);
	if (index)
		return opened->spaces.items[*index];
	struct tw_space *space;
	if (!tw_space_create(&space, err))
		return NULL;
	if (tw_map_set(&replay->space_of_pid, (uint32_t)pid, opened->spaces.len) &&
	    tw_vec_push(&opened->spaces, space))
		return space;
	tw_space_destroy(&space);
	(void)tw_fail_memory(err);
	return NULL;
}

static struct tw_thread *known_thread(const struct tw_intake *intake, int32_t tid)
{
	const uint64_t *index = tw_map_find(&intake->thread_of_tid, (uint32_t)tid);
	return index ? &intake->recording->threads.items[*index] : NULL;
}

static bool replay_mmap(struct tw_intake *intake, struct tw_space *space,
			const struct tw_change *change, struct tw_error *err)
{
	struct tw_build_id id = change->build_id;
	const uint64_t *listed = tw_map_find(&intake->build_id_of_name, (uintptr_t)change->name);
	if (!id.len && listed)
		id = intake->build_ids.items[*listed - 1];
	struct tw_mapping mapping = {
		.start = change->start,
		.end = change->start + change->size,
		// The kernel gives the vDSO an offset that means nothing.
		.offset = strcmp(change->name, "[vdso]") ? change->offset : 0,
		.object = tw_objects_get(intake->opened->objects, change->name, id, change->inode),
	};
	if (!mapping.object)
		return tw_fail_memory(err);
	if (mapping.object->index == intake->recording->objects.len &&
	    !tw_vec_push(&intake->recording->objects, mapping.object))
		return tw_fail_memory(err);
	return tw_space_map(space, change->time, &mapping, err);
}

static bool replay_fork(struct replay *replay, struct tw_space *space,
			const struct tw_change *change, struct tw_error *err)
{
	const struct tw_thread *parent = known_thread(replay->intake, change->ptid);
	if (parent && *parent->name)
		known_thread(replay->intake, change->tid)->name = parent->name;
	if (change->pid == change->ppid || change->pid != change->tid || change->exec)
		return true;
	const struct tw_space *inherited = space_of(replay, change->ppid, err);
	return inherited && tw_space_fork(space, change->time, inherited, err);
}

static bool replay_change(struct replay *replay, const struct tw_change *change,
			  struct tw_error *err)
{
	struct tw_thread *thread = known_thread(replay->intake, change->tid);
	thread->pid = change->pid;
	struct tw_space *space = space_of(replay, change->pid, err);
	if (!space)
		return false;
	if (change->type == PERF_RECORD_MMAP)
		return replay_mmap(replay->intake, space, change, err);
	if (change->type == PERF_RECORD_FORK)
		return replay_fork(replay, space, change, err);
	thread->name = change->name;
	return !change->exec || tw_space_exec(space, change->time, err);
}

static int compare_changes(const void *left, const void *right)
{
	const struct tw_change *a = left, *b = right;
	return a->time != b->time ? TW_COMPARE(a->time, b->time) : TW_COMPARE(a->order, b->order);
}

static int compare_switches(const void *left, const void *right)
{
	const struct tw_switch *a = left, *b = right;
	return a->time != b->time ? TW_COMPARE(a->time, b->time) : TW_COMPARE(b->out, a->out);
}

// Those of one ring are in order already, which also settles their ties.
static void sort_switches(struct tw_switch *switches, size_t len)
{
	size_t sorted = 1;
	while (sorted < len && switches[sorted - 1].time <= switches[sorted].time)
		sorted++;
	if (sorted < len)
		qsort(switches, len, sizeof(*switches), compare_switches);
}

static int compare_holds(const void *left, const void *right)
{
	const struct tw_hold *a = left, *b = right;
	return a->start != b->start ? TW_COMPARE(a->start, b->start) : TW_COMPARE(a->end, b->end);
}

static int compare_threads(const void *left, const void *right)
{
	const struct tw_thread *a = left, *b = right;
	return TW_COMPARE(a->tid, b->tid);
}

bool tw_settle_threads(struct tw_intake *intake, struct tw_error *err)
{
	struct tw_recording *recording = intake->recording;
	tw_cleanup(replay_free) struct replay replay = { .intake = intake };
	tw_vec_sort(&intake->changes, compare_changes);
	tw_vec_each(change, &intake->changes)
		if (!replay_change(&replay, change, err))
			return false;
	tw_vec_each(thread, &recording->threads) {
		const struct tw_thread *leader = known_thread(intake, thread->pid);
		if (!*thread->name && leader)
			thread->name = leader->name;
		sort_switches(thread->switches.items, thread->switches.len);
		tw_vec_sort(&thread->holds, compare_holds);
		if (!(thread->space = space_of(&replay, thread->pid, err)))
			return false;
	}
	tw_vec_each(cpu, &recording->cpus)
		sort_switches(cpu->switches.items, cpu->switches.len);
	tw_vec_sort(&recording->threads, compare_threads);
	return true;
}
