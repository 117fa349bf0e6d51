#include "collector/ptrace/guardian/translated.h"

#include "collector/ptrace/guardian/invalidate.h"
#include "collector/ptrace/guardian/rseq.h"
#include "collector/ptrace/guardian/shadow_stack.h"

#include <string.h>

// After loading RSP, an unwinder may yet pop the address to go on at.
#define STEPS_NEAR_FRAME 4
#define ALIGNMENT_CHECK_FLAG 0x40000

static bool request_breakpoints(struct tw_translation *translation, const struct tw_lwp *tracee)
{
	for (size_t i = 0; i < TW_DEBUG_REGISTERS; i++) {
		uint64_t ip = tracee->mode.breakpoints[i];
		if (ip && tw_cache_breakpoint(&translation->cache, ip) < 0 &&
		    !tw_vec_push(&translation->new_breakpoints, ip))
			return false;
	}
	return true;
}

// Makes the changes that need the cache empty of threads. False until they have all left.
static bool update_cache(const struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	struct tw_translation *translation = tracee->memory->translation;
	if (!translation->new_breakpoints.len && !request_breakpoints(translation, tracee))
		return false;
	if (!translation->stale && !translation->new_breakpoints.len &&
	    !translation->text.outdated.len)
		return true;
	if (tw_invalidate_evict(tracer, tracee->memory))
		return false;
	if (translation->stale)
		tw_translation_reset(translation);
	tw_vec_each(range, &translation->text.outdated) {
		tw_cache_drop(&translation->cache, range->start, range->end);
		tw_seen_code_forget(&translation->text.translated, range->start, range->end);
	}
	translation->text.outdated.len = 0;
	if (!request_breakpoints(translation, tracee))
		return false;
	tw_vec_each(ip, &translation->new_breakpoints)
		translation->stale |= !tw_cache_add_breakpoint(&translation->cache, *ip);
	translation->new_breakpoints.len = 0;
	return !translation->stale;
}

// The log of a thread that has ended, or has left its region, is free again.
static struct tw_branch_log *take_free_log(const struct tw_tracer *tracer,
					   const struct tw_lwp *tracee)
{
	tw_vec_each(each, &tracee->memory->translation->logs) {
		struct tw_branch_log *log = *each;
		struct tw_lwp *owner = tw_tracer_find(tracer, log->tid);
		if (owner && owner->log == log) {
			if (owner->mode.stepped || owner->pending == TW_PENDING_TRANSLATED)
				continue;
			owner->log = NULL;
		}
		log->tid = tracee->tid;
		return log;
	}
	return NULL;
}

static void prepare_control(const struct tw_lwp *tracee, uint64_t control_address)
{
	const struct tw_translation_cache *cache = tracee->log->cache;
	struct tw_thread_control *control = tw_log_control(tracee->log);
	memset(control->armed, 0, cache->breakpoints.len);
	for (size_t i = 0; i < TW_DEBUG_REGISTERS; i++)
		if (tracee->mode.breakpoints[i])
			control->armed[tw_cache_breakpoint(cache, tracee->mode.breakpoints[i])] =
				true;
	control->negated_frame = tracee->mode.stack_top ? -tracee->mode.frame : 1ull << 63;
	control->rseq_cs = tw_rseq_cs_address(tracee);
	if (!control->rseq_cs)
		control->rseq_cs = control_address + offsetof(struct tw_thread_control, overrun);
}

// Translated code keeps no shadow stack, needs GS for itself, and makes unaligned accesses.
static bool can_translate(struct tw_lwp *tracee)
{
	if (tracee->steps_owed) {
		tracee->steps_owed--;
		return false;
	}
	if (!tracee->verified)
		tracee->has_shadow_stack = tw_shadow_stack_enabled(tracee);
	return !tracee->has_shadow_stack && !tw_registers_are_32bit(&tracee->registers) &&
	       !tracee->registers.gs && !(tracee->registers.eflags & ALIGNMENT_CHECK_FLAG) &&
	       !tw_lwp_has_breakpoint_at(tracee, tracee->registers.rip);
}

