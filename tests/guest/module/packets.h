/* packets.h: what a CPU's trace unit writes for the branches that it is told of.
 *
 * As in hardware, this state belongs to a CPU and not to a task: the count of bytes since the last
 * PSB runs on from one buffer into the next. All calls are made with interrupts off. */
#pragma once

#include <linux/types.h>

#define NONTURBO_RATIO 25 // the guest is told that its TSC runs at 2.5 GHz
#define TSC_PER_CRYSTAL 500

#define RETURN_STACK 64

struct output {
	void **pages;
	unsigned long size;
	unsigned long head; // free-running
	unsigned long room; // bytes that may still be written
	bool truncated;
};

struct packets {
	struct output out;
	u64 config; // laid out like IA32_RTIT_CTL
	long until_psb;
	u64 last_ip;
	bool last_ip_known, mode_sent;
	u8 tnt, tnt_count;
	u64 cyc_time;   // the TSC up to which CYC packets have counted
	u64 mtc_time;   // the TSC of the last MTC or TMA
	u64 event_time; // the TSC of the last branch or timing packet
	u64 returns[RETURN_STACK];
	unsigned int return_top, return_count;
};

// Only an event's first start gives a PSB.
void packets_start(struct packets *packets, u64 config, bool first);
void packets_enter_user(struct packets *packets, u64 ip);
// `ip` is the instruction that has not run; 0 after a system call.
void packets_leave_user(struct packets *packets, u64 ip);
// Some time after that, and before a stop.
void packets_in_kernel(struct packets *packets);
void packets_conditional(struct packets *packets, bool taken);
void packets_indirect(struct packets *packets, u64 target);
void packets_call(struct packets *packets, u64 return_address);
void packets_return(struct packets *packets, u64 target);
void packets_forget_calls(struct packets *packets);
// Between two instructions: writes a PSB if one is due.
void packets_boundary(struct packets *packets, u64 ip);
