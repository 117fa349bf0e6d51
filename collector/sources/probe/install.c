#include "collector/sources/probe/install.h"

#include "base/cleanup.h"
#include "base/page.h"
#include "collector/ptrace/detour.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/tracee.h"
#include "collector/sources/probe/plan_cache.h"
#include "collector/sources/probe/process/inspect.h"
#include "collector/sources/probe/process/patched_images.h"
#include "collector/sources/probe/ring.h"
#include "collector/sources/probe/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// Another thread may map something in the place that was chosen for the stubs.
#define MAP_ATTEMPTS 8

struct install_job {
	struct tw_prober *prober;
	struct tw_task *task;
	const struct tw_module *module;
	struct tw_probed_process *process;
	struct tw_stubs stubs;
	tw_patches patches;
	struct tw_code_change change;
	bool in_old_stubs;
	struct tw_map modified; // the indexes of symbols whose bytes differ from the file's
};

static void job_free(struct install_job *job)
{
	tw_buffer_free(&job->stubs.code.bytes);
	tw_vec_free(&job->patches);
	tw_vec_free(&job->change.detours);
	tw_map_free(&job->modified);
}

// Gives 0, an errno of tw_tracee_last_error, or -1 for any other failure.
static int try_to_assign(struct tw_arena *arena, struct tw_session *session, struct tw_task *task,
			 struct tw_slot **slot, struct tw_error *err)
{
	bool assigned = tw_arena_assign_slot(arena, session, task, slot, err);
	tw_tracee_release(&session->tracee, task->tid);
	if (assigned)
		return 0;
	if (*slot)
		tw_arena_free_slot(arena, tw_take(*slot));
	return tw_tracee_last_error(&session->tracee) ?: -1;
}

bool tw_prober_assign_slot(struct tw_prober *prober, struct tw_task *task, struct tw_error *err)
{
	struct tw_session *session = prober->session;
	struct tw_probed_process *process = tw_prober_data(prober, task->process);
	struct tw_probed_thread *thread = tw_prober_data(prober, task);
	if (!process->arena || !thread || thread->slot_requested)
		return true;
	thread->slot_requested = true;
	int error = try_to_assign(process->arena, session, task, &thread->slot, err);
	if (error == EBUSY) // tickwise itself may have been stopped meanwhile
		error = try_to_assign(process->arena, session, task, &thread->slot, err);
	if (error && error != EBUSY)
		return error == ESRCH;
	if (!thread->slot) {
		if (!prober->noted_no_slot)
			tw_note(session->notes, "thread %d gets no probes: %s", task->tid,
				error ? "it stays in an uninterruptible sleep"
				      : tw_arena_refusal(process->arena));
		prober->noted_no_slot = true;
		if (prober->filter.records)
			tw_writer_untraced(session->writer, tw_session_stamp(session, task),
					   TW_CAUSE_NO_RING);
		return true;
	}
	thread->slot->recording = !task->paused || !prober->filter.records;
	if (prober->filter.records && !tw_switches_open(&thread->switches, task->tid) &&
	    errno != ESRCH)
		tw_prober_note_no_switches(prober, errno);
	return true;
}

static bool map_stubs(struct install_job *job, struct tw_error *err)
{
	struct tw_session *session = job->prober->session;
	uint64_t size = tw_page_up(job->stubs.code.bytes.len), address = 0;
	// Moved instructions must reach the image's data too.
	uint64_t high = job->module->end;
	tw_vec_each(op, &job->stubs.plan->ops)
		if (op->displacement_at)
			high = TW_MAX(high, op->target + job->module->bias);
	uint64_t args[6] = { 0, size, PROT_READ | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1 };
	for (int attempt = 1;; attempt++) {
		if (!tw_find_free_range(job->task->tid, job->module->start, high, size, args, err))
			return false;
		if (tw_checked_syscall(session, job->task, SYS_mmap, args, "map the probes' code",
				       &address, err))
			break;
		if (attempt == MAP_ATTEMPTS || address != (uint64_t)-EEXIST)
			return false;
	}
	job->stubs.code.address = address;
	return tw_process_add_injected(job->task->process, address, size, err);
}

// A thread that the session does not know yet is new, and gets its slot when it is reported.
static bool open_arena(struct install_job *job, struct tw_error *err)
{
	struct tw_prober *prober = job->prober;
	if (job->process->arena)
		return true;
	if (!tw_arena_create(prober->session, job->task, job->stubs.code.address, &prober->settings,
			     &job->process->arena, err))
		return false;
	uint64_t header = (uint64_t)tw_arena_runtime(job->process->arena).arena;
	tw_tracee_share_timeout(&prober->session->tracee, job->task->process,
				header + offsetof(struct tw_arena_header, timeout),
				prober->settings.header.timeout);
	tw_vec_each(task, &prober->session->tracee.tasks)
		if ((*task)->process == job->task->process &&
		    !tw_prober_assign_slot(prober, *task, err))
			return false;
	return true;
}

