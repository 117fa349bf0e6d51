/* kernel_code.h: recognises the parts of Linux that the stack's rules must know.
 *
 * Here names have to do, as kallsyms is all that a recording says about the kernel's code. */
#pragma once

#include <stdbool.h>

// Whether a symbol is in the assembly code that enters and leaves the kernel. That code jumps from
// label to label, so all of it counts as one function, [kernel].
bool tw_is_kernel_entry_code(const char *symbol);
// Whether control only passes through a symbol: a retpoline, a return thunk or the trampoline of a
// static call.
bool tw_is_kernel_thunk(const char *symbol);

// A kernel stack of 16 KiB holds no more frames, so no search need go further.
#define TW_KERNEL_MAX_FRAMES 2048

#define TW_KERNEL_SCHEDULER "__schedule"
#define TW_KERNEL_PAGE_FAULT_ENTRY "asm_exc_page_fault"
#define TW_KERNEL_DEBUG_ENTRY "asm_exc_debug"
