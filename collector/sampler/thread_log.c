#include "collector/sampler/thread_log.h"

#include "base/cursor.h"
#include "image/system_calls.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	LONGEST_RECORD = 256,
	IN_INTERRUPT = 0x08 | 0x10, // the kernel's TRACE_FLAG_HARDIRQ and TRACE_FLAG_SOFTIRQ
	SLEEP_STATES = 0xff,        // of sched_switch's prev_state
};

// The fields of a SAMPLE record. Those that its event lacks are zero.
struct sample_fields {
	uint64_t time, address;
	uint64_t ip; // in the program's own code; 0 if the probes' runtime caused the event
	struct tw_cursor raw;
	bool is_32bit;
};

static bool open_event(struct tw_thread_log *log, struct tw_log_shared *shared, size_t ring_bytes)
{
	size_t index = log->opened;
	struct perf_event_attr attr = shared->set.events.items[index].attr;
	if (!index) {
		attr.context_switch = shared->switches;
		attr.watermark = true;
		attr.wakeup_watermark = ring_bytes / 4;
	}
	int fd = tw_event_open_exactly(attr, log->task->tid);
	if (fd < 0 || (!index && !tw_event_map(fd, ring_bytes, 0, false, &log->ring)))
		return false;
	log->fds[log->opened++] = fd;
	return !ioctl(fd, PERF_EVENT_IOC_ID, &log->ids[index]) &&
	       (!index || !ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, log->ring.fd));
}

static void close_events(struct tw_thread_log *log)
{
	for (; log->opened > 1; log->opened--)
		close(log->fds[log->opened - 1]);
	log->opened = 0;
	tw_event_close(&log->ring);
}

bool tw_thread_log_open(struct tw_thread_log *log, struct tw_log_shared *shared, size_t ring_bytes)
{
	while (log->opened < shared->set.events.len) {
		if (open_event(log, shared, ring_bytes))
			continue;
		int number = errno;
		close_events(log);
		errno = number;
		return false;
	}
	return true;
}

void tw_thread_log_free(struct tw_thread_log *log)
{
	close_events(log);
	tw_vec_free(&log->samples);
	tw_vec_free(&log->events);
	tw_vec_free(&log->off_cpu);
}

// Drops the older half of a list that is full, and says whether it did.
#define halve_if_full(list, most) \
	((list)->len >= (most) && \
	 (memmove((list)->items, (list)->items + (list)->len - (most) / 2, \
		  (most) / 2 * tw_vec_item_size(list)), \
	  (list)->len = (most) / 2, true))

static bool add_sample(struct tw_thread_log *log, size_t most, struct tw_sample sample)
{
	if (halve_if_full(&log->samples, most))
		log->since = TW_MAX(log->since, log->samples.items->time);
	return tw_vec_push(&log->samples, sample);
}

static bool add_event(struct tw_thread_log *log, size_t most, struct tw_kernel_event event)
{
	if (halve_if_full(&log->events, most))
		log->since = TW_MAX(log->since, log->events.items->time);
	return tw_vec_push(&log->events, event);
}

static bool add_loss(struct tw_thread_log *log, size_t most, uint64_t until)
{
	struct tw_kernel_event loss = { log->last_time, until, .kind = TW_KERNEL_LOST };
	log->syscall.kind = 0;
	log->fault_time = 0;
	log->overran = true;
	if (log->off_cpu.len && tw_vec_last(&log->off_cpu)->end == TW_STILL_OPEN)
		log->off_cpu.len--;
	return add_event(log, most, loss);
}

static bool add_switch(struct tw_thread_log *log, size_t most, uint64_t time, bool out)
{
	if (log->off_cpu.len && tw_vec_last(&log->off_cpu)->end == TW_STILL_OPEN)
		tw_vec_last(&log->off_cpu)->end = time;
	(void)halve_if_full(&log->off_cpu, most);
	return !out || tw_vec_push(&log->off_cpu, (struct tw_switched_out){ time, TW_STILL_OPEN });
}

static bool is_injected(const struct tw_process *process, uint64_t address)
{
	const struct tw_module *module = tw_process_module_at(process, address);
	return module && module->injected;
}

static int32_t field_at(struct tw_cursor raw, uint32_t offset)
{
	tw_cursor_take(&raw, offset);
	return (int32_t)tw_cursor_le(&raw, 4);
}

static void end_fault(struct tw_thread_log *log, uint64_t time)
{
	// Samples of other events may have come in between.
	for (size_t i = log->samples.len; log->fault_time && i--;) {
		struct tw_sample *sample = &log->samples.items[i];
		if (sample->event != TW_PAGE_FAULTS)
			continue;
		if (sample->time == log->fault_time)
			sample->duration = TW_MIN(time - sample->time, UINT32_MAX);
		break;
	}
	log->fault_time = 0;
}

static void begin_syscall(struct tw_thread_log *log, int32_t number,
			  const struct sample_fields *fields)
{
	log->syscall = (struct tw_kernel_event){
		.time = fields->time,
		.end = TW_STILL_OPEN,
		.kind = fields->ip && number >= 0 ? TW_KERNEL_SYSCALL : 0,
		.number = number | (fields->is_32bit ? TW_SYSCALL_32BIT : 0),
	};
}

