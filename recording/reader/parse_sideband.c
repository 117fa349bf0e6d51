/* parse_sideband.c: collects the kernel's records of threads, mappings and context switches. */
#include "recording/reader/steps.h"

#include "base/limits.h"

// The kernel's own largest CONFIG_NR_CPUS.
#define MAX_CPUS 8192

static bool add_change(struct tw_parser *parser, const struct tw_raw_record *record,
		       struct tw_sideband_event *change, struct tw_error *err)
{
	if (record->body.overrun || change->pid < 0 || change->tid < 0)
		return true;
	change->order = parser->changes.len;
	if (!tw_parser_thread(parser, change->pid, change->tid, err))
		return false;
	if (change->name && !(change->name = tw_parser_intern(parser, change->name)))
		return tw_fail_memory(err);
	return tw_vec_push(&parser->changes, *change) || tw_fail_memory(err);
}

static struct tw_sideband_event begin_change(struct tw_cursor *body, uint32_t type, uint64_t time)
{
	struct tw_sideband_event change = { .time = time,
					    .type = type,
					    .pid = tw_cursor_le(body, 4) };
	change.tid = tw_cursor_le(body, 4);
	return change;
}

static bool read_comm(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	struct tw_sideband_event change =
		begin_change(&record->body, PERF_RECORD_COMM, parser->sample.time);
	change.name = tw_cursor_string(&record->body);
	change.exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
	return add_change(parser, record, &change, err);
}

static bool read_fork(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	struct tw_sideband_event change = { .type = PERF_RECORD_FORK };
	change.pid = tw_cursor_le(&record->body, 4);
	change.ppid = tw_cursor_le(&record->body, 4);
	change.tid = tw_cursor_le(&record->body, 4);
	change.ptid = tw_cursor_le(&record->body, 4);
	change.time = tw_cursor_le(&record->body, 8);
	change.exec = record->misc & PERF_RECORD_MISC_FORK_EXEC;
	return add_change(parser, record, &change, err);
}

// An MMAP2 identifies its file either by build-id or by inode.
static void read_file_identity(struct tw_raw_record *record, struct tw_sideband_event *change)
{
	struct tw_cursor *body = &record->body;
	if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t len = tw_cursor_le(body, 4);
		struct tw_cursor id = tw_cursor_slice(body, sizeof(change->build_id.bytes));
		change->build_id.len = tw_cursor_read(&id, change->build_id.bytes, len) ? len : 0;
	} else {
		tw_cursor_take(body, 8); // the device
		tw_cursor_read(body, &change->inode, sizeof(change->inode));
	}
	tw_cursor_take(body, 8); // protection and flags
}

static bool read_mmap(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if ((mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_KERNEL) ||
	    record->misc & PERF_RECORD_MISC_MMAP_DATA)
		return true;
	struct tw_sideband_event change =
		begin_change(&record->body, PERF_RECORD_MMAP, parser->sample.time);
	change.start = tw_cursor_le(&record->body, 8);
	change.size = tw_cursor_le(&record->body, 8);
	change.offset = tw_cursor_le(&record->body, 8);
	if (record->type == PERF_RECORD_MMAP2)
		read_file_identity(record, &change);
	change.name = tw_cursor_string(&record->body);
	if (mode == PERF_RECORD_MISC_KERNEL)
		return record->body.overrun || tw_parse_kernel_mmap(parser, &change, err);
	if (change.start + change.size <= change.start)
		return true;
	return tw_parser_check_limit(parser, parser->mappings++, TW_MAX_MAPPINGS, "mappings",
				     err) &&
	       add_change(parser, record, &change, err);
}

static bool add_to_cpu(struct tw_recording *recording, const struct tw_switch *change,
		       struct tw_error *err)
{
	return change->cpu < 0 || change->cpu >= MAX_CPUS ||
	       (tw_vec_fill(&recording->cpus, (size_t)change->cpu + 1) &&
		tw_vec_push(&recording->cpus.items[change->cpu].switches, *change)) ||
	       tw_fail_memory(err);
}

static bool read_switch(struct tw_parser *parser, struct tw_raw_record *record,
			struct tw_error *err)
{
	// tickwise's own records have a placeholder for the CPU.
	int32_t cpu = parser->recording->format_version ? -1 : parser->sample.cpu;
	struct tw_switch change = {
		parser->sample.time, parser->sample.pid, parser->sample.tid, cpu, false, false
	};
	bool trace_start = record->type == PERF_RECORD_ITRACE_START;
	if (trace_start) {
		change.pid = tw_cursor_le(&record->body, 4);
		change.tid = tw_cursor_le(&record->body, 4);
	} else {
		change.out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
		change.preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	}
	// The last switch out of a thread that has exited has tid -1.
	if (record->body.overrun || change.tid < 0)
		return true;
	struct tw_thread *thread = tw_parser_thread(parser, change.pid, change.tid, err);
	if (!thread || !add_to_cpu(parser->recording, &change, err))
		return false;
	if (trace_start)
		return true;
	tw_parser_add_time(parser, change.time);
	return tw_vec_push(&thread->switches, change) || tw_fail_memory(err);
}

bool tw_parse_sideband(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	// In perf's files, only the sideband shows how long the run was.
	if (!parser->recording->format_version)
		tw_parser_add_time(parser, parser->sample.time);
	switch (record->type) {
	case PERF_RECORD_COMM:
		return read_comm(parser, record, err);
	case PERF_RECORD_FORK:
		return read_fork(parser, record, err);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return read_mmap(parser, record, err);
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return read_switch(parser, record, err);
	case PERF_RECORD_KSYMBOL:
	case PERF_RECORD_TEXT_POKE:
		return tw_parse_kernel_change(parser, record, err);
	case PERF_RECORD_LOST:
		tw_cursor_le(&record->body, 8); // the event
		parser->lost_records += tw_cursor_le(&record->body, 8);
		return true;
	default:
		return true;
	}
}
