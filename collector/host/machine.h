/* machine.h: reads the CPU's identity, and the sysctls, capabilities and limits that bear on
 * tracing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TW_PT_SYSFS "/sys/bus/event_source/devices/intel_pt"

// The first line of a file in /proc or /sys; empty if it cannot be read.
struct tw_setting {
	char text[128];
};

struct tw_setting tw_read_setting(const char *path);
long tw_setting_number(const char *path, int base, long absent);

struct tw_processor {
	char vendor[13], brand[49];
	uint16_t family;
	uint8_t model, stepping;
	bool has_pt, is_virtual;
};

struct tw_processor tw_this_processor(void);
bool tw_in_container(void);
long tw_paranoid_level(void);
bool tw_has_capability(unsigned capability);

// The memory that all perf ring buffers may lock once the soft limit is raised, or UINT64_MAX.
uint64_t tw_lockable_bytes(void);
// Raises a soft resource limit of a process (0 for this one) to our hard limit.
void tw_raise_limit(int32_t pid, int resource);
// For a descriptor that a traced thread or process will hold for long. Gives it back, unless it is
// one of the last few, which are for reading /proc and images: then closes it and fails with
// EMFILE.
int tw_keep_descriptors_free(int fd);