static bool take_tracepoint(struct tw_thread_log *log, struct tw_log_shared *shared,
			    enum tw_event_role role, struct sample_fields *fields)
{
	const struct tw_tracepoint_layout *layout = &shared->set.layout;
	struct tw_kernel_event event = { .time = fields->time };
	if (fields->raw.len)
		log->kernel_tid = field_at(fields->raw, layout->own_tid);
	if (role == TW_ROLE_SYSCALL_ENTER) {
		begin_syscall(log, field_at(fields->raw, layout->syscall), fields);
	} else if (role == TW_ROLE_SYSCALL_EXIT) {
		event = log->syscall;
		event.end = fields->time;
		log->syscall.kind = 0;
	} else if (role == TW_ROLE_WAKING) {
		// An interrupt's wake-up is not the doing of the thread that it happens to stop.
		event.kind =
			field_at(fields->raw, layout->flags) & IN_INTERRUPT ? 0 : TW_KERNEL_WAKING;
		event.number = field_at(fields->raw, layout->woken_tid);
	} else if (!(field_at(fields->raw, layout->prev_state) & SLEEP_STATES)) {
		event.kind = TW_KERNEL_PREEMPTED;
		event.number = field_at(fields->raw, layout->next_tid);
		tw_cursor_take(&fields->raw, layout->next_comm);
		tw_cursor_read(&fields->raw, event.comm, sizeof(event.comm));
	}
	return !event.kind || add_event(log, shared->most, event);
}

// `body` is past the id and the time.
static struct sample_fields read_fields(struct tw_cursor *body, uint64_t type, uint64_t time)
{
	struct sample_fields fields = { .time = time };
	if (type & PERF_SAMPLE_ADDR)
		fields.address = tw_cursor_le(body, 8);
	if (type & PERF_SAMPLE_RAW)
		fields.raw = tw_cursor_slice(body, tw_cursor_le(body, 4));
	if (type & PERF_SAMPLE_REGS_USER) {
		fields.is_32bit = tw_cursor_le(body, 8) == PERF_SAMPLE_REGS_ABI_32;
		fields.ip = tw_cursor_le(body, 8);
	}
	return fields;
}

static bool take_sample(struct tw_thread_log *log, struct tw_log_shared *shared, uint64_t id,
			uint64_t time, struct tw_cursor *body)
{
	size_t index = 0;
	while (index < log->opened && log->ids[index] != id)
		index++;
	if (index == log->opened)
		return true;
	const struct tw_set_event *event = &shared->set.events.items[index];
	struct sample_fields fields = read_fields(body, event->attr.sample_type, time);
	fields.ip = tw_stub_origin(&shared->origins, log->task->process, fields.ip);
	if (event->role == TW_ROLE_FAULT_DONE) {
		end_fault(log, time);
		return true;
	}
	if (event->role != TW_ROLE_FAULT && event->role != TW_ROLE_CHOSEN)
		return take_tracepoint(log, shared, event->role, &fields);
	if (event->role == TW_ROLE_FAULT)
		log->fault_time = time;
	return !fields.ip || is_injected(log->task->process, fields.address) ||
	       add_sample(log, shared->most,
			  (struct tw_sample){ time, fields.ip, fields.address, 0, event->sampled });
}

static bool take_record(struct tw_thread_log *log, struct tw_log_shared *shared,
			const uint64_t *words, size_t count, struct tw_tsc_sample now)
{
	struct perf_event_header header;
	memcpy(&header, words, sizeof(header));
	bool is_sample = header.type == PERF_RECORD_SAMPLE;
	uint64_t tsc = tw_tsc_at(shared->began, now, words[is_sample ? 2 : count - 2]);
	uint64_t time = TW_MAX(tw_perf_time(&shared->conv, tsc), log->last_time);
	struct tw_cursor body = tw_cursor_over(words + 3, (count - 3) * sizeof(*words));
	bool added = true;
	if (is_sample)
		added = take_sample(log, shared, words[1], time, &body);
	else if (header.type == PERF_RECORD_SWITCH)
		added = add_switch(log, shared->most, time,
				   header.misc & PERF_RECORD_MISC_SWITCH_OUT);
	else if (header.type == PERF_RECORD_LOST || header.type == PERF_RECORD_UNTHROTTLE)
		added = add_loss(log, shared->most, time);
	log->last_time = time;
	return added;
}

bool tw_thread_log_drain(struct tw_thread_log *log, struct tw_log_shared *shared)
{
	size_t waiting = log->ring.page ? tw_event_waiting(&log->ring) : 0;
	if (!waiting)
		return true;
	// The kernel reports a loss only with the next record that fits, which may never come.
	bool was_full = waiting + LONGEST_RECORD > log->ring.data_bytes;
	struct tw_tsc_sample now = tw_tsc_sample_now();
	uint64_t words[LONGEST_RECORD / 8];
	// Only what is there now, or a busy thread could keep us here for ever.
	for (size_t size; waiting && (size = tw_event_copy_next(&log->ring, words, sizeof(words)));
	     waiting -= TW_MIN(size, waiting))
		if (size >= 3 * sizeof(*words) && size <= sizeof(words) &&
		    !take_record(log, shared, words, size / sizeof(*words), now))
			return false;
	return !was_full || add_loss(log, shared->most, tw_perf_time(&shared->conv, now.tsc));
}

uint64_t tw_thread_log_off_cpu(const struct tw_thread_log *log, uint64_t start, uint64_t end)
{
	uint64_t sum = 0;
	for (size_t i = log->off_cpu.len; i-- && log->off_cpu.items[i].end > start;) {
		const struct tw_switched_out *off = &log->off_cpu.items[i];
		if (off->start < end)
			sum += TW_MIN(off->end, end) - TW_MAX(off->start, start);
	}
	return sum;
}
