/* parse.c: splits a segment's bytes into packets, and dispatches each by its opcode. */
#include "decoder/pt/packets/parse.h"

#include "decoder/pt/packets/control.h"
#include "decoder/pt/packets/padding.h"
#include "decoder/pt/packets/timing.h"

#include <string.h>

enum {
	OP_PAD = 0x00,
	OP_EXTENDED = 0x02,
	OP_TSC = 0x19,
	OP_MTC = 0x59,
	OP_MODE = 0x99,
	OP_TRIG = 0xd9,
	// The top three bits of these tell how the IP is compressed.
	OP_IP_MASK = 0x1f,
	OP_TIP = 0x0d,
	OP_TIP_PGE = 0x11,
	OP_TIP_PGD = 0x01,
	OP_FUP = 0x1d,
};

// The byte after OP_EXTENDED.
enum {
	EXT_PSB = 0x82,
	EXT_PSBEND = 0x23,
	EXT_TNT = 0xa3,
	EXT_TMA = 0x73,
	EXT_CBR = 0x03,
	EXT_OVF = 0xf3,
	EXT_STOP = 0x83,
	EXT_PIP = 0x43,
	EXT_VMCS = 0xc8,
	EXT_MNT = 0xc3,
	EXT_MWAIT = 0xc2,
	EXT_PWRE = 0x22,
	EXT_PWRX = 0xa2,
	EXT_CFE = 0x13,
	EXT_EVD = 0x53,
	EXT_BBP = 0x63,
	// With the IP bit (WITH_FUP) set, a FUP follows these.
	EXT_PTW_4 = 0x12,
	EXT_PTW_8 = 0x32,
	EXT_EXSTOP = 0x62,
	EXT_BEP = 0x33,
	WITH_FUP = 0x80,
};

static const uint8_t extended_lens[256] = {
	[EXT_PSB] = TW_PSB_BYTES,
	[EXT_PSBEND] = 2,
	[EXT_TNT] = 8,
	[EXT_TMA] = 7,
	[EXT_CBR] = 4,
	[EXT_OVF] = 2,
	[EXT_STOP] = 2,
	[EXT_PIP] = 8,
	[EXT_VMCS] = 7,
	[EXT_MNT] = 11,
	[EXT_MWAIT] = 10,
	[EXT_PWRE] = 4,
	[EXT_PWRX] = 7,
	[EXT_CFE] = 4,
	[EXT_EVD] = 11,
	[EXT_BBP] = 3,
	[EXT_PTW_4] = 6,
	[EXT_PTW_4 | WITH_FUP] = 6,
	[EXT_PTW_8] = 10,
	[EXT_PTW_8 | WITH_FUP] = 10,
	[EXT_EXSTOP] = 2,
	[EXT_EXSTOP | WITH_FUP] = 2,
	[EXT_BEP] = 2,
	[EXT_BEP | WITH_FUP] = 2,
};

#define LOW(bits) ((UINT64_C(1) << (bits)) - 1)

enum { IP_SUPPRESSED = 0, IP_SIGN_EXTENDED = 3, MAX_CYC_BYTES = 5 };

// By the IPBytes field of an IP packet: the bits in its payload, the bits kept from the last IP,
// and the packet's length.
static const struct ip_form {
	uint64_t given, kept;
	size_t len;
} ip_forms[8] = {
	[IP_SUPPRESSED] = { 0, UINT64_MAX, 1 }, [1] = { LOW(16), ~LOW(16), 3 },
	[2] = { LOW(32), ~LOW(32), 5 },         [IP_SIGN_EXTENDED] = { LOW(48), 0, 7 },
	[4] = { LOW(48), ~LOW(48), 7 },         [6] = { UINT64_MAX, 0, 9 },
};

static inline uint64_t load(const uint8_t *at)
{
	uint64_t word;
	memcpy(&word, at, sizeof(word));
	return word;
}

static inline bool is_cyc(unsigned byte)
{
	return (byte & 3) == 3;
}

static inline bool is_one_byte_cyc(unsigned byte)
{
	return (byte - 3) % 8 == 0; // a CYC without its Exp bit
}

