#include "collector/ptrace/process.h"

#include "base/tsc.h"

#include <string.h>

// Per thread, between two snapshots. Each lasts microseconds, so no ring buffer reaches further.
#define MAX_HOLDS (1u << 18)

// The index of the first module that ends after the address.
static size_t first_from(const struct tw_process *process, uint64_t address)
{
	size_t low = 0, high = process->modules.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (process->modules.items[middle]->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct tw_module *tw_process_module_from(const struct tw_process *process, uint64_t address)
{
	size_t index = first_from(process, address);
	return index < process->modules.len ? process->modules.items[index] : NULL;
}

struct tw_module *tw_process_module_at(const struct tw_process *process, uint64_t address)
{
	struct tw_module *module = tw_process_module_from(process, address);
	return module && module->start <= address ? module : NULL;
}

bool tw_process_add_module(struct tw_process *process, const struct tw_module *module,
			   struct tw_error *err)
{
	size_t index = first_from(process, module->start);
	struct tw_module *copy = malloc(sizeof(*copy));
	if (!copy || !tw_vec_push(&process->modules, copy)) {
		free(copy);
		return tw_fail_memory(err);
	}
	*copy = *module;
	struct tw_module **place = process->modules.items + index;
	memmove(place + 1, place, (process->modules.len - 1 - index) * sizeof(struct tw_module *));
	*place = copy;
	return true;
}

void tw_process_remove_module(struct tw_process *process, struct tw_module *module)
{
	size_t index = first_from(process, module->start);
	struct tw_module **place = process->modules.items + index;
	memmove(place, place + 1, (--process->modules.len - index) * sizeof(struct tw_module *));
	free(module);
}

bool tw_process_add_injected(struct tw_process *process, uint64_t start, uint64_t size,
			     struct tw_error *err)
{
	struct tw_module module = { .start = start,
				    .end = start + size,
				    .name = "//anon",
				    .injected = true,
				    .written = true,
				    .announced = true };
	return tw_process_module_at(process, start) || tw_process_add_module(process, &module, err);
}

bool tw_process_inherit(struct tw_process *child, const struct tw_process *parent,
			struct tw_error *err)
{
	child->entry = parent->entry;
	child->loader_base = parent->loader_base;
	child->loaded = parent->loaded;
	tw_vec_each(module, &parent->modules)
		if (!tw_process_add_module(child, *module, err))
			return false;
	memcpy(child->debug_registers, parent->debug_registers, sizeof(child->debug_registers));
	tw_vec_each(breakpoint, &parent->breakpoints)
		if (!tw_vec_push(&child->breakpoints, *breakpoint))
			return tw_fail_memory(err);
	return true;
}

void tw_task_add_hold(struct tw_task *task, uint64_t since_tsc)
{
	tw_task_add_hold_until(task, since_tsc, tw_rdtsc());
}

void tw_task_add_hold_until(struct tw_task *task, uint64_t since_tsc, uint64_t until_tsc)
{
	if (!task->begun)
		return;
	struct tw_hold hold = { task->tid, since_tsc, until_tsc };
	while (task->holds.len && tw_vec_last(&task->holds)->end >= hold.start) {
		struct tw_hold overlapped = task->holds.items[--task->holds.len];
		task->held_ticks -= overlapped.end - overlapped.start;
		hold.start = TW_MIN(hold.start, overlapped.start);
		hold.end = TW_MAX(hold.end, overlapped.end);
	}
	task->held_ticks += hold.end - hold.start;
	if (task->holds.len == MAX_HOLDS) {
		task->holds.len = MAX_HOLDS / 2;
		memcpy(task->holds.items, task->holds.items + MAX_HOLDS / 2,
		       MAX_HOLDS / 2 * sizeof(hold));
	}
	// If memory runs out, the hold merely shows as time in the kernel.
	if (!task->paused)
		(void)tw_vec_push(&task->holds, hold);
}
