#include "collector/kernel/recorder.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "collector/host/diagnose.h"
#include "collector/host/machine.h"
#include "collector/kernel/copy.h"
#include "collector/perf/event.h"
#include "recording/cache/cache.h"
#include "recording/format/code.h"
#include "recording/format/kernel_change.h"

#include <errno.h>
#include <sys/epoll.h>

#define PROC "/proc"
// The kernel sends no record for a new module.
#define MODULE_PERIOD_MS 500
#define USUAL_RECORD 64
#define LONGEST_RECORD (64 << 10)

struct kernel_recorder {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_running_kernel kernel;
	TW_VEC(struct tw_event) rings; // one for each CPU
	struct tw_kept_kernel kept;
	bool announced;        // `kept` is in the recording
	struct tw_map modules; // a hash of the name and address of each one that is kept
	uint64_t modules_seen; // the perf time at which there was no other
	uint64_t changes, lost, dropped;
	bool filled; // a ring was full. The kernel reports a loss only with its next record there
	uint64_t record[LONGEST_RECORD / sizeof(uint64_t)];
};

// Gives the errno of a failure, or 0.
static int watch_cpu(struct kernel_recorder *self, int cpu, size_t bytes)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.text_poke = true,
					.ksymbol = true,
					.watermark = true,
					.wakeup_watermark = 1 };
	if (!tw_vec_fill(&self->rings, self->rings.len + 1))
		return ENOMEM;
	int fd = tw_event_open_on_cpu(attr, cpu);
	if (fd < 0 || !tw_event_map(fd, bytes, 0, false, tw_vec_last(&self->rings)) ||
	    epoll_ctl(self->recorder.fd, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ .events = EPOLLIN }))
		return errno;
	return 0;
}

static bool watch_cpus(struct kernel_recorder *self, struct tw_error *err)
{
	// Turning on a tracer patches thousands of places at once.
	size_t bytes = (tw_lockable_bytes() == UINT64_MAX ? 128 : 16) * TW_PAGE_BYTES;
	long cpus = sysconf(_SC_NPROCESSORS_CONF);
	for (int cpu = 0; cpu < cpus; cpu++) {
		int error = watch_cpu(self, cpu, bytes);
		if (error == EINVAL) {
			tw_note(self->session->notes,
				"a kernel before 5.9 does not report patches to its own code, so any during the recording will show as gaps");
			return true;
		}
		if (error == EPERM || error == ENOMEM)
			return tw_diagnose_ring(cpus * (bytes + TW_PAGE_BYTES), error, err);
		if (error && error != ENODEV) // that CPU is offline
			return tw_diagnose_perf(error, err);
	}
	return true;
}

static uint64_t module_key(const struct tw_kernel_module *module)
{
	return tw_hash_bytes(module->name, strlen(module->name)) ^ module->start;
}

// Without `all`, only the list of modules is read, which is quick.
static bool read_symbols(bool all, struct tw_kallsyms *out, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer kallsyms = { 0 }, modules = { 0 };
	if (!tw_kernel_read_list(PROC, TW_KCORE_MODULES, &modules, err))
		return false;
	struct tw_cursor list = tw_cursor_over(modules.data, modules.len);
	if (!all)
		return tw_kallsyms_parse_modules(PROC "/modules", list, out, err);
	return tw_kernel_read_list(PROC, TW_KCORE_KALLSYMS, &kallsyms, err) &&
	       tw_kallsyms_parse(PROC "/kallsyms", tw_cursor_over(kallsyms.data, kallsyms.len),
				 list, out, err);
}

static bool keep_code(struct kernel_recorder *self, struct tw_error *err)
{
	tw_cleanup(tw_kallsyms_free) struct tw_kallsyms symbols = { 0 };
	tw_cleanup(tw_kernel_copy_free) struct tw_kernel_copy copy = { 0 };
	if (!tw_running_kernel_open(PROC, &self->kernel, err) ||
	    !read_symbols(true, &symbols, err) ||
	    !tw_kernel_copy_make(&self->kernel, &symbols, &copy, err))
		return false;
	tw_vec_each(module, &symbols.modules)
		if (!tw_map_insert(&self->modules, module_key(module)))
			return tw_fail_memory(err);
	self->kept = (struct tw_kept_kernel){ copy.start, copy.end,
					      .build_id = tw_running_kernel_build_id() };
	return tw_cache_add_kernel(copy.files, &self->kept.copy_id, err);
}