static inline bool is_short_tnt(unsigned byte)
{
	return !(byte & 1) && byte > OP_EXTENDED;
}

typedef uint32_t four_items __attribute__((vector_size(16)));

// What the hot loop needs to know of a packet, by its first byte.
static struct {
	// Of a short TNT: its bits, oldest first, with their count in the last lane.
	four_items bits[128][2];
	// Of a TIP with 2, 4 or 6 bytes of IP, a mask of those bytes; else 0.
	uint64_t ip_mask[256];
} common;

__attribute__((constructor)) static void list_common_packets(void)
{
	for (unsigned bits = 2; bits < TW_COUNT(common.bits); bits++) {
		unsigned count = 31 - __builtin_clz(bits);
		for (unsigned i = 0; i < count; i++)
			common.bits[bits][i / 4][i % 4] = bits >> (count - 1 - i) & 1;
		common.bits[bits][1][3] = count;
	}
	for (unsigned form = 1; form <= IP_SIGN_EXTENDED; form++)
		common.ip_mask[form << 5 | OP_TIP] = ip_forms[form].given;
}

// Expands a short TNT into items and returns their count. It always writes eight.
static inline unsigned expand_tnt(uint32_t *items, four_items packet, size_t outcomes)
{
	const four_items *bits = common.bits[outcomes];
	four_items older = bits[0] + packet, newer = bits[1] + packet;
	memcpy(items, &older, sizeof(older));
	memcpy(items + 4, &newer, sizeof(newer));
	return bits[1][3];
}

// The fields of a packet from `kind` to `flags`, as one word.
union small_fields {
	struct {
		uint8_t kind, bits, precision, flags;
	};
	uint32_t word;
};

static inline uint32_t tnt_fields(enum tw_precision precision)
{
	return (union small_fields){ .kind = TW_PACKET_TNT, .precision = precision }.word;
}

// Adds the packets that the hot loop has written, up to `end`. It has met `changes` CYCs that were
// not 0, which brought the count to `cycles`.
static void add_run(struct tw_scanner *scanner, const struct tw_packet *end, uint64_t cycles,
		    uint32_t changes)
{
	struct tw_scan *scan = scanner->scan;
	const struct tw_packet *first = scan->packets.items + scan->packets.len;
	scan->packets.len += end - first;
	if (end - first >= TW_SHORTEST_RUN)
		scan->runs.items[scan->runs.len++] =
			(struct tw_packet_run){ first - scan->packets.items, scan->packets.len,
						changes - (first->cycles != scanner->cycles) -
							(end[-1].cycles != cycles) };
	scanner->cycles = cycles;
}

