/* inspect.h: what probes must know of a traced process besides its code, from /proc. */
#pragma once

#include "base/error.h"
#include "collector/ptrace/seccomp.h"

#include <stdint.h>

// Finds `size` unmapped bytes from which a 32-bit displacement reaches all of `low` to `high`.
bool tw_find_free_range(int32_t tid, uint64_t low, uint64_t high, uint64_t size, uint64_t *out,
			struct tw_error *err);
bool tw_is_mapped_from(int32_t tid, uint64_t address, const char *name);
bool tw_may_have_shadow_stack(int32_t tid);
// Its soft RLIMIT_AS.
uint64_t tw_address_space_limit(int32_t tid);