// A recording holds only so many changes, and only so many bytes.
static bool has_room(struct kernel_recorder *self, size_t changes, size_t bytes)
{
	bool fits = self->changes + changes <= TW_MAX_KERNEL_CHANGES &&
		    bytes < tw_session_room(self->session) / 2;
	*(fits ? &self->changes : &self->dropped) += changes;
	return fits;
}

// `code` is a TW_BLOB_CODE.
static bool write_code(struct kernel_recorder *self, const struct tw_buffer *code, size_t functions,
		       struct tw_error *err)
{
	if (!code->failed && has_room(self, functions, code->len))
		tw_writer_blob(self->session->writer, (struct tw_stamp){ .pid = TW_KERNEL_PID },
			       TW_BLOB_CODE, code->data, code->len);
	return !code->failed || tw_fail_memory(err);
}

// Unlike the kernel's other generated code, a BPF function comes with no poke that gives its bytes.
static bool keep_bpf_function(struct kernel_recorder *self, const struct tw_kernel_change *change,
			      struct tw_error *err)
{
	tw_cleanup(tw_free) uint8_t *bytes = malloc(change->size);
	if (!bytes)
		return tw_fail_memory(err);
	if (!tw_running_kernel_read(&self->kernel, change->address, bytes, change->size))
		return true;
	tw_cleanup(tw_buffer_free) struct tw_buffer code = { 0 };
	tw_buffer_add(&code, change->image, strlen(change->image) + 1);
	tw_code_record_encode(&code, &(struct tw_code_record){
					     TW_CODE_LOADED, change->time, change->address,
					     change->size, .name = change->name, .bytes = bytes });
	return write_code(self, &code, 1, err);
}

// The record has a header, a body, and its time in the last word.
static bool keep_record(struct kernel_recorder *self, const struct tw_event *ring, size_t size,
			struct tw_error *err)
{
	struct perf_event_header header;
	memcpy(&header, self->record, sizeof(header));
	struct tw_cursor body = tw_cursor_over(self->record + 1, size - 2 * sizeof(uint64_t));
	uint64_t time = self->record[size / sizeof(uint64_t) - 1];
	if (header.type == PERF_RECORD_LOST)
		self->lost += self->record[2];
	if (header.type != PERF_RECORD_TEXT_POKE && header.type != PERF_RECORD_KSYMBOL)
		return true;
	// If perf's clock is not the TSC, it cannot be matched to the trace. The record is recent.
	if (!tw_event_time_conv(ring, &(struct tw_time_conv){ 0 }))
		time = tw_session_now(self->session);
	if (!has_room(self, 1, size))
		return true;
	tw_writer_kernel_change(self->session->writer, time, header.type, body.data, body.len);
	struct tw_kernel_change change;
	if (!tw_kernel_change_decode(header.type, &body, &change) || change.kind != TW_KERNEL_BPF)
		return true;
	change.time = time;
	return keep_bpf_function(self, &change, err);
}

static bool has_new_module(const struct kernel_recorder *self, const struct tw_kallsyms *symbols)
{
	tw_vec_each(module, &symbols->modules)
		if (module->start && !tw_map_find(&self->modules, module_key(module)))
			return true;
	return false;
}

static bool keep_module(struct kernel_recorder *self, const struct tw_kallsyms *symbols,
			uint32_t index, struct tw_error *err)
{
	const struct tw_kernel_module *module = &symbols->modules.items[index];
	if (!module->start || tw_map_find(&self->modules, module_key(module)))
		return true;
	tw_cleanup(tw_buffer_free) struct tw_buffer code = { 0 };
	tw_buffer_add(&code, module->name, strlen(module->name) + 1);
	size_t functions =
		tw_kernel_copy_module(&self->kernel, symbols, index, self->modules_seen, &code);
	return (tw_map_insert(&self->modules, module_key(module)) || tw_fail_memory(err)) &&
	       write_code(self, &code, functions, err);
}