// The hot loop. It parses the packets that make up nearly all user trace (CYCs of one or two bytes,
// short TNTs and TIPs), and returns the offset of the first other one.
static __attribute__((noinline)) size_t parse_common(struct tw_scanner *scanner,
						     const uint8_t *bytes, size_t at, size_t end)
{
	struct tw_scan *scan = scanner->scan;
	struct tw_packet *packet = scan->packets.items + scan->packets.len;
	uint32_t *items = scan->items.items;
	size_t item = scan->items.len;
	four_items index = (four_items){ 0 } + TW_ITEM(scan->packets.len, 0);
	uint64_t cycles = scanner->cycles, last_ip = scanner->last_ip;
	uint32_t fields = tnt_fields(scanner->precision), changes = 0;
	// The loop takes no TIP that changes these top bits, so its IPs all stay in this ring.
	if (last_ip >> 47 != (scanner->in_kernel ? UINT64_MAX >> 47 : 0))
		return at;

	for (; at < end; packet++, index += TW_ITEM(1, 0), fields = tnt_fields(TW_CYC_THRESHOLD)) {
		size_t byte = bytes[at];
		if (__builtin_expect(is_one_byte_cyc(byte), true)) {
			cycles += byte >> 3;
			changes += byte >> 3 != 0;
			fields = tnt_fields(TW_CYC_EXACT);
			byte = bytes[++at];
		} else if (is_cyc(byte)) {
			size_t second = bytes[at + 1];
			if (!second || second & 1 ||
			    (uint16_t)load(bytes + at + 1) == (OP_EXTENDED | EXT_OVF << 8))
				break;
			cycles += byte >> 3 | second << 4;
			changes++;
			fields = tnt_fields(TW_CYC_EXACT);
			byte = bytes[at += 2];
		}
		packet->cycles = cycles;
		packet->item = item;
		if (!(byte & 1)) {
			if (__builtin_expect(!is_short_tnt(byte), false))
				break;
			packet->outcomes = byte >> 1;
			item += expand_tnt(items + item, index, byte >> 1);
			at++;
		} else {
			uint64_t mask = common.ip_mask[byte];
			uint64_t change = (last_ip ^ load(bytes + at + 1)) & mask;
			if (__builtin_expect(!mask || change >> 47, false))
				break;
			packet->ip = last_ip ^= change;
			packet->outcomes = TW_OUTCOMES_TIP;
			fields += TW_PACKET_TIP - TW_PACKET_TNT;
			items[item++] = index[0] + TW_ITEM_TIP;
			at += 1 + (byte >> 4); // which is the length of the IP
		}
		packet->end = at;
		memcpy((char *)packet + offsetof(struct tw_packet, kind), &fields, sizeof(fields));
	}
	add_run(scanner, packet, cycles, changes);
	scan->items.len = item;
	scanner->last_ip = last_ip;
	scanner->precision = (union small_fields){ .word = fields }.precision;
	return at;
}

// Erratum SKD007: on these cores an OVF may cut into a CYC.
static bool overflow_cuts_cyc(const struct tw_pt_setup *setup)
{
	static const uint8_t models[] = { 0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 };
	return setup->family == 6 && memchr(models, setup->model, sizeof(models));
}

static size_t cyc_len(const struct tw_scanner *scanner, const uint8_t *at)
{
	size_t len = 1;
	for (bool more = at[0] & 4; more; more = at[len++] & 1) {
		if (len == MAX_CYC_BYTES)
			return 0;
		if (at[len] == OP_EXTENDED && at[len + 1] == EXT_OVF &&
		    overflow_cuts_cyc(scanner->setup))
			break;
	}
	return len;
}

static bool is_block_item(const struct tw_scanner *scanner, unsigned byte)
{
	return scanner->block_item_len && (byte & 7) == 4;
}

// Returns 0 for an invalid opcode.
static size_t packet_len(const struct tw_scanner *scanner, const uint8_t *at)
{
	if (is_cyc(*at))
		return cyc_len(scanner, at);
	if (is_block_item(scanner, *at))
		return scanner->block_item_len;
	if (is_short_tnt(*at))
		return 1;
	switch (*at) {
	case OP_EXTENDED:
		return extended_lens[at[1]];
	case OP_TSC:
		return 8;
	case OP_MTC:
	case OP_MODE:
		return 2;
	case OP_TRIG:
		return at[1] & 0x40 ? 5 : 3;
	default:
		break;
	}
	unsigned op = *at & OP_IP_MASK;
	bool has_ip = op == OP_TIP || op == OP_TIP_PGE || op == OP_TIP_PGD || op == OP_FUP;
	return has_ip ? ip_forms[*at >> 5].len : 0;
}

static void read_cyc(struct tw_scanner *scanner, const uint8_t *at, size_t len)
{
	uint64_t cycles = at[0] >> 3;
	for (size_t i = 1; i < len; i++)
		cycles |= (uint64_t)(at[i] >> 1) << (7 * i - 2);
	scanner->cycles += cycles;
	scanner->precision = TW_CYC_EXACT;
}

