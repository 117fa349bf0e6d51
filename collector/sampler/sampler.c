#include "collector/sampler/sampler.h"

#include "base/cleanup.h"
#include "collector/host/machine.h"
#include "collector/sampler/save.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#define LARGEST_RING ((size_t)1 << 20)
// A new thread waits while its ring is cleared, so a program that starts many gets smaller ones.
#define MANY_THREADS 16
#define RING_FOR_MANY ((size_t)256 << 10)
#define SMALLEST_RING (2 * TW_PAGE_BYTES)
#define MOST_LOCKED ((uint64_t)64 << 20)
#define SHORTEST_LIST 4096
#define STREAM_PERIOD_MS 100
// The first event of a trace and the start of the call that it is in may round differently.
#define MARGIN_NS 1000

struct sampler {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_sampling_options options;
	struct tw_log_shared shared;
	struct tw_maps_cache maps;
	// What is left of our share of these. The trace itself has the first claim on both.
	uint64_t spare_bytes, spare_fds;
	uint64_t begun, unsampled, overran; // threads
	int refusal;                        // the errno for the last of the unsampled
};

static struct sampler *sampler_of(struct tw_recorder *self)
{
	return (struct sampler *)self;
}

// Rings get smaller as the share runs out, so that many threads still fit.
static size_t next_ring_bytes(const struct sampler *sampler)
{
	uint64_t threads = TW_MAX(sampler->session->tracee.tasks.len, 2);
	size_t bytes = sampler->begun > MANY_THREADS ? RING_FOR_MANY : LARGEST_RING;
	while (bytes > SMALLEST_RING && bytes * 2 * threads > sampler->spare_bytes)
		bytes /= 2;
	return bytes;
}

static bool open_log(struct sampler *sampler, struct tw_thread_log *log)
{
	size_t bytes = next_ring_bytes(sampler);
	errno = sampler->spare_fds < sampler->shared.set.events.len ? EMFILE
		: sampler->spare_bytes < bytes + TW_PAGE_BYTES      ? ENOMEM
								    : 0;
	if (errno || !tw_thread_log_open(log, &sampler->shared, bytes))
		return false;
	sampler->spare_bytes -= bytes + TW_PAGE_BYTES;
	sampler->spare_fds -= log->opened;
	// Edge-triggered, as the event of a thread that has gone stays readable for ever. Should
	// this fail, the ring is still drained for each snapshot.
	struct epoll_event interest = { .events = EPOLLIN | EPOLLET };
	epoll_ctl(sampler->recorder.fd, EPOLL_CTL_ADD, log->ring.fd, &interest);
	return true;
}

static bool thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err)
{
	struct sampler *sampler = sampler_of(self);
	struct tw_thread_log *log = task->log = calloc(1, sizeof(*log));
	if (!log)
		return tw_fail_memory(err);
	log->task = task;
	sampler->begun++;
	if (!open_log(sampler, log) && errno != ESRCH) {
		sampler->unsampled++;
		sampler->refusal = errno;
	}
	return true;
}

static void thread_free(struct tw_recorder *self, struct tw_task *task)
{
	struct sampler *sampler = sampler_of(self);
	struct tw_thread_log *log = tw_take(task->log);
	if (!log)
		return;
	sampler->spare_bytes += log->opened ? log->ring.data_bytes + TW_PAGE_BYTES : 0;
	sampler->spare_fds += log->opened;
	sampler->overran += log->overran;
	tw_thread_log_free(log);
	free(log);
}

static bool stop_sampling(struct tw_session *session)
{
	struct sampler *sampler = sampler_of(session->sampler);
	uint64_t before = sampler->unsampled;
	tw_vec_each(task, &session->tracee.tasks) {
		struct tw_thread_log *log = (*task)->log;
		if (!log || !log->opened)
			continue;
		tw_thread_log_free(log);
		sampler->unsampled++;
		sampler->refusal = ENOMEM;
	}
	sampler->spare_bytes = 0;
	return sampler->unsampled > before;
}

static bool mapped(struct tw_recorder *self, struct tw_task *task, struct tw_module *const *modules,
		   size_t count, struct tw_error *err)
{
	(void)modules, (void)count, (void)err;
	tw_stub_origins_read(&sampler_of(self)->shared.origins, task->process);
	return true;
}

