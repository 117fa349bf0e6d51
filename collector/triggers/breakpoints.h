/* breakpoints.h: the breakpoints of one process: in debug registers while any are free, and then as
 * INT3s.
 *
 * A debug register changes no code and stops only the thread that hits it. To step a thread over an
 * INT3, all the others have to be stopped for a moment. */
#pragma once

#include "collector/ptrace/protocol.h"
#include "collector/session/session.h"
#include "collector/triggers/sites.h"

// This debug register is kept for the return address of the call that a thread is in.
#define TW_RETURN_REGISTER (TW_DEBUG_REGISTERS - 1)

bool tw_breakpoints_add(struct tw_session *session, struct tw_process *process,
			const struct tw_module *module, const tw_sites *sites,
			struct tw_error *err);
void tw_breakpoints_remove(struct tw_process *process, const struct tw_module *module);
// Gives each breakpoint a debug register or an INT3. Sets `changed` if the registers did, so that
// the threads need their new modes.
bool tw_breakpoints_arm(struct tw_session *session, struct tw_process *process, bool *changed,
			struct tw_error *err);
// Fills in a thread's debug registers, leaving out breakpoints whose roles are all in `disabled`.
void tw_breakpoints_fill_mode(const struct tw_process *process, unsigned disabled,
			      struct tw_thread_mode *mode);

// The roles of the site at an address, or 0. `origin` is where it was before any patch moved it.
unsigned tw_breakpoints_at(const struct tw_process *process, uint64_t address, uint64_t *origin);
bool tw_breakpoints_have(const struct tw_process *process, unsigned roles);
