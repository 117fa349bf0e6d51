#include "collector/host/cores.h"

#include "collector/host/machine.h"

#include <ctype.h>
#include <stdlib.h>

#define CPUS_OF(pmu) "/sys/bus/event_source/devices/" pmu "/cpus"

int tw_first_cpu_in_list(const char *list, const cpu_set_t *allowed)
{
	for (char *end; isdigit((unsigned char)*list); list = end + (*end == ',')) {
		unsigned long cpu = strtoul(list, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : cpu;
		for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			if (CPU_ISSET(cpu, allowed))
				return (int)cpu;
	}
	return -1;
}

size_t tw_pick_cores(struct tw_core cores[TW_CORE_KINDS])
{
	// On a hybrid CPU, perf has a PMU for each kind of core.
	static const struct {
		const char *name, *cpus;
	} kinds[TW_CORE_KINDS] = {
		{ "P-core", CPUS_OF("cpu_core") },
		{ "E-core", CPUS_OF("cpu_atom") },
		{ "LP E-core", CPUS_OF("cpu_lowpower") },
	};
	cpu_set_t allowed = { 0 };
	sched_getaffinity(0, sizeof(allowed), &allowed);
	size_t count = 0;
	for (size_t i = 0; i < TW_CORE_KINDS; i++) {
		int cpu = tw_first_cpu_in_list(tw_read_setting(kinds[i].cpus).text, &allowed);
		if (cpu >= 0)
			cores[count++] = (struct tw_core){ kinds[i].name, cpu };
	}
	if (!count)
		cores[count++] = (struct tw_core){ "core", sched_getcpu() };
	return count;
}
