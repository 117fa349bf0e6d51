#include "decoder/pt/packets/control.h"

#include "decoder/pt/packets/timing.h"
#include "image/types.h"

void tw_scanner_finish(struct tw_scanner *scanner, enum tw_packet_kind kind)
{
	// Damage in the closing PSB+ is reported with the next segment.
	if (scanner->header == TW_HEADER_CLOSING)
		kind = TW_PACKET_END;
	if (!scanner->done && !scanner->closed)
		tw_scanner_add(scanner, kind, 0)->precision = TW_CYC_LOWER_BOUND;
	scanner->done = true;
}

static void fail(struct tw_scanner *scanner)
{
	tw_scanner_finish(scanner, TW_PACKET_BAD);
}

static bool changes_ring(const struct tw_scanner *scanner, uint64_t ip)
{
	return tw_is_kernel_address(ip) != scanner->in_kernel;
}

// Call after a CYC-eligible packet, which consumes the pending CYC and FUP.
static void end_eligible(struct tw_scanner *scanner)
{
	scanner->precision = TW_CYC_THRESHOLD;
	scanner->has_fup = false;
	scanner->fup_use = TW_FUP_INTERRUPT;
}

static void arrive(struct tw_scanner *scanner, uint64_t ip)
{
	scanner->in_kernel = tw_is_kernel_address(ip);
	scanner->scan->libipt_compatible &= !scanner->in_kernel;
	if (scanner->in_kernel && !scanner->setup->follows_kernel) {
		scanner->state = TW_SCANNER_KERNEL;
	} else {
		scanner->scan->has_kernel |= scanner->in_kernel;
		scanner->state = TW_SCANNER_USER;
		scanner->scan->libipt_compatible &= scanner->knows_mode;
		tw_scanner_add(scanner, TW_PACKET_RESUME, ip);
	}
}

// Errata BDM70 and APL12: a PSB+ or an OVF may have a FUP although tracing is off. A TIP.PGE right
// after it shows that, and retracts the resume.
static void arrive_tentatively(struct tw_scanner *scanner, uint64_t ip)
{
	arrive(scanner, ip);
	scanner->tentative = scanner->state == TW_SCANNER_USER;
}

static void retract_resume(struct tw_scanner *scanner)
{
	struct tw_scan *scan = scanner->scan;
	scan->packets.len--;
	scan->items.len--;
	for (size_t i = scan->anchors.len;
	     i-- && scan->anchors.items[i].packet > scan->packets.len;)
		scan->anchors.items[i].packet--;
	scan->from_psb &= scan->packets.len > 0;
	scan->libipt_compatible = false;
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
		tw_scanner_add(scanner, TW_PACKET_TNT, 0)->outcomes =
			bits <= UINT8_MAX ? bits : TW_OUTCOMES_OTHER;
		for (int bit = 62 - __builtin_clzll(bits); bit >= 0; bit--)
			scan->items.items[scan->items.len++] = TW_ITEM(packet, bits >> bit & 1);
		scan->libipt_compatible &= scanner->fup_use == TW_FUP_INTERRUPT;
	}
	end_eligible(scanner);
}

// With a FUP the exit is asynchronous; without, a far branch made it.
static void leave(struct tw_scanner *scanner)
{
	tw_scanner_add(scanner, scanner->has_fup ? TW_PACKET_INTERRUPT : TW_PACKET_LEAVE,
		       scanner->has_fup ? scanner->fup : 0);
}

void tw_scanner_tip(struct tw_scanner *scanner, const uint64_t *ip)
{
	if (scanner->header || scanner->state == TW_SCANNER_OFF || !ip) {
		fail(scanner);
	} else if (scanner->state != TW_SCANNER_USER) {
		// Erratum SKD010: the FUP after an OVF may be missing.
		arrive(scanner, *ip);
	} else if (scanner->has_fup || changes_ring(scanner, *ip)) {
		leave(scanner);
		if (scanner->setup->follows_kernel)
			tw_vec_last(&scanner->scan->packets)->flags |= TW_PACKET_FOLLOWED;
		arrive(scanner, *ip);
	} else {
		tw_scanner_add(scanner, TW_PACKET_TIP, *ip);
	}
	end_eligible(scanner);
}

