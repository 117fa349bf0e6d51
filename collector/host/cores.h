/* cores.h: the kinds of core that this process may run on. A hybrid CPU has several. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

#define TW_CORE_KINDS 3

struct tw_core {
	const char *kind; // "P-core", "E-core" or "LP E-core"; "core" unless the CPU is hybrid
	int cpu;
};

// Picks one CPU of each kind, and returns how many there are: at least one.
size_t tw_pick_cores(struct tw_core cores[TW_CORE_KINDS]);

// The first CPU of a sysfs list, such as "0-7,16", that is in `allowed`; else -1.
int tw_first_cpu_in_list(const char *list, const cpu_set_t *allowed);
