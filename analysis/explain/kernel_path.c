#include "analysis/explain/kernel_path.h"

#include <fnmatch.h>

// Every system call passes through the first, and every wait through the second.
#define DISPATCH "@(do_syscall_64|x64_sys_call)"
#define SCHEDULER "?(__|io_|preempt_)schedule?(_timeout|_common|_hrtimeout_*|_preempt_disabled)"

static bool is_named(struct tw_functions *functions, uint32_t function, const char *pattern)
{
	return !fnmatch(pattern, tw_function_name(functions, function), FNM_EXTMATCH);
}

static double extra_time(const struct tw_cost_node *node)
{
	return node->sides[TW_SLOW].kernel_time - node->sides[TW_TYPICAL].kernel_time;
}

// The deepest node that has over half of the entry's extra time. Parents precede their children.
static uint32_t find_hottest(const struct tw_cost_node *nodes, size_t count, uint32_t entry)
{
	double half = (nodes[entry].sides[TW_SLOW].self - nodes[entry].sides[TW_TYPICAL].self) / 2;
	for (uint32_t node = entry;;) {
		uint32_t hottest = node;
		double most = half;
		for (uint32_t i = node + 1; i < count; i++) {
			if (nodes[i].parent == node && extra_time(&nodes[i]) > most) {
				hottest = i;
				most = extra_time(&nodes[i]);
			}
		}
		if (hottest == node || half <= 0)
			return node;
		node = hottest;
	}
}

struct tw_kernel_path tw_kernel_path_find(struct tw_functions *functions,
					  const struct tw_cost_node *nodes, size_t count,
					  uint32_t node)
{
	struct tw_kernel_path path = { 0 };
	if (nodes[node].entry) {
		do
			node = nodes[node].parent;
		while (nodes[node].entry && is_named(functions, nodes[node].function, SCHEDULER));
	} else if (nodes[node].function == TW_FUNCTION_KERNEL) {
		node = find_hottest(nodes, count, node);
	}
	for (; nodes[node].entry && !path.omits_callers; node = nodes[node].parent) {
		if (is_named(functions, nodes[node].function, DISPATCH))
			continue;
		path.omits_callers = path.count == TW_COUNT(path.frames);
		if (!path.omits_callers)
			path.frames[path.count++] = nodes[node].function;
	}
	return path;
}
