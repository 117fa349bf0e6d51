/* timing.c: turns TSC, TMA, MTC and CBR packets into marks. */
#include "decoder/pt/packets/scanner.h"

static void add_mark(struct tw_scanner *scanner, enum tw_mark_kind kind)
{
	struct tw_scan *scan = scanner->scan;
	scan->marks.items[scan->marks.len++] = (struct tw_mark){ .tsc = scanner->tsc,
								 .cycles = scanner->cycles,
								 .packet = scan->packets.len,
								 .kind = kind,
								 .grade = scanner->grade,
								 .cbr = scanner->cbr };
}

// Every bit of a TNT came before the mark that follows it. Giving the last bit a packet of its own
// keeps that bound, which tells a stall after the bit from one before it.
static void split_last_bit(struct tw_scanner *scanner)
{
	struct tw_scan *scan = scanner->scan;
	if (!scan->packets.len)
		return;
	struct tw_packet *tnt = tw_vec_last(&scan->packets);
	if (tnt->kind != TW_PACKET_TNT || tnt->item + 1 == scan->items.len ||
	    (scan->marks.len && tw_vec_last(&scan->marks)->packet == scan->packets.len))
		return;
	uint32_t *item = tw_vec_last(&scan->items);
	*item = TW_ITEM(scan->packets.len++, TW_ITEM_VALUE(*item));
	tnt[1] = tnt[0];
	tnt[1].item = scan->items.len - 1;
	tnt[1].grade = TW_GRADE_AFTER;
}

static uint64_t crystal_to_tsc(const struct tw_pt_setup *setup, uint64_t ticks)
{
	return ticks * setup->tsc_ratio_n / setup->tsc_ratio_d;
}

static unsigned mtc_shift(const struct tw_scanner *scanner)
{
	return scanner->setup->mtc_period & 15;
}

// The TSC shows how many turns of the MTC counter fit in since the last MTC.
static void doubt_overflow(struct tw_scanner *scanner, uint64_t tsc)
{
	struct tw_scan *scan = scanner->scan;
	if (!scanner->first_overflow || scanner->crystal_source == TW_CRYSTAL_UNKNOWN)
		return;
	uint64_t turn = crystal_to_tsc(scanner->setup, 256u << mtc_shift(scanner));
	if (turn && tsc > scanner->tsc && tsc - scanner->tsc >= turn)
		scan->doubts.items[scan->doubts.len++] =
			(struct tw_doubt){ scanner->first_overflow, scan->packets.len,
					   (tsc - scanner->tsc) / turn * turn };
}

void tw_scanner_tsc(struct tw_scanner *scanner, uint64_t low_bits)
{
	// Of the values that end in these 56 bits, the nearest to the reference.
	int64_t distance = (int64_t)((low_bits - scanner->reference) << 8) >> 8;
	uint64_t tsc = scanner->reference + distance;
	if (!scanner->reference || (distance < 0 && tsc > scanner->reference))
		tsc = low_bits;

	split_last_bit(scanner);
	doubt_overflow(scanner, tsc);
	if (scanner->header == TW_HEADER_CLOSING)
		tw_scanner_close(scanner);
	scanner->tsc = tsc;
	scanner->first_overflow = 0;
	scanner->crystal_source = TW_CRYSTAL_UNKNOWN;
	bool kept_running = scanner->state == TW_SCANNER_USER && scanner->header;
	add_mark(scanner, kept_running ? TW_MARK_TSC : TW_MARK_WAKE);
	scanner->grade = TW_GRADE_SHARED;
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
	mask &= UINT16_MAX; // all that a TMA holds
	uint32_t step = (crystal - scanner->crystal) & mask;
	// An MTC that was under way at the TSC lies just behind it, not a whole turn ahead.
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
		add_mark(scanner, TW_MARK_MTC);
	}
	scanner->grade = TW_GRADE_SHARED;
}

void tw_scanner_break(struct tw_scanner *scanner)
{
	add_mark(scanner, TW_MARK_BREAK);
}

void tw_scanner_cbr(struct tw_scanner *scanner, uint8_t ratio)
{
	struct tw_scan *scan = scanner->scan;
	// libipt takes it for an event, and then finds no deferred TIP behind it.
	scan->plain &= scanner->header || scanner->state != TW_SCANNER_USER;
	if (!ratio || ratio == scanner->cbr || scanner->header == TW_HEADER_CLOSING)
		return;
	scanner->cbr = ratio;
	if (!scan->marks.len) {
		tw_scanner_break(scanner);
		return;
	}
	struct tw_mark *last = tw_vec_last(&scan->marks);
	if (last->kind <= TW_MARK_WAKE && last->packet == scan->packets.len &&
	    (scanner->header || last->cycles == scanner->cycles))
		last->cbr = ratio;
	else
		tw_scanner_break(scanner);
}
