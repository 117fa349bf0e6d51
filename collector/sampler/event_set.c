#include "collector/sampler/event_set.h"

#include "base/cleanup.h"
#include "collector/host/diagnose.h"
#include "collector/perf/event.h"
#include "collector/sampler/event_names.h"
#include "collector/sampler/tracepoints.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#define SYS_ENTER "raw_syscalls:sys_enter"
#define SYS_EXIT "raw_syscalls:sys_exit"
#define WAKING "sched:sched_waking"
#define SWITCH "sched:sched_switch"

// All share one ring, so every record begins or ends with an id and a time. Sets errno on failure.
static bool add(struct tw_event_set *set, enum tw_event_role role, struct perf_event_attr attr,
		uint64_t fields)
{
	attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | fields;
	attr.sample_regs_user = fields & PERF_SAMPLE_REGS_USER ? 1 << PERF_REG_X86_IP : 0;
	attr.sample_id_all = attr.use_clockid = true;
	attr.clockid = CLOCK_MONOTONIC_RAW;
	struct tw_set_event event = { attr, role, set->sampling.count, -1 };
	attr.disabled = true;
	event.anchor_fd = tw_event_open_exactly(attr, 0);
	if (event.anchor_fd >= 0)
		set->events.items[set->events.len++] = event;
	return event.anchor_fd >= 0;
}

static void drop_from(struct tw_event_set *set, size_t len)
{
	while (set->events.len > len)
		tw_close_fd(&set->events.items[--set->events.len].anchor_fd);
}

static struct perf_event_attr user_event(uint64_t config)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					 .config = config,
					 .sample_period = 1,
					 .exclude_kernel = true,
					 .exclude_hv = true };
}

// The kernel counts a fault as it begins to handle it, and as minor or major once that is done.
bool tw_event_set_add_faults(struct tw_event_set *set, struct tw_error *err)
{
	if (!add(set, TW_ROLE_FAULT, user_event(PERF_COUNT_SW_PAGE_FAULTS),
		 PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER) ||
	    !add(set, TW_ROLE_FAULT_DONE, user_event(PERF_COUNT_SW_PAGE_FAULTS_MIN), 0) ||
	    !add(set, TW_ROLE_FAULT_DONE, user_event(PERF_COUNT_SW_PAGE_FAULTS_MAJ), 0)) {
		tw_diagnose_perf(errno, err);
		drop_from(set, 0);
		return false;
	}
	set->sampling.events[set->sampling.count++] =
		(struct tw_sampled_event){ .name = "page-faults:u",
					   .type = PERF_TYPE_SOFTWARE,
					   .config = PERF_COUNT_SW_PAGE_FAULTS,
					   .period = 1 };
	return true;
}

static bool refuse_chosen(const char *name, int error, struct tw_error *err)
{
	if (error == EACCES || error == EPERM)
		return tw_fail(err, TW_UNAVAILABLE, "record with sudo",
			       "this user may not sample %s", name);
	if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV)
		return tw_fail(
			err, TW_UNAVAILABLE,
			"virtual machines often have no PMU; software events such as cpu-clock need none",
			"this machine cannot sample %s", name);
	return tw_fail(err, TW_UNAVAILABLE, "try it with `perf record -e`",
		       "the kernel refuses to sample %s: %s", name, strerror(error));
}

bool tw_event_set_add_chosen(struct tw_event_set *set, const char *text, struct tw_error *err)
{
	struct tw_sampling *sampling = &set->sampling;
	if (sampling->count == TW_MAX_SAMPLED)
		return tw_fail(err, TW_USAGE, "choose fewer", "--event may be given up to %d times",
			       TW_MAX_SAMPLED - 1);
	struct tw_sampled_event *event = &sampling->events[sampling->count];
	struct perf_event_attr attr;
	if (!tw_event_parse(text, event, &attr, err))
		return false;
	for (uint32_t i = TW_PAGE_FAULTS + 1; i < sampling->count; i++)
		if (!strcmp(sampling->events[i].name, event->name))
			return tw_fail(err, TW_USAGE, "leave out one of them",
				       "--event %s is given twice", event->name);
	if (!add(set, TW_ROLE_CHOSEN, attr, PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER))
		return refuse_chosen(event->name, errno, err);
	sampling->count++;
	return true;
}

static bool add_tracepoint(struct tw_event_set *set, enum tw_event_role role, const char *name,
			   uint64_t fields, struct tw_error *err)
{
	uint64_t id;
	if (!tw_tracepoint_id(name, &id, err))
		return false;
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.config = id,
					.sample_period = 1 };
	return add(set, role, attr, fields) || refuse_chosen(name, errno, err);
}

bool tw_event_set_add_tracepoints(struct tw_event_set *set, struct tw_error *err)
{
	struct tw_tracepoint_layout *layout = &set->layout;
	size_t before = set->events.len;
	set->sampling.tracepoints =
		tw_tracepoint_field(SYS_ENTER, "id", &layout->syscall, err) &&
		tw_tracepoint_field(WAKING, "common_flags", &layout->flags, err) &&
		tw_tracepoint_field(WAKING, "common_pid", &layout->own_tid, err) &&
		tw_tracepoint_field(WAKING, "pid", &layout->woken_tid, err) &&
		tw_tracepoint_field(SWITCH, "prev_state", &layout->prev_state, err) &&
		tw_tracepoint_field(SWITCH, "next_comm", &layout->next_comm, err) &&
		tw_tracepoint_field(SWITCH, "next_pid", &layout->next_tid, err) &&
		add_tracepoint(set, TW_ROLE_SYSCALL_ENTER, SYS_ENTER,
			       PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER, err) &&
		add_tracepoint(set, TW_ROLE_SYSCALL_EXIT, SYS_EXIT, 0, err) &&
		add_tracepoint(set, TW_ROLE_WAKING, WAKING, PERF_SAMPLE_RAW, err) &&
		add_tracepoint(set, TW_ROLE_SWITCH, SWITCH, PERF_SAMPLE_RAW, err);
	if (!set->sampling.tracepoints)
		drop_from(set, before);
	return set->sampling.tracepoints;
}

void tw_event_set_free(struct tw_event_set *set)
{
	drop_from(set, 0);
}
