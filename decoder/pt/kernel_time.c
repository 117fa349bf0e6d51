#include "decoder/pt/kernel_time.h"

#include "base/wording.h"

void tw_kernel_time_append(struct tw_kernel_time *stay, const struct tw_kernel_time *later)
{
	if (!later->mtcs)
		return;
	if (!stay->mtcs)
		stay->from = later->from;
	stay->until = TW_MAX(stay->until, later->until);
	stay->mtcs += later->mtcs;
}

// From the anchors that come just before a packet.
static struct tw_kernel_time stay_before(const struct tw_scan *scan, uint32_t packet)
{
	struct tw_kernel_time stay = { .from = TW_TIME_MAX };
	tw_vec_each(anchor, &scan->anchors) {
		if (anchor->packet != packet)
			continue;
		stay.from = TW_MIN(stay.from, anchor->time);
		// Anchors from before the track's start have all been given that time.
		stay.mtcs += anchor->kind == TW_ANCHOR_MTC && anchor->time > stay.from;
		stay.until = anchor->time;
	}
	return stay.mtcs ? stay : (struct tw_kernel_time){ 0 };
}

static uint32_t first_kept_packet(const struct tw_scan *scan)
{
	for (uint32_t i = 0; scan->has_cut && i < scan->packets.len; i++)
		if (scan->packets.items[i].kind == TW_PACKET_CUT)
			return i + 1;
	return 0;
}

struct tw_segment_ends tw_segment_ends(const struct tw_scan *scan)
{
	const struct tw_packet *packets = scan->packets.items;
	uint32_t first = first_kept_packet(scan), last = scan->packets.len - 1;
	struct tw_segment_ends ends = { .has_flow = packets[first].kind != TW_PACKET_END };
	if (!ends.has_flow || (packets[first].kind == TW_PACKET_RESUME && !scan->from_psb))
		ends.lead = stay_before(scan, first);
	if (ends.lead.mtcs)
		ends.bytes = packets[first].end - (first ? packets[first - 1].end : 0);
	if (last == first || packets[last].kind != TW_PACKET_END)
		return ends;
	if (packets[last - 1].kind == TW_PACKET_LEAVE ||
	    packets[last - 1].kind == TW_PACKET_INTERRUPT)
		ends.tail = stay_before(scan, last);
	if (ends.tail.mtcs)
		ends.bytes += packets[last].end - packets[last - 1].end;
	return ends;
}

bool tw_note_kernel_time(FILE *notes, const struct tw_setup *setup, const struct tw_track *track,
			 uint64_t bytes)
{
	// The part of a ring before its first PSB cannot be read, and may not have been saved.
	bool wrapped = setup->buffer_bytes && track->bytes > setup->buffer_bytes / 4 * 3;
	if (!wrapped || bytes <= track->bytes / 2 || setup->pt.kernel)
		return false;
	tw_note(notes,
		"thread %d stayed in the kernel for so long that timing packets, which the CPU "
		"writes there too, fill most of its %s ring buffer in snapshot %u and overwrote "
		"earlier calls; to keep them, record with %s",
		track->thread->tid, tw_show_size(setup->buffer_bytes).text, track->snapshot + 1,
		TW_CLI_OR_LIBRARY(
			setup->pt.cyc
				? "a larger --buffer, with --timing light, or with --source probe"
				: "a larger --buffer, or with --source probe",
			"a larger buffer, or with probes"));
	return true;
}
