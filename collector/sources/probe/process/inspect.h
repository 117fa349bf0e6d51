/* inspect.h: what probes must know of a traced process besides its code, from /proc. */
#pragma once

#include "base/error.h"

#include <stdint.h>

// Finds free room for `size` bytes from which a 32-bit distance reaches all of `low` to `high`.
bool tw_room_near(int32_t tid, uint64_t low, uint64_t high, uint64_t size, uint64_t *out,
		  struct tw_error *err);
bool tw_is_mapped_from(int32_t tid, uint64_t address, const char *name);
bool tw_may_have_shadow_stack(int32_t tid);
// Whether a seccomp filter that tickwise is not under might kill it for a system call of ours.
bool tw_is_sandboxed(int32_t tid);
