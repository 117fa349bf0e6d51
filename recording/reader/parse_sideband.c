/* parse_sideband.c: gathers what the kernel said about threads, mappings and context switches. */
#include "recording/reader/parse.h"

#include "base/limits.h"

// The kernel's own largest CONFIG_NR_CPUS.
#define MAX_CPUS 8192

struct tw_thread *tw_intake_thread(struct tw_intake *intake, int32_t pid, int32_t tid,
				   struct tw_error *err)
{
	struct tw_recording *recording = intake->recording;
	const uint64_t *index = tw_map_find(&intake->thread_of_tid, (uint32_t)tid);
	if (!index) {
		if (!tw_intake_has_room(intake, recording->threads.len, TW_MAX_THREADS, "threads",
					err))
			return NULL;
		struct tw_thread thread = { .pid = tid, .tid = tid, .name = "" };
		if (!tw_map_set(&intake->thread_of_tid, (uint32_t)tid, recording->threads.len) ||
		    !tw_vec_push(&recording->threads, thread)) {
			(void)tw_fail_memory(err);
			return NULL;
		}
	}
	struct tw_thread *thread =
		index ? &recording->threads.items[*index] : tw_vec_last(&recording->threads);
	if (pid >= 0)
		thread->pid = pid;
	return thread;
}

static bool add_change(struct tw_intake *intake, const struct tw_record *record,
		       struct tw_change *change, struct tw_error *err)
{
	if (record->body.overrun || change->pid < 0 || change->tid < 0)
		return true;
	change->order = intake->changes.len;
	if (!tw_intake_thread(intake, change->pid, change->tid, err))
		return false;
	if (change->name && !(change->name = tw_intake_name(intake, change->name)))
		return tw_fail_memory(err);
	return tw_vec_push(&intake->changes, *change) || tw_fail_memory(err);
}

static struct tw_change begin_change(struct tw_cursor *body, uint32_t type, uint64_t time)
{
	struct tw_change change = { .time = time, .type = type, .pid = tw_cursor_le(body, 4) };
	change.tid = tw_cursor_le(body, 4);
	return change;
}

static bool read_comm(struct tw_intake *intake, struct tw_record *record, uint64_t time,
		      struct tw_error *err)
{
	struct tw_change change = begin_change(&record->body, PERF_RECORD_COMM, time);
	change.name = tw_cursor_string(&record->body);
	change.exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
	return add_change(intake, record, &change, err);
}

static bool read_fork(struct tw_intake *intake, struct tw_record *record, struct tw_error *err)
{
	struct tw_change change = { .type = PERF_RECORD_FORK };
	change.pid = tw_cursor_le(&record->body, 4);
	change.ppid = tw_cursor_le(&record->body, 4);
	change.tid = tw_cursor_le(&record->body, 4);
	change.ptid = tw_cursor_le(&record->body, 4);
	change.time = tw_cursor_le(&record->body, 8);
	change.exec = record->misc & PERF_RECORD_MISC_FORK_EXEC;
	return add_change(intake, record, &change, err);
}

// An MMAP2 knows its file either by build-id or by inode.
static void read_file_identity(struct tw_record *record, struct tw_change *change)
{
	struct tw_cursor *body = &record->body;
	if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t len = tw_cursor_le(body, 4);
		const uint8_t *bytes = tw_cursor_take(body, sizeof(change->build_id.bytes));
		if (bytes && len <= sizeof(change->build_id.bytes)) {
			memcpy(change->build_id.bytes, bytes, len);
			change->build_id.len = len;
		}
	} else {
		tw_cursor_take(body, 8); // the device
		change->inode.number = tw_cursor_le(body, 8);
		change->inode.generation = tw_cursor_le(body, 8);
	}
	tw_cursor_take(body, 8); // protection and flags
}

static bool read_mmap(struct tw_intake *intake, struct tw_record *record, uint64_t time,
		      struct tw_error *err)
{
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
	    record->misc & PERF_RECORD_MISC_MMAP_DATA)
		return true;
	struct tw_change change = begin_change(&record->body, PERF_RECORD_MMAP, time);
	change.start = tw_cursor_le(&record->body, 8);
	change.size = tw_cursor_le(&record->body, 8);
	change.offset = tw_cursor_le(&record->body, 8);
	if (record->type == PERF_RECORD_MMAP2)
		read_file_identity(record, &change);
	change.name = tw_cursor_string(&record->body);
	if (change.start + change.size <= change.start)
		return true;
	return tw_intake_has_room(intake, intake->mappings++, TW_MAX_MAPPINGS, "mappings", err) &&
	       add_change(intake, record, &change, err);
}

static bool add_to_cpu(struct tw_recording *recording, const struct tw_switch *change,
		       struct tw_error *err)
{
	return change->cpu < 0 || change->cpu >= MAX_CPUS ||
	       (tw_vec_fill(&recording->cpus, (size_t)change->cpu + 1) &&
		tw_vec_push(&recording->cpus.items[change->cpu].switches, *change)) ||
	       tw_fail_memory(err);
}

static bool read_switch(struct tw_intake *intake, struct tw_record *record,
			const struct tw_sample *sample, struct tw_error *err)
{
	// The CPU in our own records means nothing.
	int32_t cpu = intake->recording->format_version ? -1 : sample->cpu;
	struct tw_switch change = { sample->time, sample->pid, sample->tid, cpu, false, false };
	bool first = record->type == PERF_RECORD_ITRACE_START;
	if (first) {
		change.pid = tw_cursor_le(&record->body, 4);
		change.tid = tw_cursor_le(&record->body, 4);
	} else {
		change.out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
		change.preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	}
	// A thread that has exited leaves its CPU without a tid.
	if (record->body.overrun || change.tid < 0)
		return true;
	struct tw_thread *thread = tw_intake_thread(intake, change.pid, change.tid, err);
	if (!thread || !add_to_cpu(intake->recording, &change, err))
		return false;
	if (first)
		return true;
	tw_intake_saw_time(intake, change.time);
	return tw_vec_push(&thread->switches, change) || tw_fail_memory(err);
}

bool tw_intake_sideband(struct tw_intake *intake, struct tw_record *record,
			const struct tw_sample *sample, struct tw_error *err)
{
	// Only sideband tells how long perf ran.
	if (!intake->recording->format_version)
		tw_intake_saw_time(intake, sample->time);
	switch (record->type) {
	case PERF_RECORD_COMM:
		return read_comm(intake, record, sample->time, err);
	case PERF_RECORD_FORK:
		return read_fork(intake, record, err);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return read_mmap(intake, record, sample->time, err);
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return read_switch(intake, record, sample, err);
	case PERF_RECORD_LOST:
		tw_cursor_le(&record->body, 8); // the event
		intake->lost_records += tw_cursor_le(&record->body, 8);
		return true;
	default:
		return true;
	}
}
