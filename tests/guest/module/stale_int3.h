/* stale_int3.h: keeps a fault of QEMU from hanging the guest.
 *
 * The kernel patches its own code by way of an INT3, as it does when a perf event is opened. If
 * another CPU runs that code meanwhile, QEMU 7.2 can keep its translation of the INT3. The kernel
 * finds none in memory, and retries the instruction for ever. A write to it ends that. */
#pragma once

int stale_int3_init(void);
void stale_int3_exit(void);
