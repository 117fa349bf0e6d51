#include "decoder/pt/engines/encode.h"

#include "decoder/pt/packets/deferral.h"

#include <string.h>

enum {
	TNT_BYTES = 8,
	PSB_PLUS_BYTES = TW_PSB_BYTES + 2 + 9 + 2,
	HEADER_BYTES = PSB_PLUS_BYTES + TNT_BYTES,
	MAX_PACKET_BYTES = 2 + 9 + 1,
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

static uint8_t *put_exec_mode(uint8_t *out, unsigned bits)
{
	return put_mode(out, bits == 64 ? 1 : bits == 32 ? 2 : 0);
}

// The bits of a TNT from item `first` on.
static uint8_t *put_tnt(uint8_t *out, const struct tw_scan *scan, uint32_t first)
{
	uint64_t bits = 1;
	for (uint32_t i = first, end = tw_scan_tnt_end(scan, first); i < end; i++)
		bits = bits << 1 | TW_ITEM_VALUE(scan->items.items[i]);
	return bits > 1 ? put(put(out, 0xa302, 2), bits, 6) : out;
}

static uint8_t *put_packet(uint8_t *out, const struct tw_scan *scan, uint32_t index)
{
	const struct tw_packet *packet = &scan->packets.items[index];
	switch (packet->kind) {
	case TW_PACKET_TNT: // the halves of a split one are joined, since a deferred TIP may follow
		return packet[-1].end == packet->end ? out : put_tnt(out, scan, packet->item);
	case TW_PACKET_TIP: // `bits` is 0 if the parser's hot loop took the TIP
		if (scan->changes_mode && packet->bits)
			out = put_exec_mode(out, packet->bits);
		return put_ip(out, TIP, packet->ip);
	case TW_PACKET_RESUME:
		return put_ip(put_exec_mode(out, packet->bits), TIP_PGE, packet->ip);
	case TW_PACKET_LEAVE: // without an IP, libipt would bind it to the kernel's MOV to CR3
		return scan->has_kernel ? put_ip(out, TIP_PGD, 0) : put(out, TIP_PGD_SUPPRESSED, 1);
	case TW_PACKET_FILTERED:
		return put_ip(out, TIP_PGD, packet->ip);
	case TW_PACKET_INTERRUPT: // after an abort, it shares the abort's FUP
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

// The packets before `first` are consumed, and tw_scan_undefer may have reordered them.
static bool encode_from(struct tw_encoder *encoder, const struct tw_scan *scan, uint32_t first)
{
	size_t count = scan->packets.len;
	if (!tw_vec_reserve(&encoder->bytes, HEADER_BYTES + MAX_PACKET_BYTES * count) ||
	    !tw_vec_fill(&encoder->offsets, count))
		return false;
	encoder->end = first;
	uint8_t *out = encoder->bytes.items + HEADER_BYTES;
	for (uint32_t i = first; i < count; i++) {
		encoder->offsets.items[i] = out - encoder->bytes.items;
		out = put_packet(out, scan, i);
	}
	return true;
}

uint8_t *tw_encode_queue(struct tw_encoder *encoder, const struct tw_packet_queue *queue,
			 size_t *len)
{
	// What is left of a TNT goes with the PSB+, and `first` is the packet after that.
	uint32_t after_bits = tw_scan_tnt_end(queue->scan, queue->item);
	uint32_t first = TW_ITEM_PACKET(queue->scan->items.items[after_bits]);
	if (!encoder->offsets.len && !encode_from(encoder, queue->scan, first))
		return NULL;
	// This overwrites only packets that are consumed.
	size_t header = after_bits > queue->item ? HEADER_BYTES : PSB_PLUS_BYTES;
	uint8_t *start = encoder->bytes.items + encoder->offsets.items[first] - header;
	uint8_t *out = put(put(start, 0x8202820282028202, 8), 0x8202820282028202, 8);
	out = put(put_ip(put_exec_mode(out, queue->bits), FUP, queue->ip), 0x2302, 2);
	put_tnt(out, queue->scan, queue->item);
	uint32_t *end = &encoder->end;
	*end = TW_MAX(*end, first);
	while (*end + 1 < queue->scan->packets.len &&
	       queue->scan->packets.items[*end].kind != TW_PACKET_OVERFLOW)
		++*end;
	*len = encoder->bytes.items + encoder->offsets.items[*end] - start;
	return start;
}