static bool keep_new_modules(struct kernel_recorder *self, uint64_t now, struct tw_error *err)
{
	tw_cleanup(tw_kallsyms_free) struct tw_kallsyms listed = { 0 }, symbols = { 0 };
	if (!read_symbols(false, &listed, err) ||
	    (has_new_module(self, &listed) && !read_symbols(true, &symbols, err)))
		return false;
	for (uint32_t i = 0; i < symbols.modules.len; i++)
		if (!keep_module(self, &symbols, i, err))
			return false;
	self->modules_seen = now;
	return true;
}

static bool drain(struct kernel_recorder *self, struct tw_error *err)
{
	tw_event_clear_wakeups(self->recorder.fd);
	tw_vec_each(ring, &self->rings) {
		self->filled |=
			ring->page && ring->data_bytes - tw_event_waiting(ring) <= USUAL_RECORD;
		for (size_t size; ring->page && (size = tw_event_copy_next(ring, self->record,
									   sizeof(self->record)));)
			if (!keep_record(self, ring, size, err))
				return false;
	}
	return true;
}

static bool poll_changes(struct tw_recorder *recorder, struct tw_error *err)
{
	struct kernel_recorder *self = (struct kernel_recorder *)recorder;
	uint64_t now = tw_session_now(self->session);
	bool due = now - self->modules_seen > MODULE_PERIOD_MS * 1000000ull / 2;
	return drain(self, err) && (!due || keep_new_modules(self, now, err));
}

static bool process_begin(struct tw_recorder *recorder, struct tw_task *task,
			  struct tw_process *parent, struct tw_error *err)
{
	(void)task, (void)parent, (void)err;
	struct kernel_recorder *self = (struct kernel_recorder *)recorder;
	if (!self->announced)
		tw_writer_kernel(self->session->writer, &self->kept);
	self->announced = true;
	return true;
}

static bool finish(struct tw_recorder *recorder, struct tw_error *err)
{
	struct kernel_recorder *self = (struct kernel_recorder *)recorder;
	struct tw_writer *writer = self->session->writer;
	bool kept = drain(self, err) && keep_new_modules(self, 0, err);
	tw_writer_omit(writer, TW_OMITTED_KERNEL_CHANGES, TW_CAUSE_UNKNOWN,
		       TW_MAX(self->lost, self->filled));
	tw_writer_omit(writer, TW_OMITTED_KERNEL_CHANGES,
		       self->changes < TW_MAX_KERNEL_CHANGES ? TW_CAUSE_MAX_SIZE : TW_CAUSE_UNKNOWN,
		       self->dropped);
	return kept;
}

static void destroy(struct tw_recorder *recorder)
{
	struct kernel_recorder *self = (struct kernel_recorder *)recorder;
	tw_vec_each(ring, &self->rings)
		tw_event_close(ring);
	tw_vec_free(&self->rings);
	tw_map_free(&self->modules);
	tw_running_kernel_close(&self->kernel);
	tw_close_fd(&recorder->fd);
	free(self);
}

bool tw_kernel_recorder_open(struct tw_session *session, struct tw_error *err)
{
	static const struct tw_follow_ops follow_ops = { .process_begin = process_begin };
	if (!session->setup.pt.kernel)
		return true;
	struct kernel_recorder *self = calloc(1, sizeof(*self));
	if (!self)
		return tw_fail_memory(err);
	self->recorder = (struct tw_recorder){ .follow = &follow_ops,
					       .poll = poll_changes,
					       .fd = epoll_create1(EPOLL_CLOEXEC),
					       .period_ms = MODULE_PERIOD_MS,
					       .finish = finish,
					       .destroy = destroy };
	self->session = session;
	tw_session_add_recorder(session, &self->recorder);
	if (self->recorder.fd < 0)
		return tw_fail_errno(err, "cannot create an epoll instance");
	return watch_cpus(self, err) && keep_code(self, err);
}