static void process_end(struct tw_recorder *self, struct tw_process *process)
{
	tw_stub_origins_forget(&sampler_of(self)->shared.origins, process);
	if (sampler_of(self)->maps.process == process)
		tw_maps_cache_free(&sampler_of(self)->maps);
}

// Empties a log that was drained at `until` into a capture. `is_last` ends the snapshot's part.
static bool flush(struct sampler *sampler, struct tw_task *task, struct tw_capture *capture,
		  uint64_t until, bool is_last)
{
	// The start of a long call is kept, though the ring buffer has wrapped since.
	const struct tw_capture_part *part = tw_capture_find(capture, task);
	bool wrapped = is_last && !(part && part->pinned);
	uint64_t traced_since = wrapped ? TW_MAX(task->kept_since, task->resumed) : task->resumed;
	struct tw_log_saving saving = { .sampling = &sampler->shared.set.sampling,
					.maps = &sampler->maps,
					.from = traced_since - TW_MIN(traced_since, MARGIN_NS),
					.until = until,
					.with_open_syscall = is_last };
	return tw_thread_log_save(task, &saving, capture);
}

bool tw_sampler_save(struct tw_session *session, struct tw_task *task, struct tw_capture *capture,
		     struct tw_error *err)
{
	struct sampler *sampler = sampler_of(session->sampler);
	uint64_t now = tw_session_now(session);
	if (!task->log || !task->log->opened)
		return true;
	return (tw_thread_log_drain(task->log, &sampler->shared) &&
		flush(sampler, task, capture, now, true)) ||
	       tw_fail_memory(err);
}

uint64_t tw_sampler_off_cpu(struct tw_session *session, struct tw_task *task, uint64_t start,
			    uint64_t end)
{
	bool known =
		task->log && tw_thread_log_drain(task->log, &sampler_of(session->sampler)->shared);
	return known ? tw_thread_log_off_cpu(task->log, start, end) : 0;
}

static bool poll_logs(struct tw_recorder *self, struct tw_error *err)
{
	struct sampler *sampler = sampler_of(self);
	struct tw_session *session = sampler->session;
	tw_event_clear_wakeups(self->fd);
	uint64_t now = tw_session_now(session);
	tw_vec_each(task, &session->tracee.tasks) {
		struct tw_thread_log *log = (*task)->log;
		if (!log)
			continue;
		if (!tw_thread_log_drain(log, &sampler->shared))
			return tw_fail_memory(err);
		bool streams = session->options->full && !(*task)->paused;
		if (streams && (log->samples.len || log->events.len) &&
		    !flush(sampler, *task, session->stream, now, false))
			return tw_fail_memory(err);
	}
	return true;
}

static bool finish(struct tw_recorder *self, struct tw_error *err)
{
	(void)err;
	struct sampler *sampler = sampler_of(self);
	struct tw_session *session = sampler->session;
	uint64_t overran = sampler->overran;
	tw_vec_each(task, &session->tracee.tasks)
		overran += (*task)->log && (*task)->log->overran;
	bool chosen = sampler->options.events.len;
	enum tw_omission_cause cause = sampler->refusal == ENOMEM || sampler->refusal == EPERM
					       ? TW_CAUSE_LOCKED_MEMORY
					       : tw_cause_of_errno(sampler->refusal);
	if (chosen) {
		tw_writer_omit(session->writer, TW_OMITTED_SAMPLES, TW_CAUSE_OVERRUN, overran);
		tw_writer_omit(session->writer, TW_OMITTED_SAMPLES, cause, sampler->unsampled);
	}
	if (overran && chosen)
		tw_note(session->notes,
			"samples came too fast in %s thread%s, so some counts are lower bounds; give --event a longer period",
			tw_show_count(overran).text, overran == 1 ? "" : "s");
	if (!sampler->unsampled)
		return true;
	tw_note(session->notes, "page faults%s are unknown for %s thread%s: %s",
		sampler->options.on_cpu ? " and time off the CPU"
		: chosen                ? " and events"
					: "",
		tw_show_count(sampler->unsampled).text, sampler->unsampled == 1 ? "" : "s",
		sampler->refusal == EMFILE        ? "too few files may be open (ulimit -Hn)"
		: cause == TW_CAUSE_LOCKED_MEMORY ? "too little memory may be locked (ulimit -Hl)"
						  : strerror(sampler->refusal));
	return true;
}

