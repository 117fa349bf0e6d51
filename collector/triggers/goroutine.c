#include "collector/triggers/goroutine.h"

#include <string.h>

enum { PROLOGUE_INSTRUCTIONS = 8, SPILL_INSTRUCTIONS = 32 };

// The start of runtime.g, which Go's assembly and its compiler fix.
struct go_g {
	uint64_t stack_low, stack_high, guards[2], panic, defer, m;
	uint64_t saved_sp, saved_pc;
};

bool tw_goroutine_read(const struct tw_process *process, const struct tw_ptrace_event *event,
		       struct tw_goroutine *out)
{
	struct go_g g;
	struct tw_error ignored;
	if (!tw_tracee_read(process, event->r14, &g, sizeof(g), &ignored) ||
	    event->sp < g.stack_low || event->sp > g.stack_high)
		return false;
	*out = (struct tw_goroutine){ event->r14, g.stack_high - event->sp, g.stack_high,
				      g.saved_pc };
	return true;
}

static bool leads_to_morestack(struct tw_image *image, uint64_t address)
{
	struct tw_instruction insn = { .kind = TW_INSN_PLAIN };
	for (int i = 0; i < SPILL_INSTRUCTIONS && insn.kind == TW_INSN_PLAIN;
	     i++, address += insn.len)
		if (!tw_image_instruction(image, address, &insn))
			return false;
	uint32_t callee =
		insn.kind == TW_INSN_CALL ? tw_image_symbol_at(image, insn.target) : TW_NO_SYMBOL;
	return callee != TW_NO_SYMBOL &&
	       tw_image_symbols(image, NULL)[callee].part == TW_GO_MORESTACK;
}

uint64_t tw_go_past_stack_check(struct tw_image *image, uint64_t entry)
{
	uint64_t past = entry, at = entry;
	struct tw_instruction insn;
	for (int i = 0; i < PROLOGUE_INSTRUCTIONS && tw_image_instruction(image, at, &insn); i++) {
		at += insn.len;
		if (insn.kind == TW_INSN_CONDITIONAL && leads_to_morestack(image, insn.target))
			past = at;
		else if (insn.kind != TW_INSN_PLAIN)
			break;
	}
	return past;
}

void tw_go_arguments(const struct tw_ptrace_event *event, uint64_t out[TW_CALL_ARGS])
{
	const uint64_t args[TW_CALL_ARGS] = { event->ret,     event->rbx,     event->args[3],
					      event->args[0], event->args[1], event->args[4] };
	memcpy(out, args, sizeof(args));
}

static uint64_t read_word(const struct tw_process *process, uint64_t address)
{
	uint64_t word = 0;
	struct tw_error ignored;
	tw_tracee_read(process, address, &word, sizeof(word), &ignored);
	return word;
}

struct tw_go_call tw_go_call_at(const struct tw_task *task, const struct tw_ptrace_event *event,
				const struct tw_goroutine *goroutine)
{
	struct tw_go_call call = { .pid = task->process->pid,
				   .tid = task->tid,
				   .g = goroutine->g,
				   .depth = goroutine->depth,
				   .address = event->ip,
				   .return_address = read_word(task->process, event->sp) };
	tw_go_arguments(event, call.args);
	return call;
}

bool tw_go_call_goes_on(const struct tw_go_call *call, const struct tw_process *process,
			const struct tw_goroutine *goroutine)
{
	if (goroutine->depth != call->depth)
		return goroutine->depth > call->depth &&
		       read_word(process, goroutine->top - call->depth) == call->return_address;
	const struct tw_module *module = tw_process_module_at(process, call->address);
	if (!module || !module->image)
		return false;
	// If it has started over, it last left its stack there: by morestack, or when preempted.
	uint32_t left_in = tw_image_symbol_at(module->image, goroutine->saved_pc - module->bias);
	return left_in == tw_image_symbol_at(module->image, call->address - module->bias) ||
	       !strcmp(tw_image_symbol_name(module->image, left_in), "runtime.asyncPreempt2");
}
