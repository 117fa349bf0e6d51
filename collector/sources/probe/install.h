/* install.h: installs a module's probes in a live process.
 *
 * Invariant: the program can run after every step, since tickwise may die at any of them. Stubs are
 * written and threads get their rings while it runs; it is paused only to write the patches. */
#pragma once

#include "collector/sources/probe/prober.h"

// Installs a module's probes in the process of `task`.
bool tw_prober_install(struct tw_prober *prober, struct tw_task *task,
		       const struct tw_module *module, struct tw_error *err);

// Has the recording say that a process's code no longer holds all the probes that it was given.
void tw_prober_report_lost_probes(struct tw_prober *prober, struct tw_process *owner);
// Gives a thread its ring buffer, if its process has an arena.
bool tw_prober_assign_slot(struct tw_prober *prober, struct tw_task *task, struct tw_error *err);