static void destroy(struct tw_recorder *self)
{
	tw_event_set_free(&sampler_of(self)->shared.set);
	tw_maps_cache_free(&sampler_of(self)->maps);
	tw_stub_origins_free(&sampler_of(self)->shared.origins);
	tw_close_fd(&self->fd);
	free(self);
}

static bool choose_events(const struct tw_session *session,
			  const struct tw_sampling_options *options, struct tw_event_set *set,
			  struct tw_error *err)
{
	const char *needy = options->events.len ? "--event" : options->on_cpu ? "--on-cpu" : NULL;
	struct tw_error why;
	if (!session->caps->has_time)
		return !needy ||
		       tw_fail(err, TW_USAGE, "use --source probe or --source pt",
			       "the %s source counts instructions, so it cannot honour %s",
			       session->caps->name, needy);
	if (!tw_event_set_add_faults(set, &why))
		return !needy || tw_fail(err, TW_UNAVAILABLE, why.remedy,
					 "%s needs perf events, but %s", needy, why.cause);
	tw_vec_each(text, &options->events)
		if (!tw_event_set_add_chosen(set, *text, err))
			return false;
	if (!options->no_tracepoints)
		tw_event_set_add_tracepoints(set, &why);
	return true;
}

// Samples get a quarter of the open files, and half of the memory that may be locked, or an eighth
// where the trace's rings need it too.
static void set_limits(struct sampler *sampler)
{
	const struct tw_session *session = sampler->session;
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	sampler->spare_fds = files.rlim_cur / 4;
	tw_raise_limit(0, RLIMIT_MEMLOCK);
	uint64_t share = tw_lockable_bytes() / (session->source->history->in_hardware ? 8 : 2);
	sampler->spare_bytes = TW_MIN(share, MOST_LOCKED);
	// Half a list, which is what always remains, is about as large as the thread's ring buffer.
	uint64_t history = session->options->full ? TW_DEFAULT_BUFFER : session->setup.buffer_bytes;
	sampler->shared.most = TW_MAX(2 * history / sizeof(struct tw_sample), SHORTEST_LIST);
}

bool tw_sampler_open(struct tw_session *session, const struct tw_sampling_options *options,
		     struct tw_error *err)
{
	static const struct tw_follow_ops follow = { .thread_begin = thread_begin,
						     .mapped = mapped,
						     .thread_free = thread_free,
						     .process_end = process_end };
	struct sampler *sampler = calloc(1, sizeof(*sampler));
	if (!sampler)
		return tw_fail_memory(err);
	sampler->recorder = (struct tw_recorder){
		.follow = &follow,
		.poll = poll_logs,
		.fd = epoll_create1(EPOLL_CLOEXEC),
		.period_ms = session->options->full ? STREAM_PERIOD_MS : 0,
		.finish = finish,
		.destroy = destroy,
	};
	sampler->session = session;
	sampler->options = *options;
	struct tw_log_shared *shared = &sampler->shared;
	shared->began = tw_tsc_sample_now();
	shared->conv = session->setup.conv;
	shared->switches = options->on_cpu;
	bool ok = sampler->recorder.fd >= 0 ? choose_events(session, options, &shared->set, err)
					    : tw_fail_errno(err, "cannot create an epoll instance");
	if (!ok || !shared->set.events.len) {
		destroy(&sampler->recorder);
		return ok;
	}
	set_limits(sampler);
	if (!options->events.len && !options->on_cpu)
		session->stop_sampling = stop_sampling;
	session->setup.sampling = shared->set.sampling;
	session->sampler = &sampler->recorder;
	tw_session_add_recorder(session, session->sampler);
	return true;
}

bool tw_sampler_has_tracepoints(struct tw_error *err)
{
	tw_cleanup(tw_event_set_free) struct tw_event_set set = { 0 };
	return tw_event_set_add_tracepoints(&set, err);
}

bool tw_sampler_has_event(const char *name, struct tw_error *err)
{
	tw_cleanup(tw_event_set_free) struct tw_event_set set = { 0 };
	return tw_event_set_add_chosen(&set, name, err);
}
