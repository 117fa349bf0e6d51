#include "collector/sampler/event_names.h"

#include "base/on_demand.h"
#include "base/units.h"
#include "collector/sampler/tracepoints.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

// The periods of counters are primes, so that they do not keep step with a loop.
#define RARE_PERIOD 1009
#define COMMON_PERIOD 100003
#define CLOCK_PERIOD_NS 100000
#define SHORTEST_CLOCK_PERIOD_NS 10000 // the kernel's timer fires no more often

#define FUNCTIONS(X) \
	X(pfm_get_os_event_encoding) \
	X(pfm_initialize) \
	X(pfm_strerror) \
	X(pfm_terminate)
TW_ON_DEMAND(libpfm, "libpfm.so.4", "libpfm4 (Fedora: libpfm)", FUNCTIONS)

static bool is_software(const struct perf_event_attr *attr, uint64_t one, uint64_t other)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == one || attr->config == other);
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return is_software(attr, PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK);
}

static uint64_t default_period(const char *name, const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT)
		return is_clock(attr) ? CLOCK_PERIOD_NS : 1;
	return strcasestr(name, "miss") ? RARE_PERIOD : COMMON_PERIOD;
}

static bool encode(const char *name, struct perf_event_attr *attr, struct tw_error *err)
{
	// libpfm4 has colons in its names too, as in "cycles:k".
	struct tw_error no_tracepoint = { 0 };
	uint64_t id;
	if (strchr(name, ':') && !strchr(name, '/') &&
	    tw_tracepoint_id(name, &id, &no_tracepoint)) {
		*attr = (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = id };
		return true;
	}
	if (!load_libpfm(err))
		return false;
	*attr = (struct perf_event_attr){ .size = sizeof(*attr) };
	pfm_perf_encode_arg_t argument = { .attr = attr, .size = sizeof(argument) };
	int status = libpfm.pfm_initialize();
	if (status == PFM_SUCCESS)
		status = libpfm.pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT,
							  &argument);
	libpfm.pfm_terminate();
	// These two happen only in the kernel, so in user space they would count nothing.
	if (is_software(attr, PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS))
		attr->exclude_kernel = false;
	if (status == PFM_SUCCESS)
		return true;
	if (no_tracepoint.code == TW_UNAVAILABLE)
		return tw_fail(err, TW_UNAVAILABLE, no_tracepoint.remedy,
			       "--event %s may be a tracepoint, but %s", name, no_tracepoint.cause);
	return tw_fail(
		err, TW_USAGE,
		"give a name such as cache-misses, branch-misses, cpu-clock or sched:sched_switch; `perf list` has more",
		"--event %s: %s", name, libpfm.pfm_strerror(status));
}

bool tw_event_parse(const char *text, struct tw_sampled_event *event, struct perf_event_attr *attr,
		    struct tw_error *err)
{
	static const char remedy[] = "write NAME or NAME/PERIOD, as in cache-misses/1000";
	const char *slash = strrchr(text, '/');
	size_t len = slash ? (size_t)(slash - text) : strlen(text);
	*event = (struct tw_sampled_event){ 0 };
	if (!len || len >= sizeof(event->name))
		return tw_fail(err, TW_USAGE, remedy, "--event '%s': the name is %s", text,
			       len ? "too long" : "missing");
	memcpy(event->name, text, len);
	if (slash && (!tw_parse_count(slash + 1, &event->period, err) || !event->period ||
		      event->period > UINT32_MAX))
		return tw_fail(err, TW_USAGE, remedy,
			       "--event %s: the period must be a number from 1 to %u", text,
			       UINT32_MAX);
	if (!encode(event->name, attr, err))
		return false;
	if (!slash)
		event->period = default_period(event->name, attr);
	if (is_clock(attr) && event->period < SHORTEST_CLOCK_PERIOD_NS)
		return tw_fail(err, TW_USAGE, "its period is in nanoseconds",
			       "--event %s: the kernel's shortest period is %d", text,
			       SHORTEST_CLOCK_PERIOD_NS);
	attr->sample_period = event->period;
	event->type = attr->type;
	event->config = attr->config;
	return true;
}
