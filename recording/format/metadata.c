#include "recording/format/metadata.h"

#include "base/vec.h"

const struct tw_source_caps *tw_source_caps(enum tw_source source)
{
	static const struct tw_source_caps caps[] = {
		[TW_SOURCE_PT] = { "pt", .has_branches = true, .has_time = true,
				   .defers_tips = true, .traces_kernel = true },
		[TW_SOURCE_STEP] = { "step", .has_branches = true },
		[TW_SOURCE_PROBE] = { "probe", .has_time = true, .patches_code = true },
	};
	return &caps[source];
}

const char *tw_source_name(enum tw_source source)
{
	return tw_source_caps(source)->name;
}

const char *tw_reason_name(enum tw_reason reason)
{
	static const char *const names[] = {
		[TW_REASON_UNKNOWN] = "unknown", [TW_REASON_TRIGGER] = "trigger",
		[TW_REASON_ENTRY] = "entry",     [TW_REASON_REGION] = "region",
		[TW_REASON_SLOW] = "slow",       [TW_REASON_TYPICAL] = "typical",
		[TW_REASON_MARKER] = "marker",   [TW_REASON_INTERVAL] = "interval",
		[TW_REASON_SIGNAL] = "signal",   [TW_REASON_DURATION] = "duration",
		[TW_REASON_EXIT] = "exit",       [TW_REASON_CRASH] = "crash",
		[TW_REASON_FULL] = "full",
	};
	return names[(size_t)reason < TW_COUNT(names) ? reason : TW_REASON_UNKNOWN];
}

struct tw_time_conv tw_time_conv_for_hz(uint64_t tsc_hz)
{
	// perf's own arithmetic overflows with a shift above 31.
	for (int shift = 31; tsc_hz && shift >= 0; shift--) {
		uint64_t mult = ((1000000000ull << shift) + tsc_hz / 2) / tsc_hz;
		if (mult <= UINT32_MAX)
			return (struct tw_time_conv){ .mult = mult, .shift = shift };
	}
	return (struct tw_time_conv){ 0 };
}
