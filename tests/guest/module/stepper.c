/* stepper.c: each trap says that one instruction ran; its opcode says what PT would write. */
#include "stepper.h"

#include <linux/kdebug.h>
#include <linux/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>
#include <linux/user-return-notifier.h>

#include <asm/debugreg.h>

#define LONGEST_INSTRUCTION 15

struct stepper {
	struct packets *packets; // null while stopped
	struct user_return_notifier notifier;
	u64 ip;         // of the next instruction to run
	bool in_user;   // as far as the trace has told
	bool owns_flag; // else a debugger is stepping too
	bool stepped;   // the kernel was entered for our own trap, which the trace must not show
};

static DEFINE_PER_CPU(struct stepper, steppers);
static void (*after_writing)(void);

static bool is_prefix(u8 byte)
{
	static const u8 legacy[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
				     0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	return (byte & 0xf0) == 0x40 || memchr(legacy, byte, sizeof(legacy));
}

// The instruction has just run, so its own pages are present; the one after them may not be.
static void read_code(u64 ip, u8 *code)
{
	size_t first = min_t(size_t, LONGEST_INSTRUCTION, PAGE_SIZE - offset_in_page(ip));
	copy_from_user_nofault(code, (void __user *)ip, first);
	if (first < LONGEST_INSTRUCTION)
		copy_from_user_nofault(code + first, (void __user *)(ip + first),
				       LONGEST_INSTRUCTION - first);
}

static u64 top_of_stack(const struct pt_regs *regs)
{
	u64 value = 0;
	copy_from_user_nofault(&value, (void __user *)regs->sp, sizeof(value));
	return value;
}

static void hide_pushed_flag(const struct pt_regs *regs)
{
	u16 flags = top_of_stack(regs) & ~X86_EFLAGS_TF;
	copy_to_user_nofault((void __user *)regs->sp, &flags, sizeof(flags));
}

static void retire(struct stepper *stepper, const struct pt_regs *regs)
{
	struct packets *packets = stepper->packets;
	u8 code[LONGEST_INSTRUCTION + 2] = { 0 };
	const u8 *op = code;
	u64 at;
	u8 extension;

	read_code(stepper->ip, code);
	while (is_prefix(*op))
		op++;
	at = stepper->ip + (op - code);
	extension = op[1] >> 3 & 7;
	if ((op[0] & 0xf0) == 0x70 || (op[0] & 0xfc) == 0xe0) {
		packets_conditional(packets, regs->ip != at + 2);
	} else if (op[0] == 0x0f && (op[1] & 0xf0) == 0x80) {
		packets_conditional(packets, regs->ip != at + 6);
	} else if (op[0] == 0xe8 && regs->ip != at + 5) {
		packets_call(packets, at + 5);
	} else if (op[0] == 0xc2 || op[0] == 0xc3) {
		packets_return(packets, regs->ip);
	} else if (op[0] == 0xff && extension >= 2 && extension <= 5) {
		if (extension == 2)
			packets_call(packets, top_of_stack(regs));
		packets_indirect(packets, regs->ip);
	} else if (op[0] == 0x9c && stepper->owns_flag) {
		hide_pushed_flag(regs);
	}
	stepper->ip = regs->ip;
	packets_boundary(packets, regs->ip);
}

static void leave_user(struct stepper *stepper)
{
	struct pt_regs *regs = task_pt_regs(current);
	bool system_call;

	if (!stepper->in_user)
		return;
	system_call = (long)regs->orig_ax >= 0 && regs->ip != stepper->ip;
	packets_leave_user(stepper->packets, system_call ? 0 : stepper->ip);
	if (stepper->owns_flag) {
		regs->flags &= ~X86_EFLAGS_TF;
		if (system_call)
			regs->r11 &= ~X86_EFLAGS_TF;
	}
	stepper->in_user = stepper->stepped = false;
}

static int on_trap(struct notifier_block *block, unsigned long kind, void *data)
{
	struct stepper *stepper = this_cpu_ptr(&steppers);
	struct die_args *args = data;
	bool ours = stepper->owns_flag;

	if (kind != DIE_DEBUG || !stepper->in_user || !user_mode(args->regs) ||
	    !(*(unsigned long *)args->err & DR_STEP))
		return NOTIFY_DONE;
	retire(stepper, args->regs);
	stepper->stepped = true;
	after_writing();
	return ours ? NOTIFY_STOP : NOTIFY_DONE;
}

static void on_user_return(struct user_return_notifier *notifier)
{
	struct stepper *stepper = container_of(notifier, struct stepper, notifier);
	struct pt_regs *regs = task_pt_regs(current);

	// Interrupts and faults have no hook of their own, and are noticed when they end.
	if (!stepper->stepped)
		leave_user(stepper);
	stepper->stepped = false;
	if (!stepper->in_user) {
		packets_enter_user(stepper->packets, regs->ip);
		stepper->ip = regs->ip;
		stepper->in_user = true;
		stepper->owns_flag = !(regs->flags & X86_EFLAGS_TF);
	}
	regs->flags |= X86_EFLAGS_TF;
}

// Serves every tracepoint below, whose own arguments it ignores.
static void on_kernel_work(void *switches_task)
{
	struct stepper *stepper = this_cpu_ptr(&steppers);
	unsigned long flags;

	local_irq_save(flags);
	leave_user(stepper);
	if (switches_task && stepper->packets)
		packets_forget_calls(stepper->packets);
	local_irq_restore(flags);
}

static void set_hook(struct tracepoint *tracepoint, void *enable)
{
	void *switches_task = strcmp(tracepoint->name, "sched_switch") ? NULL : tracepoint;
	if (!switches_task && strcmp(tracepoint->name, "sys_enter") != 0 &&
	    strcmp(tracepoint->name, "signal_deliver") != 0)
		return;
	if (enable)
		WARN_ON(tracepoint_probe_register(tracepoint, on_kernel_work, switches_task));
	else
		tracepoint_probe_unregister(tracepoint, on_kernel_work, switches_task);
}

static struct notifier_block trap_notifier = { .notifier_call = on_trap };

int stepper_init(void (*written)(void))
{
	after_writing = written;
	for_each_kernel_tracepoint(set_hook, &trap_notifier);
	return register_die_notifier(&trap_notifier);
}

void stepper_exit(void)
{
	unregister_die_notifier(&trap_notifier);
	for_each_kernel_tracepoint(set_hook, NULL);
	tracepoint_synchronize_unregister();
}

void stepper_start(struct packets *packets)
{
	struct stepper *stepper = this_cpu_ptr(&steppers);
	stepper->packets = packets;
	stepper->notifier.on_user_return = on_user_return;
	user_return_notifier_register(&stepper->notifier);
}

void stepper_stop(void)
{
	struct stepper *stepper = this_cpu_ptr(&steppers);
	if (!stepper->packets)
		return;
	leave_user(stepper);
	packets_in_kernel(stepper->packets);
	user_return_notifier_unregister(&stepper->notifier);
	stepper->packets = NULL;
}
