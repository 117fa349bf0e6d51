/* stack_switch.h: finds the packet at which a CPU's trace passes from one thread to the next.
 *
 * That is the return of __switch_to(), the first on the new thread's stack. It is a TIP if returns
 * are not compressed, or if the kernel fills the return stack buffer at each context switch. */
#pragma once

#include "decoder/pt/packets/scan.h"
#include "image/address_space/space.h"

// `kernel` is any view of the kernel's code.
bool tw_packet_switches_stack(const struct tw_view *kernel, const struct tw_packet *packet);