// Functions whose code differs from the file are left alone: another tool's breakpoint, or the
// program's own patch, would be overwritten or copied.
static bool find_modified(struct install_job *job, struct tw_error *err)
{
	const struct tw_plan *plan = job->stubs.plan;
	const struct tw_module *module = job->module;
	uint64_t low = TW_MAX(plan->symbols.items->address + module->bias, module->start);
	const struct tw_symbol *last = tw_vec_last(&plan->symbols);
	uint64_t high = TW_MAX(low, TW_MIN(last->address + last->size + module->bias, module->end));
	tw_cleanup(tw_free) uint8_t *memory = malloc(high - low + 1);
	if (!memory)
		return tw_fail_memory(err);
	if (!tw_tracee_read(job->task->process, low, memory, high - low, err))
		return false;
	size_t count = 0, len;
	tw_vec_each(symbol, &plan->symbols) {
		uint64_t start = symbol->address + module->bias;
		bool inside = start >= low && start + symbol->size <= high;
		bool same = inside && !memcmp(memory + (start - low),
					      tw_image_code(plan->image, symbol->address, &len),
					      symbol->size);
		if (!same && !tw_map_insert(&job->modified,
					    tw_image_symbol_at(plan->image, symbol->address)))
			return tw_fail_memory(err);
		count += inside && !same;
	}
	if (count)
		tw_note(job->prober->session->notes,
			"%zu functions of %s get no probes: their code in memory is not the file's",
			count, module->name);
	return true;
}

// The patches of a symbol are applied all together or not at all.
static bool is_modified(const struct install_job *job, const struct tw_op *op)
{
	return job->modified.len &&
	       tw_map_find(&job->modified, tw_image_symbol_at(job->module->image, op->address));
}

static bool write_stubs(struct install_job *job, struct tw_error *err)
{
	struct tw_stubs *stubs = &job->stubs;
	struct tw_runtime runtime = tw_arena_runtime(job->process->arena);
	runtime.options_hash = tw_probe_filter_hash(&job->prober->filter);
	if (!tw_stubs_write(stubs, runtime, job->prober->filter.records))
		return tw_fail_memory(err);
	tw_vec_each(op, &stubs->plan->ops)
		if (!is_modified(job, op) && !tw_stubs_patch(stubs, op, &job->patches))
			return tw_fail_memory(err);
	if (stubs->code.out_of_reach)
		return tw_fail(
			err, TW_UNAVAILABLE, "choose other functions with --only or --except",
			"the code and data of %s lie too far apart for probes", job->module->name);
	return tw_tracee_write(job->task->process, stubs->code.address, stubs->code.bytes.data,
			       stubs->code.bytes.len, err);
}

// A thread at the start of a patch jump needs no detour: it will take the jump.
static bool describe_change(struct install_job *job, struct tw_error *err)
{
	const struct tw_stubs *stubs = &job->stubs;
	tw_vec_each(op, &stubs->plan->ops) {
		struct tw_detour detour = { op->address + stubs->bias,
					    stubs->code.address + op->stub_body };
		if (op->moved && !op->jump_len && !is_modified(job, op) &&
		    !tw_vec_push(&job->change.detours, detour))
			return tw_fail_memory(err);
	}
	size_t len;
	tw_vec_each(patch, &job->patches)
		memcpy(patch->original,
		       tw_image_code(stubs->plan->image, patch->address - stubs->bias, &len),
		       patch->len);
	job->change.patches.items = job->patches.items;
	job->change.patches.len = job->patches.len;
	return true;
}

// Looks for a thread in the stubs of an earlier recording with other options. Those stubs jump back
// to addresses that our patches may cover.
static uint64_t find_old_stubs(void *context, uint64_t address, uint64_t frame)
{
	(void)frame;
	struct install_job *job = context;
	const struct tw_module *module = tw_process_module_at(job->task->process, address);
	if (!module || module->image)
		return 0;
	for (uint64_t page = tw_page_down(address); page >= module->start; page -= TW_PAGE_BYTES) {
		struct tw_runtime runtime;
		struct tw_error ignored;
		if (!tw_tracee_read(job->task->process, page, &runtime, sizeof(runtime), &ignored))
			break;
		if (memcmp(runtime.hooks, tw_runtime_code + offsetof(struct tw_runtime, hooks),
			   sizeof(runtime.hooks)) == 0) {
			job->in_old_stubs |=
				runtime.options_hash != tw_probe_filter_hash(&job->prober->filter);
			break;
		}
	}
	return 0;
}

