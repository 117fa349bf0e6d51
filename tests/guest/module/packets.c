/* packets.c: the packet formats of the Intel SDM, volume 3C, with time taken from the real TSC. */
#include "packets.h"

#include <asm/msr.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>

enum { TIP_PGD = 0x01, TIP = 0x0d, TIP_PGE = 0x11, FUP = 0x1d };

// A decoder can follow a run of dropped MTCs if it is shorter than 256.
#define MOST_DROPPED_MTCS 128

// Off by default, since it makes the size of a trace depend on how busy the host is.
static bool kernel_mtcs;
module_param(kernel_mtcs, bool, 0644);
MODULE_PARM_DESC(kernel_mtcs, "write every MTC of a stay in the kernel, as hardware does");

static void put(struct packets *packets, u64 value, unsigned int width)
{
	struct output *out = &packets->out;
	packets->until_psb -= width;
	for (; width; width--, value >>= 8) {
		unsigned long at = out->head & (out->size - 1);
		if (!out->room) {
			out->truncated = true;
			return;
		}
		((u8 *)out->pages[at >> PAGE_SHIFT])[offset_in_page(at)] = value;
		out->head++;
		out->room--;
	}
}

static void flush_tnt(struct packets *packets)
{
	if (packets->tnt_count)
		put(packets, (1U << packets->tnt_count | packets->tnt) << 1, 1);
	packets->tnt = packets->tnt_count = 0;
}

// The modelled core runs at the TSC's rate.
static void put_cyc(struct packets *packets, u64 time)
{
	u64 cycles = time - packets->cyc_time;
	if (!(packets->config & RTIT_CTL_CYCLEACC) || !cycles)
		return;
	packets->cyc_time = time;
	put(packets, (cycles & 0x1f) << 3 | (cycles >> 5 ? 4 : 0) | 3, 1);
	for (cycles >>= 5; cycles; cycles >>= 7)
		put(packets, (cycles & 0x7f) << 1 | (cycles >> 7 ? 1 : 0), 1);
}

static void put_clocks(struct packets *packets, u64 now)
{
	if (packets->config & RTIT_CTL_TSC_EN) {
		put(packets, 0x19 | now << 8, 8);
		if (packets->config & RTIT_CTL_MTC_EN) {
			put(packets, 0x7302 | (now / TSC_PER_CRYSTAL & 0xffff) << 16, 5);
			put(packets, now % TSC_PER_CRYSTAL, 2);
		}
	}
	put(packets, 0x0302 | NONTURBO_RATIO << 16, 4);
	packets->mtc_time = now;
}

static u64 mtc_period(const struct packets *packets)
{
	return TSC_PER_CRYSTAL << ((packets->config & RTIT_CTL_MTC_RANGE) >>
				   RTIT_CTL_MTC_RANGE_OFFSET);
}

static bool mtcs_are_lost(const struct packets *packets, u64 now)
{
	return (packets->config & RTIT_CTL_MTC_EN) &&
	       now - packets->mtc_time > MOST_DROPPED_MTCS * mtc_period(packets);
}

static void put_mtc(struct packets *packets, u64 tick)
{
	put_cyc(packets, tick);
	put(packets, 0x59 | (tick / mtc_period(packets) & 0xff) << 8, 2);
	packets->mtc_time = packets->event_time = tick;
}

// Comes before every packet that carries a time. An emulated instruction lasts many MTC periods,
// so all but the last MTC are dropped, and a long wait ends as one does in which the clocks stood
// still. So the size of a trace hardly depends on how busy the host is.
static u64 stamp(struct packets *packets)
{
	u64 now = rdtsc();
	u64 tick = now - now % mtc_period(packets);
	flush_tnt(packets);
	if (mtcs_are_lost(packets, now)) {
		put_cyc(packets, now);
		put_clocks(packets, now);
	} else if ((packets->config & RTIT_CTL_MTC_EN) && tick > packets->event_time) {
		put_mtc(packets, tick);
	}
	put_cyc(packets, now);
	packets->event_time = now;
	return now;
}

