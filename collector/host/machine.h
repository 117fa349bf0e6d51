/* machine.h: facts about this machine that bear on tracing. */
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
long tw_ptrace_scope(void); // 0 without Yama

bool tw_has_capability(unsigned capability);

// Bytes that all perf rings together may take, once the soft limit is raised; UINT64_MAX: any.
uint64_t tw_lockable_bytes(void);