static void read_ip_packet(struct tw_scanner *scanner, const uint8_t *at)
{
	unsigned compression = *at >> 5;
	const struct ip_form *form = &ip_forms[compression];
	scanner->last_ip = (scanner->last_ip & form->kept) | (load(at + 1) & form->given);
	if (compression == IP_SIGN_EXTENDED && scanner->last_ip >> 47)
		scanner->last_ip |= ~LOW(48);
	const uint64_t *ip = compression == IP_SUPPRESSED ? NULL : &scanner->last_ip;

	unsigned op = *at & OP_IP_MASK;
	if (op == OP_TIP)
		tw_scanner_tip(scanner, ip);
	else if (op == OP_TIP_PGE)
		tw_scanner_enable(scanner, ip);
	else if (op == OP_TIP_PGD)
		tw_scanner_disable(scanner, ip);
	else
		tw_scanner_fup(scanner, ip);
}

// Power events, PTWRITE, event trace and the like say nothing about the flow.
static void skip_packet(struct tw_scanner *scanner, bool with_fup)
{
	scanner->scan->libipt_compatible = false;
	scanner->precision = TW_CYC_THRESHOLD;
	if (with_fup && !scanner->has_fup)
		scanner->fup_use = TW_FUP_NOTHING;
}

// The FUP after a CFE normally belongs to an interrupt's TIP too. For these types it does not.
static bool cfe_owns_fup(uint8_t payload)
{
	enum { IRET = 2, RSM = 4, VM_ENTRY = 7, UIRET = 13 };
	unsigned type = payload & 0x1f;
	return payload & WITH_FUP &&
	       (type == IRET || type == RSM || type == VM_ENTRY || type == UIRET);
}

static void read_extended(struct tw_scanner *scanner, const uint8_t *at)
{
	uint64_t payload = load(at + 2);
	switch (at[1]) {
	case EXT_PSB: // the opening and closing PSBs are skipped, so this is damage
		tw_scanner_finish(scanner, TW_PACKET_BAD);
		break;
	case EXT_PSBEND:
		tw_scanner_end_header(scanner);
		break;
	case EXT_TNT:
		tw_scanner_tnt(scanner, payload & LOW(48));
		break;
	case EXT_TMA: // libipt refuses one with reserved bits set
		scanner->scan->libipt_compatible &= !at[4] && at[6] <= 1;
		tw_scanner_tma(scanner, payload, payload >> 24 & LOW(9));
		break;
	case EXT_CBR:
		tw_scanner_cbr(scanner, payload);
		break;
	case EXT_OVF:
		scanner->block_item_len = 0;
		tw_scanner_overflow(scanner);
		break;
	case EXT_PIP:
	case EXT_VMCS:
		if (!scanner->header)
			skip_packet(scanner, false);
		break;
	case EXT_CFE:
		skip_packet(scanner, cfe_owns_fup(payload));
		break;
	case EXT_BBP:
		scanner->block_item_len = payload & 0x80 ? 5 : 9;
		skip_packet(scanner, false);
		break;
	case EXT_BEP:
	case EXT_BEP | WITH_FUP:
		scanner->block_item_len = 0;
		skip_packet(scanner, at[1] & WITH_FUP);
		break;
	case EXT_PTW_4 | WITH_FUP:
	case EXT_PTW_8 | WITH_FUP:
	case EXT_EXSTOP | WITH_FUP:
		skip_packet(scanner, true);
		break;
	default:
		skip_packet(scanner, false);
	}
}

static bool forces_out_tnt(const uint8_t *at)
{
	return !is_cyc(*at) && !is_short_tnt(*at) && (*at & OP_IP_MASK) != OP_TIP &&
	       !(*at == OP_EXTENDED && at[1] == EXT_TNT);
}

static void read_packet(struct tw_scanner *scanner, const uint8_t *at, size_t len)
{
	if (scanner->scan->packets.len && forces_out_tnt(at))
		tw_vec_last(&scanner->scan->packets)->flags |= TW_PACKET_FLUSHED;
	if (is_cyc(*at))
		read_cyc(scanner, at, len);
	else if (*at == OP_MTC)
		tw_scanner_mtc(scanner, at[1]);
	else if (is_block_item(scanner, *at))
		skip_packet(scanner, false);
	else if (is_short_tnt(*at))
		tw_scanner_tnt(scanner, *at >> 1);
	else if (*at == OP_EXTENDED)
		read_extended(scanner, at);
	else if (*at == OP_TSC)
		tw_scanner_tsc(scanner, load(at + 1) & LOW(56));
	else if (*at == OP_MODE)
		tw_scanner_mode(scanner, at[1]);
	else if (*at == OP_TRIG)
		skip_packet(scanner, at[1] & WITH_FUP);
	else
		read_ip_packet(scanner, at);
}

