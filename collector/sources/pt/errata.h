/* errata.h: knows which CPUs and kernels together can write a corrupt trace.
 *
 * Errata TGL052, ADL037 and RPL017: single-range output to more than 4 KiB may hold wrong data. The
 * driver takes that mode for a snapshot ring that is one contiguous allocation, from Linux commit
 * 670638477aed until ce0d998be927. Nothing tells user space which mode a ring got. */
#pragma once

#include "collector/host/kernel.h"
#include "collector/sources/pt/ring.h"

#define TW_PT_SINGLE_RANGE_CAUSE \
	"this CPU can corrupt snapshots under this kernel (errata TGL052, ADL037 and RPL017), unless your distribution has backported the fix"
#define TW_PT_SINGLE_RANGE_REMEDY \
	"use --buffer 8M or --full, or upgrade to Linux 5.10.156, 5.15.80, 6.0.10, 6.1 or later"

bool tw_pt_meets_single_range_errata(const struct tw_pt_ring_config *config, uint64_t ring_bytes,
				     struct tw_kernel_version kernel);