static enum tw_entry_outcome await_memory(struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	return tw_vec_push(&tracer->awaiting_memory, tracee->tid) ? TW_AWAITS_MEMORY : TW_MUST_STEP;
}

enum tw_entry_outcome tw_translated_enter(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (!tracer->steps.settings.translates || !can_translate(tracee))
		return TW_MUST_STEP;
	struct tw_translation *translation = tracee->memory->translation;
	if (!translation)
		return await_memory(tracer, tracee);
	if (translation->oversized)
		return tw_invalidate_evict(tracer, tracee->memory) ? TW_MUST_STEP
								   : await_memory(tracer, tracee);
	if (!tracee->log)
		tracee->log = take_free_log(tracer, tracee);
	if (!tracee->log)
		return translation->cannot_grow ? TW_MUST_STEP : await_memory(tracer, tracee);
	if (tw_cache_is_full(&translation->cache) && !translation->stale)
		return await_memory(tracer, tracee);
	if (!tracee->verified || translation->patches != tracee->memory->log.len)
		tw_invalidate_all(tracer, tracee);
	tracee->verified = true;

	struct user_regs_struct *registers = &tracee->registers;
	translation->tid = tracee->tid;
	uint64_t entry = update_cache(tracer, tracee)
				 ? tw_cache_entry(&translation->cache, registers->rip, false)
				 : 0;
	if (!entry)
		return TW_MUST_STEP;
	tracee->log->gs_base = registers->gs_base;
	tracee->log->keeps_all = tracee->mode.wants_all_steps;
	registers->gs_base = tw_log_open(tracee->log, registers->rip);
	registers->rip = entry;
	prepare_control(tracee, registers->gs_base);
	tw_lwp_store_registers(tracee);
	return TW_ENTERED;
}

static void restore_spills(struct user_regs_struct *registers,
			   const struct tw_thread_control *control, unsigned spilled)
{
	unsigned long long *by_number[TW_REGISTERS] = {
		&registers->rax, &registers->rcx, &registers->rdx, &registers->rbx,
		&registers->rsp, &registers->rbp, &registers->rsi, &registers->rdi,
		&registers->r8,  &registers->r9,  &registers->r10, &registers->r11,
		&registers->r12, &registers->r13, &registers->r14, &registers->r15,
	};
	for (size_t i = 0; i < TW_REGISTERS; i++)
		if (spilled >> i & 1)
			*by_number[i] = control->spills[i];
}

// A branch to an address that is not canonical faults before it has done anything. So it is taken
// back, to be single-stepped.
static void undo_branch(struct tw_lwp *tracee, struct tw_recovery_point *point)
{
	int32_t stack_change;
	tw_log_collect(tracee->log);
	point->ip = tw_cache_final_branch(tracee->log->cache, tracee->log->ip, &stack_change);
	point->unlogged = (point->unlogged & ~(1u << TW_RECORD_INDIRECT_SHIFT)) - 1;
	tracee->registers.rsp -= stack_change;
	tracee->steps_owed = 1;
}

// Fills in what a point leaves to the thread's memory.
static void complete_point(struct tw_lwp *tracee, struct tw_recovery_point *point)
{
	struct tw_translation *translation = tracee->memory->translation;
	const struct tw_thread_control *control = tw_log_control(tracee->log);
	switch (point->kind) {
	case TW_RECOVER_UNCOMMITTED:
		point->unlogged = *tw_log_cursor(tracee->log) % (1u << TW_RECORD_LABEL_SHIFT);
		break;
	case TW_RECOVER_LOOKUP:
		point->ip = control->target;
		point->unlogged =
			(uint8_t)*tw_log_cursor(tracee->log) | 1 << TW_RECORD_INDIRECT_SHIFT;
		if (point->ip >> 47)
			undo_branch(tracee, point);
		else
			tw_cache_entry(&translation->cache, point->ip, true);
		break;
	case TW_RECOVER_LOADED_SP:
		if (tracee->mode.stack_top)
			tracee->steps_owed = STEPS_NEAR_FRAME;
		break;
	case TW_RECOVER_CHANGED:
		translation->stale |=
			!tw_vec_push(&translation->text.outdated,
				     (struct tw_patch_range){
					     point->ip, point->ip + TW_BLOCK_MAX_VOLATILE_SOURCE });
		tracee->steps_owed = 1; // so it gets on even if the code changes all the time
		break;
	case TW_RECOVER_ABORTED:
		point->spilled = control->spilled;
		break;
	default:
		break;
	}
}

