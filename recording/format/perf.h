/* perf.h: the numbers and layouts of perf.data that the kernel's headers do not give. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define TW_PERF_MAGIC "PERFILE2"
#define TW_PERF_PIPE_HEADER_SIZE 16

static inline bool tw_is_perf_data(const uint8_t *bytes, size_t len)
{
	return len >= 8 && !memcmp(bytes, TW_PERF_MAGIC, 8);
}

struct tw_perf_section {
	uint64_t offset, size;
};

struct tw_perf_header {
	char magic[8];
	uint64_t size, attr_size;
	struct tw_perf_section attrs, data, unused;
	uint64_t features[4];
};

// Record types that the perf tool adds to the kernel's (its perf_user_event_type). They have no
// sample_id.
enum tw_perf_record {
	TW_PERF_ATTR = 64,
	TW_PERF_TRACING_DATA = 66,
	TW_PERF_BUILD_ID = 67,
	TW_PERF_FINISHED_ROUND = 68,
	TW_PERF_AUXTRACE_INFO = 70,
	TW_PERF_AUXTRACE = 71,
	TW_PERF_FEATURE = 80,
	TW_PERF_COMPRESSED = 81,
	TW_PERF_COMPRESSED2 = 83,
};

enum tw_perf_feature {
	TW_FEATURE_BUILD_ID = 2,
	TW_FEATURE_OSRELEASE = 4,
	TW_FEATURE_ARCH = 6,
	TW_FEATURE_CPUID = 9,
	TW_FEATURE_CMDLINE = 11,
	TW_FEATURE_EVENT_DESC = 12,
	TW_FEATURE_AUXTRACE = 18,
	TW_FEATURE_BPF_PROG_INFO = 25,
};

#define TW_PERF_MISC_BUILD_ID_SIZE 0x8000
#define TW_PERF_NAME_ALIGN 64
#define TW_PERF_INTEL_PT 1 // the type field of an AUXTRACE_INFO

#define TW_PERF_SWITCH_RECORDS 2 // in TW_INFO_SWITCH_SOURCE; 0 is none, 1 a tracepoint

// The words of an AUXTRACE_INFO for Intel PT. Older files end early.
enum tw_perf_pt_info {
	TW_INFO_PMU_TYPE,
	TW_INFO_TIME_SHIFT,
	TW_INFO_TIME_MULT,
	TW_INFO_TIME_ZERO,
	TW_INFO_HAS_TIME_ZERO,
	TW_INFO_TSC_BIT,
	TW_INFO_NORETCOMP_BIT,
	TW_INFO_SWITCH_SOURCE,
	TW_INFO_SNAPSHOT_MODE,
	TW_INFO_PER_CPU,
	TW_INFO_MTC_BIT,
	TW_INFO_MTC_PERIOD_BITS,
	TW_INFO_TSC_RATIO_N,
	TW_INFO_TSC_RATIO_D,
	TW_INFO_CYC_BIT,
	TW_INFO_NONTURBO_RATIO,
	TW_INFO_FILTER_LEN,
	TW_INFO_WORDS,
};

// Where settings lie in a PT event's config, as in the IA32_RTIT_CTL register.
enum tw_pt_config_bit {
	TW_CONFIG_PT = 0,
	TW_CONFIG_CYC = 1,
	TW_CONFIG_MTC = 9,
	TW_CONFIG_TSC = 10,
	TW_CONFIG_NORETCOMP = 11,
	TW_CONFIG_BRANCH = 13,
	TW_CONFIG_MTC_PERIOD = 14, // this and the next two take four bits
	TW_CONFIG_CYC_THRESHOLD = 19,
	TW_CONFIG_PSB_PERIOD = 24,
	TW_CONFIG_NOTNT = 55,
};

// The body of an AUXTRACE record. `size` bytes of trace follow, which its header does not count.
struct tw_perf_auxtrace {
	uint64_t size, offset, tsc;
	uint32_t queue;
	int32_t tid, cpu;
	uint32_t reserved;
};
