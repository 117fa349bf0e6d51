/* hooks.S: what a probe runs: it appends one event to its thread's ring.
 *
 * A hook keeps every register and flag, and the red zone, since optimised callers rely on more
 * than the ABI promises. The guardian holds signals back until a hook has returned. Should one get
 * through, its handler may run other hooks between any two instructions. */
#include "collector/sources/probe/runtime/shared.h"

// The stack inside a hook.
#define SAVED_RAX 32
#define SITE 48
#define PROGRAM_SP (SITE + 8 + TW_RED_ZONE)

#define C_STACK_BYTES 512 // more than any of the C functions takes

#define EVENT_SIGNAL 0x20
#define KERNEL_UCONTEXT_BYTES 304

	.intel_syntax noprefix

	.section .head, "ax"
	.globl tw_runtime
	.hidden tw_runtime
tw_runtime: // struct tw_runtime
	.quad TW_STUB_MAGIC
	.long 0, 0, 0
	.long unwind_rows - tw_runtime, (unwind_rows_end - unwind_rows) / 4
	.long trap - tw_runtime, skip_event - tw_runtime, tsc_fault - tw_runtime
slots:	.quad 0
slots_bytes: .quad 0
ring_mask: .quad 0
arena:	.quad 0
	.quad 0, 0, 0, 0
	.irp hook, 000, 001, 010, 011, 100, 101, 110, 111
	.long hook_\hook - tw_runtime
	.endr

	.section .rodata
	.p2align 1
unwind_rows:

// Adds a struct tw_unwind_row for this place.
.macro pushed words
.Lrow\@:
	.pushsection .rodata
	.short .Lrow\@ - tw_runtime, \words
	.popsection
.endm

// Calls a C function as f(slot, site, the program's sp, struct tw_saved_registers *). The C code
// uses no vector register. RCX keeps the slot, and RAX gets the result.
.macro call_c function
	// If the stack is too short, fault here, where the guardian can still skip the rest.
	mov al, [rsp - C_STACK_BYTES]
	push rbp
	pushed 6
	mov rbp, rsp
	pushed TW_FRAME_BY_RBP
	.irp reg, rcx, rdi, r8, r9, r10, r11
	push \reg
	.endr
	mov rdi, rcx
	mov rcx, rsp
	and rsp, -16
	mov esi, [rbp + 8 + SITE]
	lea rdx, [rbp + 8 + PROGRAM_SP]
	call \function
	lea rsp, [rbp - 48]
	.irp reg, r11, r10, r9, r8, rdi, rcx, rbp
	pop \reg
	.endr
	pushed 5
.endm

.macro leave_hook fenced
	pop rax
	pushed 4
	add al, 127 // overflows if SETO gave 1
	sahf
	pop rsi
	pushed 3
	pop rdx
	pushed 2
	pop rcx
	pushed 1
	pop rax
	pushed 0
	.if \fenced
	lfence
	.endif
	ret 8 + TW_RED_ZONE
	pushed 5
.endm

// The fences keep a function's instructions from overlapping its probes' in the pipeline. Their
// times then add up, and the probes' share can be subtracted. A fourth fence, at the end of a
// closing hook, would do the same for the caller, but adds a third to the cost.
.macro hook light, watched, closes
	.p2align 6
hook_\light\watched\closes:
	pushed 0
	.if !\light && \closes
	lfence
	.endif
	push rax
	pushed 1
	push rcx
	pushed 2
	push rdx
	pushed 3
	push rsi
	pushed 4
	lahf
	seto al
	push rax
	pushed 5

	// The GS base is 0 in a thread with no slot, and anything in a program that sets its own.
	rdgsbase rcx
	mov rax, rcx
	sub rax, [rip + slots]
	cmp rax, [rip + slots_bytes]
	jae 2f

	.if !\closes
	lea rax, [rsp + PROGRAM_SP + 8 + KERNEL_UCONTEXT_BYTES]
	cmp rax, rsi
	je 4f
	.endif

1:	mov rsi, [rcx + TW_SLOT_HEAD]
	cmp rsi, [rcx + TW_SLOT_LIMIT]
	jae 3f
	.if !\light && !\closes
	lfence
	.endif
	rdtsc
	shl rdx, 32
	or rdx, rax
	// If a signal handler has added events meanwhile, start over, so that times stay in order.
	mov rax, rsi
	add rsi, 16
	cmpxchg [rcx + TW_SLOT_HEAD], rsi
	jne 1b
	and rax, [rip + ring_mask]
	mov esi, [rsp + SITE]
	mov [rcx + rax + TW_SLOT_RING + 8], esi
	lea rsi, [rsp + PROGRAM_SP]
	mov [rcx + rax + TW_SLOT_RING + 12], esi
	// The time is stored last: a recent one shows that the event is complete.
	mov [rcx + rax + TW_SLOT_RING], rdx

	.if \watched && \closes
	call_c tw_watch_exit
	.elseif \watched
	call_c tw_watch_entry
	.endif

2:	leave_hook (!\light&&!\closes)

3:	cmp dword ptr [rcx + TW_SLOT_RECORDING], 0
	je 2b
	rdtsc // if it is disabled, the fault must not come in the C code
	call_c tw_raise_ring_limit
	test al, al
	jnz 1b
	jmp 2b

	.if !\closes
	// The kernel enters every handler with RAX zero, and with RDX and RSI at the context and
	// the siginfo that lie above its return address.
4:	lea rax, [rsp + PROGRAM_SP + 8]
	xor rax, rdx
	or rax, [rsp + SAVED_RAX]
	jnz 1b
	or dword ptr [rsp + SITE], EVENT_SIGNAL
	jmp 1b
	.endif
.endm

	.section .head, "ax"
	.irp light, 0, 1
	.irp watched, 0, 1
	hook \light, \watched, 0
	hook \light, \watched, 1
	.endr
	.endr

	// A thread that may not read the TSC lets go of its slot. It may be allowed no system call.
tsc_fault:
	mov dword ptr [rcx + TW_SLOT_TSC_FAULTED], 1
	mov rax, [rip + arena]
	mov dword ptr [rax + TW_ARENA_TSC_FAULTED], 1
	xor eax, eax
	wrgsbase rax
skip_event:
	leave_hook 0
	pushed TW_FRAME_BY_RBP
trap:	int3

	.section .rodata
unwind_rows_end:

	.section .note.GNU-stack, "", @progbits
