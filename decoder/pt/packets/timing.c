#include "decoder/pt/packets/timing.h"

void tw_scanner_add_anchor(struct tw_scanner *scanner, enum tw_anchor_kind kind)
{
	struct tw_scan *scan = scanner->scan;
	scan->anchors.items[scan->anchors.len++] =
		(struct tw_anchor){ .tsc = scanner->tsc,
				    .cycles = scanner->cycles,
				    .packet = scan->packets.len,
				    .kind = kind,
				    .precision = scanner->precision,
				    .cbr = scanner->cbr };
}

// All bits of a TNT retired before the anchor that follows it. Making the last bit a packet of its
// own keeps that upper bound, so a stall after the bit is not charged to the code before it.
static void split_last_bit(struct tw_scanner *scanner)
{
	struct tw_scan *scan = scanner->scan;
	if (!scan->packets.len)
		return;
	struct tw_packet *tnt = tw_vec_last(&scan->packets);
	if (tnt->kind != TW_PACKET_TNT || tnt->item + 1 == scan->items.len ||
	    (scan->anchors.len && tw_vec_last(&scan->anchors)->packet == scan->packets.len))
		return;
	uint32_t *item = tw_vec_last(&scan->items);
	*item = TW_ITEM(scan->packets.len++, TW_ITEM_VALUE(*item));
	tnt[1] = tnt[0];
	tnt[1].item = scan->items.len - 1;
	tnt[1].precision = TW_CYC_LOWER_BOUND;
	tnt[1].outcomes = 2 | TW_ITEM_VALUE(*item);
	tnt[0].outcomes >>= 1;
}

static uint64_t crystal_to_tsc(const struct tw_pt_setup *setup, uint64_t ticks)
{
	return ticks * setup->tsc_ratio_n / setup->tsc_ratio_d;
}

static unsigned mtc_shift(const struct tw_scanner *scanner)
{
	return scanner->setup->mtc_period & 15;
}

// At the first TSC after an overflow: records how many whole wraps of the 8-bit MTC counter could
// have passed unseen.
static void add_uncertainty(struct tw_scanner *scanner, uint64_t tsc)
{
	struct tw_scan *scan = scanner->scan;
	if (!scanner->first_overflow || scanner->crystal_source == TW_CRYSTAL_UNKNOWN)
		return;
	uint64_t wrap = crystal_to_tsc(scanner->setup, 256u << mtc_shift(scanner));
	if (wrap && tsc > scanner->tsc && tsc - scanner->tsc >= wrap)
		scan->uncertainties.items[scan->uncertainties.len++] =
			(struct tw_uncertainty){ scanner->first_overflow, scan->packets.len,
						 (tsc - scanner->tsc) / wrap * wrap };
}

void tw_scanner_tsc(struct tw_scanner *scanner, uint64_t low_bits)
{
	// A TSC packet has 56 bits. Take the 64-bit value nearest to the reference.
	int64_t distance = (int64_t)((low_bits - scanner->reference) << 8) >> 8;
	uint64_t tsc = scanner->reference + distance;
	if (!scanner->reference || (distance < 0 && tsc > scanner->reference))
		tsc = low_bits;

	split_last_bit(scanner);
	add_uncertainty(scanner, tsc);
	if (scanner->header == TW_HEADER_CLOSING)
		tw_scanner_close(scanner);
	scanner->tsc = tsc;
	scanner->first_overflow = 0;
	scanner->crystal_source = TW_CRYSTAL_UNKNOWN;
	bool kept_running = scanner->state == TW_SCANNER_USER && scanner->header;
	tw_scanner_add_anchor(scanner, kept_running ? TW_ANCHOR_TSC : TW_ANCHOR_WAKE);
	scanner->precision = TW_CYC_THRESHOLD;
}

void tw_scanner_tma(struct tw_scanner *scanner, uint16_t crystal, uint16_t fast_counter)
{
	const struct tw_pt_setup *setup = scanner->setup;
	if (!scanner->tsc || !setup->tsc_ratio_n || !setup->tsc_ratio_d)
		return;
	scanner->crystal_origin = scanner->tsc - fast_counter;
	scanner->crystal_ticks = 0;
	scanner->crystal = crystal;
	scanner->crystal_source = TW_CRYSTAL_FROM_TMA;
}

// The crystal ticks since the last TMA or MTC. Up to 255 MTCs in a row may have been dropped.
static uint32_t crystal_step(const struct tw_scanner *scanner, uint32_t crystal)
{
	uint32_t period = 1u << mtc_shift(scanner), mask = 256 * period - 1;
	if (scanner->crystal_source == TW_CRYSTAL_FROM_MTC)
		return (crystal - scanner->crystal) & mask;
	mask &= UINT16_MAX; // a TMA has only 16 bits of the CTC
	uint32_t step = (crystal - scanner->crystal) & mask;
	// An MTC that was pending at the TSC is just behind it, not nearly a whole wrap ahead.
	return step > mask - period + 1 ? 0 : step;
}

void tw_scanner_mtc(struct tw_scanner *scanner, uint8_t payload)
{
	uint32_t crystal = (uint32_t)payload << mtc_shift(scanner);
	uint32_t step = crystal_step(scanner, crystal);
	if (step && scanner->crystal_source != TW_CRYSTAL_UNKNOWN &&
	    scanner->header != TW_HEADER_CLOSING) {
		scanner->crystal = crystal;
		scanner->crystal_source = TW_CRYSTAL_FROM_MTC;
		scanner->crystal_ticks += step;
		scanner->tsc = scanner->crystal_origin +
			       crystal_to_tsc(scanner->setup, scanner->crystal_ticks);
		scanner->scan->has_mtc = true;
		split_last_bit(scanner);
		tw_scanner_add_anchor(scanner, TW_ANCHOR_MTC);
	}
	scanner->precision = TW_CYC_THRESHOLD;
}

void tw_scanner_cbr(struct tw_scanner *scanner, uint8_t ratio)
{
	struct tw_scan *scan = scanner->scan;
	// libipt treats a CBR as an event, and then misses a deferred TIP behind it.
	scan->libipt_compatible &= scanner->header || scanner->state != TW_SCANNER_USER;
	if (!ratio || ratio == scanner->cbr || scanner->header == TW_HEADER_CLOSING)
		return;
	scanner->cbr = ratio;
	if (!scan->anchors.len) {
		tw_scanner_add_anchor(scanner, TW_ANCHOR_BREAK);
		return;
	}
	// A CBR that comes with a TSC describes that anchor, and breaks no run of cycles.
	struct tw_anchor *last = tw_vec_last(&scan->anchors);
	if (last->kind <= TW_ANCHOR_WAKE && last->packet == scan->packets.len &&
	    (scanner->header || last->cycles == scanner->cycles))
		last->cbr = ratio;
	else
		tw_scanner_add_anchor(scanner, TW_ANCHOR_BREAK);
}
