#include "decoder/pt/packets/scan.h"

static uint32_t first_ending_after(const struct tw_scan *scan, uint32_t offset)
{
	uint32_t index = 0;
	while (index + 1 < scan->packets.len && scan->packets.items[index].end <= offset)
		index++;
	return index;
}

// A packet that the CPU never sent. Its time is only known to follow that of the one before.
static struct tw_packet synthetic_packet(const struct tw_scan *scan, uint32_t index,
					 enum tw_packet_kind kind, uint32_t offset)
{
	return (struct tw_packet){ .cycles = index ? scan->packets.items[index - 1].cycles : 0,
				   .item = scan->packets.items[index].item,
				   .end = offset,
				   .kind = kind,
				   .precision = TW_CYC_LOWER_BOUND };
}

static void insert(struct tw_scan *scan, uint32_t index, enum tw_packet_kind kind, uint32_t offset)
{
	struct tw_packet added = synthetic_packet(scan, index, kind, offset);
	for (size_t i = scan->packets.len++; i > index; i--) {
		scan->packets.items[i] = scan->packets.items[i - 1];
		scan->packets.items[i].item++;
	}
	for (size_t i = scan->items.len++; i > added.item; i--)
		scan->items.items[i] = scan->items.items[i - 1] + TW_ITEM(1, 0);
	scan->runs.len = 0;
	scan->packets.items[index] = added;
	scan->items.items[added.item] = TW_ITEM(index, TW_ITEM_EVENT);
	tw_vec_each(anchor, &scan->anchors)
		anchor->packet += anchor->packet >= TW_MAX(index, 1);
	tw_vec_each(uncertainty, &scan->uncertainties) {
		uncertainty->first += uncertainty->first > index;
		uncertainty->end += uncertainty->end > index;
	}
}

void tw_scan_cut(struct tw_scan *scan, uint32_t offset)
{
	insert(scan, first_ending_after(scan, offset), TW_PACKET_CUT, offset);
	scan->from_psb = false;
	scan->has_cut = true;
}

bool tw_scan_add_patch(struct tw_scan *scan, uint32_t index)
{
	// The fast engine prefetches by packets past the end.
	enum { SPARE = 16 };
	if (!tw_vec_reserve(&scan->packets, scan->packets.len + SPARE) ||
	    !tw_vec_reserve(&scan->items, scan->items.len + SPARE))
		return false;
	insert(scan, index, TW_PACKET_PATCH, scan->packets.items[index - 1].end);
	return true;
}

void tw_scan_truncate(struct tw_scan *scan, uint32_t offset)
{
	uint32_t index = first_ending_after(scan, offset);
	struct tw_packet end = synthetic_packet(scan, index, TW_PACKET_END, offset);
	scan->runs.len = 0;
	scan->packets.items[index] = end;
	scan->packets.len = index + 1;
	scan->items.items[end.item] = TW_ITEM(index, TW_ITEM_EVENT);
	scan->items.len = end.item + 1;
	tw_vec_each(anchor, &scan->anchors)
		if (anchor->packet >= index && index > 0)
			anchor->packet = index + 1;
}

void tw_scan_free(struct tw_scan *scan)
{
	tw_vec_free(&scan->packets);
	tw_vec_free(&scan->items);
	tw_vec_free(&scan->anchors);
	tw_vec_free(&scan->uncertainties);
	tw_vec_free(&scan->runs);
}