// The kernel knows only of the copy of a critical section, so we abort the original in its place.
static void leave_critical_section(struct tw_lwp *tracee)
{
	struct tw_translation_cache *cache = &tracee->memory->translation->cache;
	uint64_t field = tw_rseq_cs_address(tracee), descriptor;
	if (tw_memory_load(tracee->memory, field, &descriptor, sizeof(descriptor)) &&
	    tw_cache_contains(cache, descriptor))
		tw_memory_store(tracee->memory, field, &(uint64_t){ 0 }, sizeof(descriptor));
	const struct tw_rseq_section *section = tw_cache_section_at(cache, tracee->registers.rip);
	if (!section || !field)
		return;
	tracee->registers.rip = section->abort;
	tw_cache_entry(cache, section->start, false); // or the retry would stop here again
}

static void recover(struct tw_lwp *tracee)
{
	struct tw_translation_cache *cache = &tracee->memory->translation->cache;
	struct tw_thread_control *control = tw_log_control(tracee->log);
	struct tw_recovery_point point = tw_cache_recovery_point(cache, tracee->registers.rip);
	complete_point(tracee, &point);
	restore_spills(&tracee->registers, control, point.spilled);
	tracee->registers.rip = point.ip;
	uint32_t label;
	if (point.unlogged && tw_cache_label(cache, point.ip, &label)) {
		*tw_log_cursor(tracee->log) = point.unlogged | label << TW_RECORD_LABEL_SHIFT;
		control->cursor += sizeof(tw_log_record);
	}
	// A page fault in our own code sets the flag too, which would hide the breakpoint.
	if (tw_lwp_has_breakpoint_at(tracee, point.ip))
		tracee->registers.eflags &= ~TW_RESUME_FLAG;
}

void tw_translated_leave(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	const struct tw_translation_cache *cache = tracee->log->cache;
	tracee->memory->translation->tid = tracee->tid;
	if (tw_cache_contains(cache, tracee->registers.rip))
		recover(tracee);
	if (cache->sections.len)
		leave_critical_section(tracee);
	tracee->registers.gs_base = tracee->log->gs_base;
	tw_lwp_store_registers(tracee);
	tw_log_collect(tracee->log);
	tracee->step = (struct tw_step){ 0 };
	tracee->returned = tw_log_ends_in_return(tracee->log);
	tracee->pending = TW_PENDING_NONE;
	if (tracer->steps.settings.reports_batches && !tracee->log->collected)
		tw_lwp_flag_stop(tracee, 0);
}

bool tw_translated_trapped(const struct tw_lwp *tracee)
{
	return tracee->pending == TW_PENDING_TRANSLATED &&
	       tw_cache_contains(tracee->log->cache, tracee->registers.rip);
}

// These two signals give the address of the instruction; the others, that of its operand.
void tw_translated_fix_signal(const struct tw_lwp *tracee, int signal)
{
	siginfo_t info;
	if ((signal != SIGILL && signal != SIGFPE) || !tracee->log ||
	    ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) != 0 || info.si_code <= 0 ||
	    !tw_cache_contains(tracee->log->cache, (uintptr_t)info.si_addr))
		return;
	info.si_addr = (void *)(uintptr_t)tracee->registers.rip;
	ptrace(PTRACE_SETSIGINFO, tracee->tid, NULL, &info);
}
