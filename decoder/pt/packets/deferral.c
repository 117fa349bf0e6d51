#include "decoder/pt/packets/deferral.h"

uint32_t tw_scan_tnt_end(const struct tw_scan *scan, uint32_t at)
{
	// The parser may split a TNT into two packets, which then end at the same offset.
	const uint32_t *items = scan->items.items;
	const struct tw_packet *packets = scan->packets.items;
	uint32_t offset = packets[TW_ITEM_PACKET(items[at])].end;
	while (TW_ITEM_VALUE(items[at]) <= TW_ITEM_TAKEN &&
	       packets[TW_ITEM_PACKET(items[at])].end == offset)
		at++;
	return at;
}

bool tw_scan_undefer(struct tw_scan *scan, uint32_t at)
{
	uint32_t *items = scan->items.items;
	struct tw_packet *packets = scan->packets.items;
	uint32_t tip = tw_scan_tnt_end(scan, at);
	if (TW_ITEM_VALUE(items[tip]) != TW_ITEM_TIP)
		return false;
	// The bits that the TIP moves ahead of retired after its branch, so they take its packet's
	// time as their lower bound.
	uint32_t packet = TW_ITEM_PACKET(items[tip]);
	for (; tip > at; tip--)
		items[tip] = TW_ITEM(packet, TW_ITEM_VALUE(items[tip - 1]));
	items[at] = TW_ITEM(packet, TW_ITEM_TIP);
	packets[packet - 1].item = TW_MIN(packets[packet - 1].item, at);
	packets[packet].item = at;
	packets[packet].flags |= TW_PACKET_DEFERRED;
	return true;
}

static bool continues_run(const struct tw_packet *packet)
{
	return packet[0].kind == TW_PACKET_TIP && packet[1].kind == TW_PACKET_TIP &&
	       !(packet[0].flags & TW_PACKET_FLUSHED);
}

struct tw_tip_run tw_scan_tip_run(const struct tw_scan *scan, uint32_t tip)
{
	enum { FULL_TNT = 6 };
	// A resume comes before any TIP, and the segment's last packet after it.
	const struct tw_packet *first = &scan->packets.items[tip], *last = first;
	while (continues_run(first - 1))
		first--;
	while (continues_run(last))
		last++;
	const struct tw_packet *tnt = first - 1;
	// A CPU that was deferring would have had no reason to send this TNT.
	bool sent_early = first->item - tnt->item < FULL_TNT && last[1].kind == TW_PACKET_TNT &&
			  !((tnt->flags | last->flags) & TW_PACKET_FLUSHED) &&
			  !(first->flags & TW_PACKET_DEFERRED);
	return (struct tw_tip_run){ last + 1 - scan->packets.items,
				    tnt->kind == TW_PACKET_TNT && !sent_early };
}
