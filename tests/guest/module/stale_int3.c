#include "stale_int3.h"

#include <linux/ftrace.h>

#include <asm/special_insns.h>

// The kernel's own write_cr0 refuses to clear WP.
static void notrace set_cr0(unsigned long value)
{
	asm volatile("mov %0, %%cr0" : : "r"(value) : "memory");
}

// Runs with interrupts off, before the handler of an INT3 that is not part of a current patch.
static void notrace rewrite_in_place(unsigned long ip, unsigned long parent_ip,
				     struct ftrace_ops *ops, struct ftrace_regs *arguments)
{
	struct pt_regs *trap = (struct pt_regs *)ftrace_get_regs(arguments)->di;
	unsigned long cr0 = read_cr0();

	if (user_mode(trap))
		return;
	set_cr0(cr0 & ~X86_CR0_WP);
	asm volatile("lock orb $0, -1(%0)" : : "r"(trap->ip) : "memory", "cc");
	set_cr0(cr0);
}

static struct ftrace_ops hook = { .func = rewrite_in_place, .flags = FTRACE_OPS_FL_SAVE_REGS };

int stale_int3_init(void)
{
	unsigned char handler[] = "kprobe_int3_handler";
	int error = ftrace_set_filter(&hook, handler, sizeof(handler) - 1, 1);
	return error ? error : register_ftrace_function(&hook);
}

void stale_int3_exit(void)
{
	unregister_ftrace_function(&hook);
	ftrace_free_filter(&hook);
}
