/* control.c: follows a thread into and out of user code, by its packets alone. */
#include "decoder/pt/packets/scanner.h"

struct tw_packet *tw_scanner_add(struct tw_scanner *scanner, enum tw_packet_kind kind, uint64_t ip)
{
	struct tw_scan *scan = scanner->scan;
	unsigned value = kind == TW_PACKET_TIP ? TW_ITEM_TIP : TW_ITEM_EVENT;
	struct tw_packet *packet = &scan->packets.items[scan->packets.len];
	*packet = (struct tw_packet){ .ip = ip,
				      .cycles = scanner->cycles,
				      .item = scan->items.len,
				      .end = scanner->end,
				      .kind = kind,
				      .grade = scanner->grade,
				      .bits = scanner->bits };
	if (kind != TW_PACKET_TNT)
		scan->items.items[scan->items.len++] = TW_ITEM(scan->packets.len, value);
	scan->packets.len++;
	scanner->tentative = false;
	return packet;
}

void tw_scanner_finish(struct tw_scanner *scanner, enum tw_packet_kind kind)
{
	// Damage in the closing header is the next segment's to report.
	if (scanner->header == TW_HEADER_CLOSING)
		kind = TW_PACKET_END;
	if (!scanner->done && !scanner->closed)
		tw_scanner_add(scanner, kind, 0)->grade = TW_GRADE_AFTER;
	scanner->done = true;
}

// The packet stays an end unless a FUP in its header tells where the thread is.
void tw_scanner_close(struct tw_scanner *scanner)
{
	if (!scanner->closed)
		tw_scanner_add(scanner, TW_PACKET_END, 0);
	scanner->closed = true;
}

static void fail(struct tw_scanner *scanner)
{
	tw_scanner_finish(scanner, TW_PACKET_BAD);
}

static bool is_kernel(uint64_t ip)
{
	return ip >> 47 == 0x1ffff;
}

// The CYC before an eligible packet is used up by it.
static void end_eligible(struct tw_scanner *scanner)
{
	scanner->grade = TW_GRADE_SHARED;
	scanner->has_fup = false;
	scanner->fup_use = TW_FUP_INTERRUPT;
}

static void arrive(struct tw_scanner *scanner, uint64_t ip)
{
	if (is_kernel(ip)) {
		scanner->state = TW_SCANNER_KERNEL;
		scanner->scan->plain = false;
	} else {
		scanner->state = TW_SCANNER_USER;
		scanner->scan->plain &= scanner->knows_mode;
		tw_scanner_add(scanner, TW_PACKET_RESUME, ip);
	}
}

// By errata BDM70 and APL12, a PSB or an overflow may give an address although tracing is off.
static void arrive_tentatively(struct tw_scanner *scanner, uint64_t ip)
{
	arrive(scanner, ip);
	scanner->tentative = scanner->state == TW_SCANNER_USER;
}

static void take_back_resume(struct tw_scanner *scanner)
{
	struct tw_scan *scan = scanner->scan;
	scan->packets.len--;
	scan->items.len--;
	for (size_t i = scan->marks.len; i-- && scan->marks.items[i].packet > scan->packets.len;)
		scan->marks.items[i].packet--;
	scan->from_psb &= scan->packets.len > 0;
	scan->plain = false;
	scanner->state = TW_SCANNER_OFF;
	scanner->tentative = false;
}

void tw_scanner_tnt(struct tw_scanner *scanner, uint64_t bits)
{
	struct tw_scan *scan = scanner->scan;
	if (scanner->header || scanner->state == TW_SCANNER_OFF || scanner->has_fup || bits < 2) {
		fail(scanner);
	} else if (scanner->state == TW_SCANNER_USER) {
		uint32_t packet = scan->packets.len;
		tw_scanner_add(scanner, TW_PACKET_TNT, 0);
		for (int bit = 62 - __builtin_clzll(bits); bit >= 0; bit--)
			scan->items.items[scan->items.len++] = TW_ITEM(packet, bits >> bit & 1);
		scan->plain &= scanner->fup_use == TW_FUP_INTERRUPT;
	}
	end_eligible(scanner);
}

static void leave(struct tw_scanner *scanner)
{
	if (scanner->has_fup)
		tw_scanner_add(scanner, TW_PACKET_INTERRUPT, scanner->fup);
	else
		tw_scanner_add(scanner, TW_PACKET_LEAVE, 0);
}

void tw_scanner_tip(struct tw_scanner *scanner, const uint64_t *ip)
{
	if (scanner->header || scanner->state == TW_SCANNER_OFF || !ip) {
		fail(scanner);
	} else if (scanner->state != TW_SCANNER_USER) {
		// By erratum SKD010, no FUP may have followed an overflow.
		arrive(scanner, *ip);
	} else if (scanner->has_fup || is_kernel(*ip)) {
		leave(scanner);
		arrive(scanner, *ip);
	} else {
		tw_scanner_add(scanner, TW_PACKET_TIP, *ip);
	}
	end_eligible(scanner);
}

void tw_scanner_enable(struct tw_scanner *scanner, const uint64_t *ip)
{
	if (scanner->tentative && !scanner->header)
		take_back_resume(scanner);
	if (scanner->header || scanner->state == TW_SCANNER_USER || !ip)
		fail(scanner);
	else
		arrive(scanner, *ip);
	end_eligible(scanner);
}

