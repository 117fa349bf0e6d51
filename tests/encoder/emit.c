#include "tests/encoder/emit.h"

#include <math.h>

enum { MODE_64_BIT = 1, CYC_COUNTER_WRAP = 1 << 12 };

static void put_cyc(struct tw_sim *sim, struct tw_buffer *out)
{
	const struct tw_pt_setup *pt = &sim->options.setup.pt;
	uint64_t cycles = sim->cycle - sim->cyc_sent;
	if (!pt->cyc || cycles < (pt->cyc_threshold ? 1u << (pt->cyc_threshold - 1) : 1))
		return;
	sim->cyc_sent = sim->cycle;
	tw_buffer_le(out, (cycles & 31) << 3 | (cycles > 31) << 2 | 3, 1);
	for (cycles >>= 5; cycles; cycles >>= 7)
		tw_buffer_le(out, (cycles & 127) << 1 | (cycles > 127), 1);
}

static void put_extended(struct tw_sim *sim, uint8_t opcode, uint64_t payload, size_t len)
{
	tw_buffer_le(&sim->bytes, opcode << 8 | 0x02, 2);
	tw_buffer_le(&sim->bytes, payload, len);
}

void tw_emit_flush(struct tw_sim *sim)
{
	if (sim->tnt >= 128)
		put_extended(sim, 0xa3, sim->tnt, 6);
	else if (sim->tnt > 1)
		tw_buffer_le(&sim->bytes, sim->tnt << 1, 1);
	sim->tnt = 1;
	if (sim->deferred.len)
		tw_buffer_add(&sim->bytes, sim->deferred.data, sim->deferred.len);
	sim->deferred.len = 0;
	if (tw_sim_chance(sim, sim->options.padding_rate))
		for (unsigned n = 1 + (unsigned)(pow(tw_sim_random(sim), 8) * 100); n; n--)
			tw_buffer_le(&sim->bytes, 0, 1);
}

// Call before each CYC-eligible packet.
static void begin_eligible(struct tw_sim *sim)
{
	tw_emit_flush(sim);
	put_cyc(sim, &sim->bytes);
}

void tw_emit_bit(struct tw_sim *sim, bool taken)
{
	if (sim->tnt == 1)
		put_cyc(sim, &sim->bytes);
	sim->tnt = sim->tnt << 1 | taken;
	if (sim->tnt >> (sim->options.long_tnt ? 47 : 6))
		tw_emit_flush(sim);
}

static void put_ip(struct tw_sim *sim, struct tw_buffer *out, enum tw_ip_opcode opcode, uint64_t ip)
{
	static const struct {
		uint8_t code, len;
	} forms[] = { { 1, 2 }, { 2, 4 }, { 3, 6 }, { 4, 6 }, { 6, 8 } };
	if (!ip) {
		tw_buffer_le(out, opcode, 1);
		return;
	}
	size_t form_count = TW_COUNT(forms);
	size_t form = sim->options.any_ip_form ? (size_t)(tw_sim_random(sim) * form_count) : 0;
	for (; forms[form].len < 8; form++) {
		uint64_t base = forms[form].code == 3 ? -(ip >> 47 & 1) : sim->last_ip;
		if (!((ip ^ base) >> 8 * forms[form].len))
			break;
	}
	tw_buffer_le(out, forms[form].code << 5 | opcode, 1);
	tw_buffer_le(out, ip, forms[form].len);
	sim->last_ip = ip;
}

void tw_emit_ip(struct tw_sim *sim, enum tw_ip_opcode opcode, uint64_t ip)
{
	if (opcode == TW_EMIT_PGE && !sim->mode_sent)
		tw_emit_mode(sim, MODE_64_BIT);
	sim->mode_sent |= opcode == TW_EMIT_PGE;
	tw_emit_flush(sim);
	if (opcode != TW_EMIT_FUP)
		put_cyc(sim, &sim->bytes);
	put_ip(sim, &sim->bytes, opcode, ip);
}

void tw_emit_indirect(struct tw_sim *sim, uint64_t ip)
{
	if (!sim->options.defer_tips || sim->tnt == 1) {
		tw_emit_ip(sim, TW_EMIT_TIP, ip);
		return;
	}
	if (!sim->deferred.len && sim->truth) {
		sim->truth_at_deferral = sim->truth->len;
		sim->confirmed_at_deferral = sim->truth->len - sim->unconfirmed;
		sim->tnt_at_deferral = sim->tnt;
	}
	put_cyc(sim, &sim->deferred);
	put_ip(sim, &sim->deferred, TW_EMIT_TIP, ip);
}

void tw_emit_mode(struct tw_sim *sim, uint8_t payload)
{
	begin_eligible(sim);
	tw_buffer_le(&sim->bytes, payload << 8 | 0x99, 2);
}

