#include "decoder/callstack/kernel_code.h"

#include <fnmatch.h>
#include <stddef.h>

static bool matches_any(const char *const *patterns, const char *symbol)
{
	for (; symbol && *patterns; patterns++)
		if (!fnmatch(*patterns, symbol, 0))
			return true;
	return false;
}

// From arch/x86/entry/entry_64.S, since Linux 5.8. Helpers that it calls, such as error_entry, are
// ordinary functions.
bool tw_is_kernel_entry_code(const char *symbol)
{
	// clang-format off
	static const char *const patterns[] = {
		// System calls
		"entry_SYS*", "entry_INT80_compat", "syscall_return_via_sysret",
		"sysret32_from_system_call", "*int80_emulation",
		// Interrupts and exceptions
		"asm_exc_*", "asm_sysvec_*", "asm_*_interrupt", "*_entries_start", "asm_fred_e*",
		// NMIs
		"nested_nmi*", "first_nmi", "*repeat_nmi", "nmi_no_fsgsbase", "nmi_swapgs", "nmi_restore",
		// The way out
		"error_return", "paranoid_exit", "common_interrupt_return", "*restore_regs_and_return_to_*",
		"early_xen_iret_patch", "native_iret", "native_irq_return_*",
		// The start of a new thread
		"ret_from_fork", "ret_from_fork_asm", NULL,
	};
	// clang-format on
	return matches_any(patterns, symbol);
}

bool tw_is_kernel_thunk(const char *symbol)
{
	static const char *const patterns[] = { "__x86_indirect_*", "*_return_thunk", "__SCT__*",
						NULL };
	return matches_any(patterns, symbol);
}