void tw_scanner_disable(struct tw_scanner *scanner, const uint64_t *ip)
{
	if (scanner->header || scanner->state == TW_SCANNER_OFF) {
		fail(scanner);
	} else if (scanner->state == TW_SCANNER_USER) {
		if (ip && !scanner->has_fup && !is_kernel(*ip))
			tw_scanner_add(scanner, TW_PACKET_FILTERED, *ip);
		else
			leave(scanner);
		scanner->scan->plain &= !ip || !is_kernel(*ip);
	}
	scanner->state = TW_SCANNER_OFF;
	end_eligible(scanner);
}

void tw_scanner_fup(struct tw_scanner *scanner, const uint64_t *ip)
{
	enum tw_fup_use use = scanner->fup_use;
	scanner->fup_use = TW_FUP_INTERRUPT;
	if (scanner->header) {
		scanner->scan->plain &=
			scanner->header == TW_HEADER_CLOSING || (ip && !scanner->has_fup);
		scanner->has_fup = ip;
	} else if (scanner->state == TW_SCANNER_OVERFLOWED && ip) {
		scanner->grade = TW_GRADE_AFTER;
		arrive_tentatively(scanner, *ip);
		scanner->grade = TW_GRADE_SHARED;
	} else if (scanner->state != TW_SCANNER_USER || use == TW_FUP_NOTHING) {
		scanner->scan->plain = false;
	} else if (!ip || scanner->has_fup) {
		fail(scanner);
	} else if (use == TW_FUP_TRANSACTION) {
		tw_scanner_add(scanner, scanner->transaction, *ip);
		// An abort goes on to its handler as an interrupt does.
		scanner->has_fup = scanner->transaction == TW_PACKET_TX_ABORT;
		if (!scanner->has_fup)
			scanner->grade = TW_GRADE_SHARED;
	} else {
		scanner->has_fup = true;
	}
	scanner->fup = scanner->last_ip;
}

static void set_instruction_set(struct tw_scanner *scanner, uint8_t payload)
{
	enum { CS_L = 1, CS_D = 2 };
	uint8_t bits = payload & CS_L ? 64 : payload & CS_D ? 32 : 16;
	if (scanner->header == TW_HEADER_CLOSING)
		return;
	scanner->scan->plain &= (payload & (CS_L | CS_D)) != (CS_L | CS_D);
	if (!scanner->header && scanner->state == TW_SCANNER_USER && !scanner->has_fup) {
		scanner->scan->changes_mode |= bits != scanner->bits;
		scanner->scan->plain &= bits != scanner->bits;
		// With event trace it also reports the interrupt flag, with a FUP and no TIP.
		scanner->fup_use = TW_FUP_NOTHING;
	}
	scanner->bits = bits;
	scanner->knows_mode = true;
}

// The CYC before a MODE is left for the packet that it belongs to.
void tw_scanner_mode(struct tw_scanner *scanner, uint8_t payload)
{
	enum { LEAF_EXEC, LEAF_TSX, IN_TX = 1, ABORTED = 2 };
	if (payload >> 5 == LEAF_EXEC) {
		set_instruction_set(scanner, payload);
	} else if (payload >> 5 != LEAF_TSX || (scanner->has_fup && !scanner->header)) {
		fail(scanner);
	} else if (!scanner->header && scanner->state == TW_SCANNER_USER) {
		scanner->fup_use = TW_FUP_TRANSACTION;
		scanner->transaction = payload & ABORTED ? TW_PACKET_TX_ABORT
				       : payload & IN_TX ? TW_PACKET_TX_BEGIN
							 : TW_PACKET_TX_COMMIT;
	} else if (!scanner->header) {
		scanner->scan->plain = false;
	}
}

void tw_scanner_overflow(struct tw_scanner *scanner)
{
	if (scanner->header == TW_HEADER_CLOSING) {
		tw_scanner_end_header(scanner);
		return;
	}
	if (scanner->header)
		tw_scanner_end_header(scanner);
	scanner->scan->plain = false;
	scanner->grade = TW_GRADE_AFTER;
	// Its CYC tells when the overflow ended, and the packet stands for when it began.
	struct tw_packet *packet = tw_scanner_add(scanner, TW_PACKET_OVERFLOW, 0);
	packet->cycles = scanner->scan->packets.len > 1 ? packet[-1].cycles : 0;
	tw_scanner_break(scanner);
	if (!scanner->first_overflow)
		scanner->first_overflow = scanner->scan->packets.len;
	scanner->state = TW_SCANNER_OVERFLOWED;
	scanner->last_ip = 0;
	end_eligible(scanner);
}

void tw_scanner_end_header(struct tw_scanner *scanner)
{
	struct tw_scan *scan = scanner->scan;
	if (scanner->header == TW_HEADER_CLOSING) {
		tw_scanner_close(scanner);
		if (scanner->has_fup && scanner->state == TW_SCANNER_USER) {
			tw_vec_last(&scan->packets)->kind = TW_PACKET_PSB;
			tw_vec_last(&scan->packets)->ip = scanner->fup;
		}
		scanner->done = true;
	} else if (!scanner->header) {
		fail(scanner);
	} else if (scanner->has_fup) {
		arrive_tentatively(scanner, scanner->fup);
		scan->from_psb = scanner->tentative;
	}
	scanner->header = TW_HEADER_NONE;
	end_eligible(scanner);
}