static bool check_old_stubs(struct install_job *job, struct tw_error *err)
{
	struct tw_tracee *tracee = &job->prober->session->tracee;
	struct tw_process *process = job->task->process;
	tw_vec_each(task, &tracee->tasks) {
		struct user_regs_struct registers;
		struct tw_error ignored;
		if (job->process->arena || (*task)->process != process)
			continue;
		if (tw_tracee_registers(tracee, (*task)->tid, &registers, &ignored) &&
		    registers.gs_base)
			tw_detour_thread((*task)->tid, process->memory_fd, &registers,
					 find_old_stubs, job);
		tw_tracee_release(tracee, (*task)->tid);
		if (job->in_old_stubs)
			return tw_fail(
				err, TW_UNAVAILABLE, "let it run for a moment, and attach again",
				"thread %d has not yet left the probes of an earlier recording",
				(*task)->tid);
	}
	return true;
}

// Code that has run has pages in the process's page table.
static bool has_never_run(const struct install_job *job)
{
	enum { PRESENT_OR_SWAPPED = 62 };
	tw_cleanup(tw_close_fd) int fd = tw_procfs_open(job->task->tid, "pagemap", O_RDONLY);
	uint64_t entries[512], last = job->module->end / TW_PAGE_BYTES;
	for (uint64_t page = job->module->start / TW_PAGE_BYTES, count; page < last;
	     page += count) {
		count = TW_MIN(last - page, TW_COUNT(entries));
		ssize_t len = (ssize_t)(count * sizeof(*entries));
		if (pread(fd, entries, len, (off_t)(page * sizeof(*entries))) != len)
			return false;
		for (size_t i = 0; i < count; i++)
			if (entries[i] >> PRESENT_OR_SWAPPED)
				return false;
	}
	return true;
}

static bool install(struct install_job *job, struct tw_error *err)
{
	struct tw_session *session = job->prober->session;
	struct tw_process *process = job->task->process;
	uint64_t tsc;
	job->change.loader = has_never_run(job) ? job->task->tid : 0;
	if (!check_old_stubs(job, err) || !find_modified(job, err) || !map_stubs(job, err) ||
	    !open_arena(job, err) || !write_stubs(job, err) || !describe_change(job, err) ||
	    !tw_tracee_change_code(&session->tracee, process, &job->change, &tsc, err))
		return false;
	if (!tsc) {
		tw_note(session->notes, "%s gets no probes: its code changed as they were prepared",
			job->module->name);
		return true;
	}
	struct tw_installation installation = { job->stubs.plan, job->stubs.bias,
						job->stubs.code.address };
	if (!tw_vec_push(&job->process->installations, installation))
		return tw_fail_memory(err);
	return job->prober->filter.records ||
	       tw_patched_images_write(session, job->task, job->module, &job->stubs.code,
				       &job->patches, tsc, err);
}

bool tw_prober_install(struct tw_prober *prober, struct tw_task *task,
		       const struct tw_module *module, struct tw_error *err)
{
	tw_cleanup(job_free) struct install_job job = {
		.prober = prober,
		.task = task,
		.module = module,
		.process = tw_prober_data(prober, task->process),
		.stubs = { .bias = module->bias, .code.light = prober->calibration.costs.light },
	};
	if (!tw_prober_plan(prober, task->tid, module, &job.stubs.plan, err) ||
	    (job.stubs.plan && !tw_prober_write_plan(prober, module, job.stubs.plan, err)))
		return false;
	if (!job.stubs.plan || !job.stubs.plan->ops.len)
		return true;
	if (tw_has_foreign_seccomp(task->tid)) {
		if (!job.process->arena && task->process->pid == prober->session->options->pid)
			return tw_fail(
				err, TW_UNAVAILABLE,
				"start it with `tickwise run`, or run tickwise in the same container",
				"process %d has a seccomp filter, which might kill it for mapping the probes",
				task->process->pid);
		tw_note(prober->session->notes,
			"%s gets no probes: process %d has a seccomp filter by now", module->name,
			task->process->pid);
		return true;
	}
	if (!tw_stubs_write(&job.stubs, (struct tw_runtime){ 0 }, prober->filter.records))
		return tw_fail_memory(err);
	return install(&job, err);
}

void tw_prober_report_lost_probes(struct tw_prober *prober, struct tw_process *owner)
{
	struct tw_probed_process *process = tw_prober_data(prober, owner);
	if (process->lost_probes)
		return;
	process->lost_probes = true;
	tw_writer_omit(prober->session->writer, TW_OMITTED_PROBES, TW_CAUSE_CODE_REREAD, 1);
	if (!prober->noted_lost_probes)
		tw_note(prober->session->notes,
			"process %d has lost probes, as it had its code read from the file again; attach after it has done that, or use --source step",
			owner->pid);
	prober->noted_lost_probes = true;
}