static uint64_t crystal_at(const struct tw_sim *sim, uint64_t tsc)
{
	const struct tw_pt_setup *pt = &sim->options.setup.pt;
	return (unsigned __int128)tsc * pt->tsc_ratio_d / pt->tsc_ratio_n;
}

static double ticks_at_crystal(const struct tw_sim *sim, uint64_t crystal)
{
	const struct tw_pt_setup *pt = &sim->options.setup.pt;
	__int128 scaled = (__int128)crystal * pt->tsc_ratio_n -
			  (__int128)sim->options.first_tsc * pt->tsc_ratio_d;
	return (double)(int64_t)scaled / pt->tsc_ratio_d;
}

static void put_time(struct tw_sim *sim)
{
	const struct tw_pt_setup *pt = &sim->options.setup.pt;
	uint64_t tsc = tw_sim_tsc(sim), crystal = crystal_at(sim, tsc);
	if (pt->tsc) {
		begin_eligible(sim);
		tw_buffer_le(&sim->bytes, tsc << 8 | 0x19, 8);
	}
	uint64_t fast_counter =
		(uint64_t)(floor(tw_sim_ticks(sim)) - ticks_at_crystal(sim, crystal));
	if (pt->tsc && pt->mtc)
		put_extended(sim, 0x73, fast_counter << 24 | (crystal & 0xffff), 5);
	put_extended(sim, 0x03, sim->cbr, 2);
	sim->next_mtc = ((crystal >> pt->mtc_period) + 1) << pt->mtc_period;
}

void tw_emit_psb(struct tw_sim *sim)
{
	tw_emit_flush(sim);
	sim->last_psb = sim->bytes.len;
	for (unsigned i = 0; i < 8; i++)
		put_extended(sim, 0x82, 0, 0);
	sim->last_ip = 0;
	sim->returns.len = 0;
	put_time(sim);
	sim->mode_sent = sim->running;
	if (sim->running) {
		tw_buffer_le(&sim->bytes, MODE_64_BIT << 8 | 0x99, 2);
		put_ip(sim, &sim->bytes, TW_EMIT_FUP, sim->ip);
		sim->unconfirmed = 0;
	}
	put_extended(sim, 0x23, 0, 0);
}

void tw_emit_cycles(struct tw_sim *sim, uint64_t cycles)
{
	const struct tw_pt_setup *pt = &sim->options.setup.pt;
	uint64_t target = sim->cycle + cycles;
	while (pt->mtc) {
		double edge =
			(ticks_at_crystal(sim, sim->next_mtc) - sim->epoch) / sim->cycle_ticks;
		if (edge >= (double)(target - sim->epoch_cycle))
			break;
		sim->cycle = TW_MAX(sim->cycle, sim->epoch_cycle + (uint64_t)fmax(edge, 0));
		uint8_t payload = sim->next_mtc >> pt->mtc_period;
		sim->next_mtc += 1u << pt->mtc_period;
		if (sim->overflow_left || tw_sim_chance(sim, sim->options.mtc_drop_rate))
			continue;
		begin_eligible(sim);
		tw_buffer_le(&sim->bytes, payload << 8 | 0x59, 2);
		// A long stall or system call fills the trace with MTCs alone.
		if (sim->bytes.len - sim->last_psb >= sim->options.psb_bytes &&
		    sim->cycle + 2 < target) {
			sim->cycle += 2;
			tw_emit_psb(sim);
		}
	}
	sim->cycle = target;
}

static void restart_core(struct tw_sim *sim, double ticks, uint8_t cbr)
{
	sim->epoch = tw_sim_ticks(sim) + ticks;
	sim->epoch_cycle = sim->cycle;
	sim->cbr = cbr;
	sim->cycle_ticks =
		sim->options.setup.pt.nonturbo_ratio / (cbr * (1 - sim->options.slowdown));
}

void tw_emit_stop(struct tw_sim *sim, double ticks)
{
	restart_core(sim, ticks, sim->cbr);
	if (sim->bytes.len)
		put_time(sim);
}

void tw_emit_frequency(struct tw_sim *sim, uint8_t cbr)
{
	restart_core(sim, 0, cbr);
	tw_emit_flush(sim);
	put_extended(sim, 0x03, cbr, 2);
}

void tw_emit_overflow(struct tw_sim *sim)
{
	sim->cyc_sent = sim->cycle - (sim->cycle - sim->cyc_sent) % CYC_COUNTER_WRAP;
	begin_eligible(sim);
	put_extended(sim, 0xf3, 0, 0);
	sim->returns.len = 0;
	// Decoders differ on whether the last IP outlives an overflow, so the next one is whole.
	sim->last_ip = 1ull << 62; // far from both user and kernel addresses
}