static bool is_in_common_state(const struct tw_scanner *scanner)
{
	return scanner->state == TW_SCANNER_USER && !scanner->header && !scanner->has_fup &&
	       !scanner->tentative && !scanner->block_item_len &&
	       scanner->fup_use == TW_FUP_INTERRUPT;
}

// Returns whether the last packet ended at `end`.
static bool parse_range(struct tw_scanner *scanner, const uint8_t *bytes, size_t at, size_t end)
{
	enum { MAX_COMMON_BYTES = 2 + 9 };
	while (!scanner->done) {
		if (end > MAX_COMMON_BYTES && is_in_common_state(scanner))
			at = parse_common(scanner, bytes, at, end - MAX_COMMON_BYTES);
		if (at == end)
			return true;
		if (bytes[at] == OP_PAD) {
			at += tw_count_padding(bytes + at, end - at);
			continue;
		}
		size_t len = packet_len(scanner, bytes + at);
		scanner->end = TW_MIN(at + TW_MAX(len, 1), end);
		if (!len && end - at >= 2) // one byte may be a truncated packet
			tw_scanner_finish(scanner, TW_PACKET_BAD);
		if (!len || len > end - at)
			return false;
		read_packet(scanner, bytes + at, len);
		at += len;
	}
	return false;
}

// Reserves for the worst case, so that parsing cannot fail.
static bool reset_scan(struct tw_scan *scan, size_t bytes)
{
	bytes += 16;
	*scan = (struct tw_scan){ .packets = { scan->packets.items, 0, scan->packets.cap },
				  .items = { scan->items.items, 0, scan->items.cap },
				  .anchors = { scan->anchors.items, 0, scan->anchors.cap },
				  .uncertainties = { scan->uncertainties.items, 0,
						     scan->uncertainties.cap },
				  .runs = { scan->runs.items, 0, scan->runs.cap },
				  .libipt_compatible = true };
	return tw_vec_reserve(&scan->packets, bytes) && tw_vec_reserve(&scan->items, 6 * bytes) &&
	       tw_vec_reserve(&scan->anchors, bytes / 2) &&
	       tw_vec_reserve(&scan->uncertainties, bytes / 8) &&
	       tw_vec_reserve(&scan->runs, bytes / TW_SHORTEST_RUN);
}

bool tw_scan_segment(const struct tw_pt_segment *segment, const struct tw_pt_setup *setup,
		     struct tw_scan *scan)
{
	if (!reset_scan(scan, segment->readable))
		return false;
	struct tw_scanner scanner = { .scan = scan,
				      .setup = setup,
				      .state = TW_SCANNER_OFF,
				      .header = TW_HEADER_OPENING,
				      .bits = 64,
				      .precision = TW_CYC_THRESHOLD,
				      .reference = segment->tsc };
	bool whole = parse_range(&scanner, segment->bytes, TW_PSB_BYTES, segment->len);
	bool psb_follows = segment->readable > segment->len;
	scanner.end = segment->len;
	if (whole && psb_follows) {
		// The next PSB+ gives the IP and the time at which this segment ends.
		scanner.header = TW_HEADER_CLOSING;
		scanner.last_ip = 0;
		scanner.has_fup = false;
		parse_range(&scanner, segment->bytes, segment->len + TW_PSB_BYTES,
			    segment->readable);
	}
	tw_scanner_finish(&scanner, !whole && psb_follows ? TW_PACKET_BAD : TW_PACKET_END);
	tw_vec_last(&scan->packets)->end = TW_MIN(tw_vec_last(&scan->packets)->end, segment->len);
	scan->cycles = scanner.cycles;
	return true;
}
