/* encode.c: writes a scan's packets anew, in their plainest form, for libipt.
 *
 * libipt starts only at a PSB, and knows neither to pass over kernel trace nor, in older releases,
 * the newer packets. Every IP here is whole, so a PSB can be put before any packet. */
#include "decoder/pt/engines/libipt.h"

#include <string.h>

enum {
	HEADER_BYTES = TW_PSB_BYTES + 2 + 9 + 2,
	MOST_BYTES_A_PACKET = 2 + 9 + 1,
	// With all 64 bits of the IP.
	TIP = 0xcd,
	TIP_PGE = 0xd1,
	TIP_PGD = 0xc1,
	FUP = 0xdd,
	TIP_PGD_SUPPRESSED = 0x01,
	MODE = 0x99,
	MODE_TSX = 0x20,
};

static uint8_t *put(uint8_t *out, uint64_t value, size_t len)
{
	memcpy(out, &value, len);
	return out + len;
}

static uint8_t *put_ip(uint8_t *out, uint8_t opcode, uint64_t ip)
{
	return put(put(out, opcode, 1), ip, 8);
}

static uint8_t *put_mode(uint8_t *out, uint8_t payload)
{
	return put(put(out, MODE, 1), payload, 1);
}

static uint8_t *put_instruction_set(uint8_t *out, unsigned bits)
{
	return put_mode(out, bits == 64 ? 1 : bits == 32 ? 2 : 0);
}

static uint8_t *put_tnt(uint8_t *out, const uint32_t *items, uint32_t packet)
{
	uint64_t bits = 1;
	for (; TW_ITEM_PACKET(*items) == packet; items++)
		bits = bits << 1 | TW_ITEM_VALUE(*items);
	return bits > 1 ? put(put(out, 0xa302, 2), bits, 6) : out;
}

static uint8_t *put_packet(uint8_t *out, const struct tw_scan *scan, uint32_t index)
{
	const struct tw_packet *packet = &scan->packets.items[index];
	switch (packet->kind) {
	case TW_PACKET_TNT:
		return put_tnt(out, scan->items.items + packet->item, index);
	case TW_PACKET_TIP: // the scan's common loop leaves out `bits`
		if (scan->changes_mode && packet->bits)
			out = put_instruction_set(out, packet->bits);
		return put_ip(out, TIP, packet->ip);
	case TW_PACKET_RESUME:
		return put_ip(put_instruction_set(out, packet->bits), TIP_PGE, packet->ip);
	case TW_PACKET_LEAVE:
		return put(out, TIP_PGD_SUPPRESSED, 1);
	case TW_PACKET_FILTERED:
		return put_ip(out, TIP_PGD, packet->ip);
	case TW_PACKET_INTERRUPT: // after an abort it shares that FUP
		if (!index || packet[-1].kind != TW_PACKET_TX_ABORT)
			out = put_ip(out, FUP, packet->ip);
		return put(out, TIP_PGD_SUPPRESSED, 1);
	case TW_PACKET_TX_BEGIN:
		return put_ip(put_mode(out, MODE_TSX | 1), FUP, packet->ip);
	case TW_PACKET_TX_COMMIT:
		return put_ip(put_mode(out, MODE_TSX), FUP, packet->ip);
	case TW_PACKET_TX_ABORT:
		return put_ip(put_mode(out, MODE_TSX | 2), FUP, packet->ip);
	default:
		return out;
	}
}

// The packets before `first` are behind the trail, and may have been reordered.
static bool recode_from(struct tw_reference *reference, const struct tw_scan *scan, uint32_t first)
{
	size_t count = scan->packets.len;
	if (!tw_vec_reserve(&reference->recoded, HEADER_BYTES + MOST_BYTES_A_PACKET * count) ||
	    !tw_vec_fill(&reference->offsets, count))
		return false;
	uint8_t *out = reference->recoded.items + HEADER_BYTES;
	for (uint32_t i = first; i < count; i++) {
		reference->offsets.items[i] = out - reference->recoded.items;
		out = put_packet(out, scan, i);
	}
	return true;
}

uint8_t *tw_reference_recode(struct tw_reference *reference, const struct tw_trail *trail,
			     size_t *len)
{
	uint32_t first = tw_trail_packet(trail) - trail->scan->packets.items;
	if (!reference->offsets.len && !recode_from(reference, trail->scan, first))
		return NULL;
	// This overwrites only packets that are behind the trail.
	uint8_t *start = reference->recoded.items + reference->offsets.items[first] - HEADER_BYTES;
	uint8_t *out = put(put(start, 0x8202820282028202, 8), 0x8202820282028202, 8);
	put(put_ip(put_instruction_set(out, trail->bits), FUP, trail->ip), 0x2302, 2);
	uint32_t *end = &reference->end;
	*end = TW_MAX(*end, first);
	while (*end + 1 < trail->scan->packets.len &&
	       trail->scan->packets.items[*end].kind != TW_PACKET_OVERFLOW)
		++*end;
	*len = reference->recoded.items + reference->offsets.items[*end] - start;
	return start;
}
