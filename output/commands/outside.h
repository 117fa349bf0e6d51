/* outside.h: puts into words what the kernel reported about a cause. Each function appends to a
 * sentence; the text is untrusted. With null `names`, functions have their full names. */
#pragma once

#include "analysis/explain/causes.h"
#include "analysis/latency/holds.h"
#include "base/buffer.h"

// "table.c:42", or "insert+0x1c" without debug info.
void tw_say_place(struct tw_buffer *text, struct tw_short_names *names, const char *lead,
		  const struct tw_addr_location *place);
struct tw_shown tw_show_mean_count(double count);
// "the heap", a file's path and so on, for a cause's page faults; null if the mapping is unknown.
const char *tw_memory_name(const struct tw_cause_samples *faults);

// After "in the kernel" or "off CPU": ", blocked in the system call futex".
void tw_say_wait(struct tw_buffer *text, const struct tw_cause *cause);
// "includes 2 ms for which tickwise held the thread", and what the trigger timed if it differs.
void tw_say_holds(struct tw_buffer *text, struct tw_call_holds holds);
// "256 page faults"
void tw_say_fault_count(struct tw_buffer *text, const struct tw_cause *cause);
// As in "ksys_write > vfs_write".
void tw_say_kernel_path(struct tw_buffer *text, struct tw_short_names *names,
			struct tw_functions *functions, const struct tw_kernel_path *path);
// Whole sentences, each after a space: where the faults were, the samples of --event, and the
// thread that ended a wait.
void tw_say_outside(struct tw_buffer *text, struct tw_short_names *names,
		    struct tw_timeline *timeline, const struct tw_cause *cause);
