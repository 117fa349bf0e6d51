/* detect.h: finds out whether PT works here, and with how large a ring, by opening it on this
 * process. */
#pragma once

#include "collector/sources/pt/errata.h"

struct tw_pt_support {
	struct tw_pt_ring_config config;
	uint64_t wanted, fits;              // bytes of history for one thread
	struct tw_pt_open_error shrank_for; // if less fits than is wanted
	struct tw_time_conv conv;
	bool kernel_clock; // `conv` is the kernel's own, so its records can be matched to the trace
	bool meets_errata; // see errata.h
};

#define TW_PT_NO_KERNEL_CLOCK \
	"the kernel does not trust this machine's TSC, so its rate was measured, and [off-cpu] shows as [kernel]"

// Fails with TW_UNAVAILABLE, or with TW_LIMIT if only the chosen --buffer is at fault.
bool tw_pt_detect(const struct tw_record_options *options, struct tw_pt_support *out,
		  struct tw_error *err);

// Explains to the user why rings of this size could not be opened for so many threads.
bool tw_pt_explain(struct tw_pt_open_error failure, uint64_t bytes, size_t threads,
		   struct tw_error *err);