void tw_scanner_enable(struct tw_scanner *scanner, const uint64_t *ip)
{
	if (scanner->tentative && !scanner->header)
		retract_resume(scanner);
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
		if (ip && !scanner->has_fup && !changes_ring(scanner, *ip))
			tw_scanner_add(scanner, TW_PACKET_FILTERED, *ip);
		else
			leave(scanner);
		scanner->scan->libipt_compatible &= !ip || !changes_ring(scanner, *ip);
	}
	scanner->state = TW_SCANNER_OFF;
	end_eligible(scanner);
}

void tw_scanner_fup(struct tw_scanner *scanner, const uint64_t *ip)
{
	enum tw_fup_use use = scanner->fup_use;
	scanner->fup_use = TW_FUP_INTERRUPT;
	if (scanner->header) {
		scanner->scan->libipt_compatible &=
			scanner->header == TW_HEADER_CLOSING || (ip && !scanner->has_fup);
		scanner->has_fup = ip;
	} else if (scanner->state == TW_SCANNER_OVERFLOWED && ip) {
		scanner->precision = TW_CYC_LOWER_BOUND;
		arrive_tentatively(scanner, *ip);
		scanner->precision = TW_CYC_THRESHOLD;
	} else if (scanner->state != TW_SCANNER_USER || use == TW_FUP_NOTHING) {
		scanner->scan->libipt_compatible = false;
	} else if (!ip || scanner->has_fup) {
		fail(scanner);
	} else if (use == TW_FUP_TRANSACTION) {
		tw_scanner_add(scanner, scanner->transaction, *ip);
		// After an abort, the same FUP also binds to the TIP that leads to the handler.
		scanner->has_fup = scanner->transaction == TW_PACKET_TX_ABORT;
		if (!scanner->has_fup)
			scanner->precision = TW_CYC_THRESHOLD;
	} else {
		scanner->has_fup = true;
	}
	scanner->fup = scanner->last_ip;
}

static void set_exec_mode(struct tw_scanner *scanner, uint8_t payload)
{
	enum { CS_L = 1, CS_D = 2 };
	uint8_t bits = payload & CS_L ? 64 : payload & CS_D ? 32 : 16;
	if (scanner->header == TW_HEADER_CLOSING)
		return;
	scanner->scan->libipt_compatible &= (payload & (CS_L | CS_D)) != (CS_L | CS_D);
	if (!scanner->header && scanner->state == TW_SCANNER_USER && !scanner->has_fup) {
		scanner->scan->changes_mode |= bits != scanner->bits;
		scanner->scan->libipt_compatible &= bits != scanner->bits;
		// Under Event Trace, MODE.Exec also reports RFLAGS.IF, with a FUP and no TIP.
		scanner->fup_use = TW_FUP_NOTHING;
	}
	scanner->bits = bits;
	scanner->knows_mode = true;
}

// A CYC before a MODE stays pending for the packet that the MODE binds to.
void tw_scanner_mode(struct tw_scanner *scanner, uint8_t payload)
{
	enum { LEAF_EXEC, LEAF_TSX, IN_TX = 1, ABORTED = 2 };
	if (payload >> 5 == LEAF_EXEC) {
		set_exec_mode(scanner, payload);
	} else if (payload >> 5 != LEAF_TSX || (scanner->has_fup && !scanner->header)) {
		fail(scanner);
	} else if (!scanner->header && scanner->state == TW_SCANNER_USER) {
		scanner->fup_use = TW_FUP_TRANSACTION;
		scanner->transaction = payload & ABORTED ? TW_PACKET_TX_ABORT
				       : payload & IN_TX ? TW_PACKET_TX_BEGIN
							 : TW_PACKET_TX_COMMIT;
	} else if (!scanner->header) {
		scanner->scan->libipt_compatible = false;
	}
}

void tw_scanner_overflow(struct tw_scanner *scanner)
{
	// An OVF also ends a PSB+.
	if (scanner->header)
		tw_scanner_end_header(scanner);
	if (scanner->done)
		return;
	scanner->scan->libipt_compatible = false;
	scanner->precision = TW_CYC_LOWER_BOUND;
	// The OVF's own CYC gives the end of the overflow, but this packet stands for its start.
	struct tw_packet *packet = tw_scanner_add(scanner, TW_PACKET_OVERFLOW, 0);
	packet->cycles = scanner->scan->packets.len > 1 ? packet[-1].cycles : 0;
	tw_scanner_add_anchor(scanner, TW_ANCHOR_BREAK);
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
