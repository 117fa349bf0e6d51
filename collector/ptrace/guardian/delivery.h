/* delivery.h: delivers signals at the program's own addresses only, never in injected code.
 *
 * A signal that finds a thread there is deferred, with the others blocked. The thread runs to the
 * end of its hook, and is stepped out of its stub. If it cannot get out, because the moved
 * instruction faults or loops, it is set to that instruction's original address (see handlers.h).
 */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

enum tw_delivery {
	TW_DELIVERY_NONE,    // handle the stop as usual
	TW_DELIVERY_PROCEED, // the tracee is to proceed, with `*signal` if that is not 0
	TW_DELIVERY_RESUMED, // it runs, and will soon stop again
};

// Call at each stop, before anything else acts on it.
enum tw_delivery tw_delivery_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int event,
				  int *signal);
// Call before a signal of the program's is passed on.
enum tw_delivery tw_delivery_begin(struct tw_tracer *tracer, struct tw_lwp *tracee, int *signal);
// Takes a stopped tracee out of injected code whose patches are gone. False if it has been resumed.
bool tw_delivery_evacuate(struct tw_tracer *tracer, struct tw_lwp *tracee);
