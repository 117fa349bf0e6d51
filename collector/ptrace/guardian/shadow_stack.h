/* shadow_stack.h: keeps a thread's CET shadow stack in step with changes to its ordinary stack.
 *
 * These do nothing to a stopped thread that has none. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

bool tw_shadow_stack_enabled(const struct tw_lwp *tracee);
// Replaces the innermost return address that equals `from`.
void tw_shadow_stack_replace(const struct tw_lwp *tracee, uint64_t from, uint64_t to);
void tw_shadow_stack_pop(const struct tw_lwp *tracee);
