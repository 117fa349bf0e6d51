/* install.h: installs a module's probes in a live process.
 *
 * Invariant: the program can run after every step, since tickwise may die at any of them. Stubs are
 * written and threads get their rings while it runs; it is paused only to write the patches. */
#pragma once

#include "collector/sources/probe/prober.h"

// Installs a module's probes in the process of `task`.
bool tw_prober_install(struct tw_prober *prober, struct tw_task *task,
		       const struct tw_module *module, struct tw_error *err);

typedef bool tw_symbol_filter(void *context, const struct tw_plan *plan,
			      const struct tw_symbol *symbol);
// Takes the probes off the symbols that `is_chosen` picks, in one short pause of the process. A
// symbol that holds a breakpoint keeps them. Calls that are open then record no exit.
bool tw_prober_uninstall(struct tw_prober *prober, struct tw_process *process,
			 tw_symbol_filter *is_chosen, void *context, struct tw_error *err);

// Gives a thread its ring buffer, if its process has an arena.
bool tw_prober_assign_slot(struct tw_prober *prober, struct tw_task *task, struct tw_error *err);
