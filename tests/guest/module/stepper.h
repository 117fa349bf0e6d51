/* stepper.h: follows user code with the trap flag, and tells the CPU's packet writer of it.
 *
 * Invariant: the flag is ours only from a return to user space until the next system call, signal,
 * context switch or stop, so neither the program nor its debugger ever sees it. */
#pragma once

#include "packets.h"

// `written` is called after packets were added on this CPU, and may stop the stepper.
int stepper_init(void (*written)(void));
void stepper_exit(void);

// Both act on this CPU, with interrupts off.
void stepper_start(struct packets *packets);
void stepper_stop(void);
