#include "collector/ptrace/guardian/invalidate.h"

#include "collector/ptrace/seccomp.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static bool is_in_cache(const struct tw_lwp *tracee, const struct tw_memory *memory)
{
	return tracee->memory == memory && tracee->pending == TW_PENDING_TRANSLATED;
}

bool tw_invalidate_evict(const struct tw_tracer *tracer, const struct tw_memory *memory)
{
	bool found = false;
	tw_map_each(slot, &tracer->by_tid)
		if (is_in_cache(tw_lwp_of(slot), memory)) {
			tw_ptrace(PTRACE_INTERRUPT, tw_lwp_of(slot)->tid, 0, 0);
			found = true;
		}
	return found;
}

static void verify(const struct tw_tracer *tracer, const struct tw_lwp *tracee, uint64_t start,
		   uint64_t end)
{
	struct tw_translation *translation = tracee->memory->translation;
	translation->stale |= !tw_text_verify(&translation->text, tracee->tid, start, end);
	if (translation->stale || translation->text.outdated.len)
		tw_invalidate_evict(tracer, tracee->memory);
}

void tw_invalidate_all(const struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	tracee->memory->translation->patches = tracee->memory->log.len;
	verify(tracer, tracee, 0, UINT64_MAX);
}

static void verify_range(const struct tw_tracer *tracer, const struct tw_lwp *tracee,
			 uint64_t start, uint64_t len, bool even_if_no_code)
{
	if (even_if_no_code ||
	    tw_text_overlaps(&tracee->memory->translation->text, start, start + len))
		verify(tracer, tracee, start, start + len);
}

bool tw_invalidate_check_limit(struct tw_lwp *tracee)
{
	struct tw_translation *translation = tracee->memory ? tracee->memory->translation : NULL;
	if (!translation || tw_translation_room(translation, tracee->tid) >= 0 ||
	    tw_has_foreign_seccomp(tracee->tid))
		return false;
	return translation->oversized = tracee->must_shrink = true;
}

// Another thread or process may have just lowered the limit. If our memory was in the way, the call
// is made again once that has been given back.
static bool retry_if_crowded_out(const struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct user_regs_struct *call = &tracee->registers;
	if ((call->orig_rax != SYS_mmap && call->orig_rax != SYS_mremap) ||
	    call->rax != (uint64_t)-ENOMEM || tw_registers_are_32bit(call))
		return false;
	bool shrunk_meanwhile = tracee->sleep.exact && tracee->sleep.since < tracer->shrunk_at;
	if (!shrunk_meanwhile && !tw_invalidate_check_limit(tracee))
		return false;
	call->rax = -(uint64_t)ERESTARTNOINTR;
	tw_lwp_store_registers(tracee);
	return true;
}

void tw_invalidate_after_syscall(const struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	const struct user_regs_struct *call = &tracee->registers;
	if (retry_if_crowded_out(tracer, tracee) || !tracee->memory || !tracee->memory->translation)
		return;
	bool executable = call->rdx & PROT_EXEC, shared = call->r10 & MAP_SHARED;
	switch (call->orig_rax) {
	case SYS_mmap:
		verify_range(tracer, tracee, call->rax, call->rsi,
			     executable || (shared && (call->rdx & PROT_WRITE)));
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		verify_range(tracer, tracee, call->rdi, call->rsi, executable);
		break;
	case SYS_mremap:
		verify_range(tracer, tracee, call->rdi, call->rsi, false);
		verify_range(tracer, tracee, call->rax, call->rdx, false);
		break;
	case SYS_munmap:
	case SYS_madvise:
		verify_range(tracer, tracee, call->rdi, call->rsi, false);
		break;
	case SYS_write:
	case SYS_writev:
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
		if (tw_text_is_behind(&tracee->memory->translation->text, tracee->tid,
				      (int)call->rdi))
			tw_invalidate_all(tracer, tracee);
		break;
	case SYS_shmat:
	case SYS_arch_prctl: // may have enabled a shadow stack
		tracee->verified = false;
		break;
	case SYS_setrlimit:
		if ((uint32_t)call->rdi == RLIMIT_AS)
			tw_invalidate_check_limit(tracee);
		break;
	case SYS_prlimit64:
		if (call->rdx && (uint32_t)call->rsi == RLIMIT_AS)
			tw_invalidate_check_limit(tracee);
		break;
	default:
		break;
	}
}

// It may have stopped in the dynamic loader, with libraries changed that other threads will call.
void tw_invalidate_unwatched(const struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tracee->verified = false;
	if (!tracee->memory || !tracee->memory->translation)
		return;
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->memory == tracee->memory && tw_lwp_of(slot)->mode.stepped) {
			tw_invalidate_all(tracer, tracee);
			return;
		}
}