static void put_ip(struct packets *packets, u8 opcode, u64 ip)
{
	u64 changed = packets->last_ip_known ? ip ^ packets->last_ip : U64_MAX;
	unsigned int form = !(changed >> 16) ? 1 : !(changed >> 32) ? 2 : 3;
	put(packets, form << 5 | opcode, 1);
	put(packets, ip, 2 * form);
	packets->last_ip = ip;
	packets->last_ip_known = true;
}

static void put_mode(struct packets *packets)
{
	put(packets, 0x0199, 2);
	packets->mode_sent = true;
}

// `ip` is 0 outside user space.
static void put_psb(struct packets *packets, u64 now, u64 ip)
{
	put(packets, 0x8202820282028202, 8);
	put(packets, 0x8202820282028202, 8);
	packets->last_ip = 0;
	packets->last_ip_known = true;
	packets->mode_sent = false;
	packets_forget_calls(packets);
	put_clocks(packets, now);
	if (ip) {
		put_mode(packets);
		put_ip(packets, FUP, ip);
	}
	put(packets, 0x2302, 2);
	packets->until_psb = 2048L
			     << ((packets->config & RTIT_CTL_PSB_FREQ) >> RTIT_CTL_PSB_FREQ_OFFSET);
}

// MTCs go on in the kernel, and PSBs among them. The first MTC bounds the time at which user space
// was left.
void packets_in_kernel(struct packets *packets)
{
	u64 period = mtc_period(packets), now = rdtsc();
	u64 tick = (packets->event_time / period + 1) * period;
	for (; (packets->config & RTIT_CTL_MTC_EN) && tick <= now; tick += period) {
		put_mtc(packets, tick);
		if (!kernel_mtcs)
			break;
		if (packets->until_psb <= 0)
			put_psb(packets, tick, 0);
	}
}

void packets_start(struct packets *packets, u64 config, bool first)
{
	u64 now = rdtsc();
	packets->config = config;
	packets->last_ip_known = packets->mode_sent = false;
	packets->cyc_time = now - 1;
	packets->event_time = now;
	packets_forget_calls(packets);
	if (first) {
		packets->cyc_time = now;
		put_psb(packets, now, 0);
	} else {
		put_cyc(packets, now);
		put_clocks(packets, now);
	}
}

void packets_enter_user(struct packets *packets, u64 ip)
{
	packets_in_kernel(packets);
	stamp(packets);
	if (!packets->mode_sent)
		put_mode(packets);
	put_ip(packets, TIP_PGE, ip);
}

void packets_leave_user(struct packets *packets, u64 ip)
{
	stamp(packets);
	if (ip)
		put_ip(packets, FUP, ip);
	put(packets, TIP_PGD, 1);
}

// A TNT packet is stamped with the time of its first branch only.
void packets_conditional(struct packets *packets, bool taken)
{
	u64 now = rdtsc();
	if (packets->tnt_count == 0 || packets->tnt_count == 6 || mtcs_are_lost(packets, now))
		stamp(packets);
	else
		packets->event_time = now;
	packets->tnt = packets->tnt << 1 | taken;
	packets->tnt_count++;
}

void packets_indirect(struct packets *packets, u64 target)
{
	stamp(packets);
	put_ip(packets, TIP, target);
}

void packets_call(struct packets *packets, u64 return_address)
{
	packets->returns[++packets->return_top % RETURN_STACK] = return_address;
	if (packets->return_count < RETURN_STACK)
		packets->return_count++;
}

void packets_return(struct packets *packets, u64 target)
{
	bool predicted = false;
	// Every return pops the stack, whether it is compressed or not.
	if (packets->return_count) {
		predicted = packets->returns[packets->return_top-- % RETURN_STACK] == target;
		packets->return_count--;
	}
	if (predicted && !(packets->config & RTIT_CTL_DISRETC))
		packets_conditional(packets, true);
	else
		packets_indirect(packets, target);
}

void packets_forget_calls(struct packets *packets)
{
	packets->return_count = 0;
}

void packets_boundary(struct packets *packets, u64 ip)
{
	if (packets->until_psb <= 0)
		put_psb(packets, stamp(packets), ip);
}
