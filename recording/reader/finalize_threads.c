/* finalize_threads.c: replays the sideband in time order, to give each thread its name and each
 * process its address space. */
#include "recording/reader/steps.h"

struct tw_space *tw_replay_space(struct tw_parser *parser, int32_t pid, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	const uint64_t *index = tw_map_find(&parser->space_of_pid, (uint32_t)pid);
	if (index)
		return recording->spaces.items[*index];
	struct tw_space *space;
	if (!tw_space_create(&space, err))
		return NULL;
	if (tw_map_set(&parser->space_of_pid, (uint32_t)pid, recording->spaces.len) &&
	    tw_vec_push(&recording->spaces, space))
		return space;
	tw_space_destroy(&space);
	(void)tw_fail_memory(err);
	return NULL;
}

static struct tw_thread *known_thread(const struct tw_parser *parser, int32_t tid)
{
	const uint64_t *index = tw_map_find(&parser->thread_of_tid, (uint32_t)tid);
	return index ? &parser->recording->threads.items[*index] : NULL;
}

static bool replay_mmap(struct tw_parser *parser, struct tw_space *space,
			const struct tw_sideband_event *change, struct tw_error *err)
{
	struct tw_build_id id = change->build_id;
	const uint64_t *listed = tw_map_find(&parser->build_id_of_name, (uintptr_t)change->name);
	if (!id.len && listed)
		id = parser->build_ids.items[*listed - 1];
	struct tw_mapping mapping = {
		.start = change->start,
		.end = change->start + change->size,
		// The kernel gives the vDSO an offset that means nothing.
		.offset = strcmp(change->name, "[vdso]") ? change->offset : 0,
		.object = tw_object_table_get(parser->recording->object_table, change->name, id,
					      change->inode),
	};
	if (!mapping.object || (mapping.object->index == parser->recording->objects.len &&
				!tw_vec_push(&parser->recording->objects, mapping.object)))
		return tw_fail_memory(err);
	return tw_space_map(space, change->time, &mapping, err);
}

static bool replay_fork(struct tw_parser *parser, struct tw_space *space,
			const struct tw_sideband_event *change, struct tw_error *err)
{
	const struct tw_thread *parent = known_thread(parser, change->ptid);
	if (parent && *parent->name)
		known_thread(parser, change->tid)->name = parent->name;
	if (change->pid == change->ppid || change->pid != change->tid || change->exec)
		return true;
	const struct tw_space *inherited = tw_replay_space(parser, change->ppid, err);
	return inherited && tw_space_fork(space, change->time, inherited, err);
}

bool tw_replay_change(struct tw_parser *parser, const struct tw_sideband_event *change,
		      struct tw_error *err)
{
	struct tw_space *space = tw_replay_space(parser, change->pid, err);
	if (!space)
		return false;
	if (change->type == TW_SIDEBAND_CODE)
		return tw_replay_code(parser, space, change->name,
				      &parser->code.items[change->offset], err);
	struct tw_thread *thread = known_thread(parser, change->tid);
	thread->pid = change->pid;
	if (change->type == PERF_RECORD_MMAP)
		return replay_mmap(parser, space, change, err);
	if (change->type == PERF_RECORD_FORK)
		return replay_fork(parser, space, change, err);
	thread->name = change->name;
	return !change->exec || tw_space_exec(space, change->time, err);
}

static int compare_changes(const void *left, const void *right)
{
	const struct tw_sideband_event *a = left, *b = right;
	return a->time != b->time ? TW_COMPARE(a->time, b->time) : TW_COMPARE(a->order, b->order);
}

static int compare_switches(const void *left, const void *right)
{
	const struct tw_switch *a = left, *b = right;
	return a->time != b->time ? TW_COMPARE(a->time, b->time) : TW_COMPARE(b->out, a->out);
}

// Switches from a single ring buffer are already sorted, and their order must survive equal times.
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

bool tw_finalize_threads(struct tw_parser *parser, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	tw_vec_sort(&parser->changes, compare_changes);
	tw_vec_each(change, &parser->changes)
		if (!tw_replay_change(parser, change, err))
			return false;
	tw_vec_each(thread, &recording->threads) {
		const struct tw_thread *leader = known_thread(parser, thread->pid);
		if (!*thread->name && leader)
			thread->name = leader->name;
		sort_switches(thread->switches.items, thread->switches.len);
		tw_vec_sort(&thread->holds, compare_holds);
		if (!(thread->space = tw_replay_space(parser, thread->pid, err)))
			return false;
	}
	tw_vec_each(cpu, &recording->cpus)
		sort_switches(cpu->switches.items, cpu->switches.len);
	tw_vec_sort(&recording->threads, compare_threads);
	return true;
}
