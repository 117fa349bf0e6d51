/* reaping.h: collects stops and exits, and keeps a child's SIGCHLD from harming its parent.
 *
 * The kernel does not discard an ignored SIGCHLD for a traced parent. It wakes one thread for it,
 * but another may take it first. The woken thread then comes to no stop, and its system call is cut
 * short unseen. So a child stays traced as a zombie. Its parent gets the signal only as we reap it,
 * and just before that, each thread that could be woken is bound to stop. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Like waitpid, with __WALL.
int32_t tw_reap(struct tw_tracer *tracer, int32_t tid, int *status, int options);
// Ends the exit stop of a thread that is no longer in the table. `parent_tid` is as it was there.
void tw_reap_later(struct tw_tracer *tracer, int32_t tid, int32_t parent_tid);
// The `parent_tid` of a process whose main thread has ended, or 0. It is then forgotten.
int32_t tw_reap_take_parent(struct tw_tracer *tracer, int32_t pid);
// For a process that has just been seized. Its children are not traced, and end without warning, so
// if it has any, its threads stop at system calls for a while.
void tw_reap_expect_untraced(struct tw_tracer *tracer, int32_t pid);
