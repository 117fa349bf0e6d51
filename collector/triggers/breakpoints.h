/* breakpoints.h: the sites of one process, in debug registers while they last and then as INT3s.
 *
 * A debug register changes no code and stops only the thread that hits it. To get past an INT3, a
 * thread needs all the others stopped for a moment. */
#pragma once

#include "collector/ptrace/protocol.h"
#include "collector/session/session.h"
#include "collector/triggers/sites.h"

// This one holds the return address of a thread's open call.
#define TW_RETURN_REGISTER (TW_DEBUG_REGISTERS - 1)

bool tw_breakpoints_add(struct tw_session *session, struct tw_process *process,
			const struct tw_module *module, const tw_sites *sites,
			struct tw_error *err);
void tw_breakpoints_remove(struct tw_process *process, const struct tw_module *module);
// Gives each site a register or an INT3. `changed` tells whether threads need new plans.
bool tw_breakpoints_plant(struct tw_session *session, struct tw_process *process, bool *changed,
			  struct tw_error *err);
// Fills in the registers, but for sites that have only roles in `muted`.
void tw_breakpoints_plan(const struct tw_process *process, unsigned muted,
			 struct tw_thread_mode *plan);

// The roles of the site at an address, or 0. `origin` is where it was before any patch moved it.
unsigned tw_breakpoints_at(const struct tw_process *process, uint64_t address, uint64_t *origin);
bool tw_breakpoints_have(const struct tw_process *process, unsigned roles);

bool tw_breakpoints_inherit(struct tw_process *child, const struct tw_process *parent,
			    struct tw_error *err);
void tw_breakpoints_free(struct tw_process *process);
