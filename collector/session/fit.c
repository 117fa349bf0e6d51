#include "collector/session/fit.h"

#include <errno.h>

static uint64_t cost_of(const struct tw_fragment *fragments, size_t count)
{
	uint64_t cost = 0;
	for (size_t i = 0; i < count; i++)
		cost += fragments[i].cost;
	return cost;
}

// Loads a fragment into memory. Gives the spool that it was in, or null, for `put_back`.
static struct tw_spool *take_out(struct tw_capture *capture, struct tw_fragment *fragment)
{
	struct tw_spool *spool = fragment->spooled.spool;
	if (!tw_fragment_load(fragment))
		tw_capture_fail(capture, errno);
	return spool;
}

static void put_back(struct tw_capture *capture, struct tw_fragment *fragment,
		     struct tw_spool *spool)
{
	if (spool && !tw_fragment_spill(fragment, spool))
		capture->unspilled += fragment->cost;
}

static struct tw_lost_events sum_events(struct tw_capture *capture, struct tw_capture_part *part)
{
	struct tw_lost_events sum = { 0 };
	tw_vec_each(fragment, &part->fragments) {
		struct tw_spool *spool = take_out(capture, fragment);
		tw_fragment_sum_events(fragment, &sum);
		put_back(capture, fragment, spool);
	}
	return sum;
}

// A long call lasts through the cut, so its end must tell what the part has lost since `before`.
static void mark_cut(struct tw_capture *capture, struct tw_capture_part *part,
		     struct tw_lost_events before)
{
	struct tw_lost_events left = sum_events(capture, part);
	struct tw_lost_events lost = { before.count - left.count, before.paused - left.paused };
	bool marked = !lost.count;
	for (size_t i = part->pinned; !marked && i < part->fragments.len; i++) {
		struct tw_spool *spool = take_out(capture, &part->fragments.items[i]);
		marked = tw_fragment_mark_loss(&part->fragments.items[i], lost);
		put_back(capture, &part->fragments.items[i], spool);
	}
}

// Drops fragments from one end, and cuts the first that stays.
static void cut_fragments(struct tw_capture *capture, const struct tw_time_conv *conv,
			  struct tw_fragment *fragments, size_t count, uint64_t bytes,
			  enum tw_keep keep)
{
	uint64_t rest = cost_of(fragments, count);
	for (size_t i = 0; i < count; i++) {
		struct tw_fragment *fragment =
			&fragments[keep == TW_KEEP_NEWEST ? i : count - 1 - i];
		rest -= fragment->cost;
		if (rest >= bytes) {
			tw_fragment_free(fragment);
			continue;
		}
		struct tw_spool *spool = take_out(capture, fragment);
		tw_fragment_cut(fragment, conv, bytes - rest, keep);
		if (fragment->records.failed)
			tw_capture_fail(capture, ENOMEM);
		put_back(capture, fragment, spool);
		if (fragment->cost)
			return;
	}
}

static void cut_part(struct tw_capture *capture, const struct tw_time_conv *conv,
		     struct tw_capture_part *part, uint64_t bytes, enum tw_keep keep)
{
	if (part->bytes <= bytes)
		return;
	capture->lost_history[TW_CAUSE_MAX_SIZE] += !part->is_cut;
	part->is_cut = true;
	bytes -= TW_MIN(bytes, TW_PART_BYTES);
	struct tw_fragment *fragments = part->fragments.items;
	size_t count = part->fragments.len, pinned = part->pinned;
	bool cuts_middle = pinned && keep == TW_KEEP_NEWEST;
	struct tw_lost_events whole =
		cuts_middle ? sum_events(capture, part) : (struct tw_lost_events){ 0 };
	// The end of a long call gets at least a quarter.
	uint64_t for_end = TW_MIN(cost_of(fragments + pinned, count - pinned), bytes / 4);
	if (cost_of(fragments, pinned) > bytes - for_end)
		cut_fragments(capture, conv, fragments, pinned, bytes - for_end, TW_KEEP_OLDEST);
	cut_fragments(capture, conv, fragments + pinned, count - pinned,
		      bytes - cost_of(fragments, pinned), keep);
	if (cuts_middle)
		mark_cut(capture, part, whole);
	capture->bytes -= part->bytes;
	part->bytes = cost_of(fragments, count);
	if (part->bytes)
		part->bytes += TW_PART_BYTES;
	else
		tw_capture_part_empty(part);
	capture->bytes += part->bytes;
}

// The bytes of all parts but one, if none kept more than `share`.
static uint64_t bytes_at_share(const struct tw_capture *capture,
			       const struct tw_capture_part *except, uint64_t share)
{
	uint64_t bytes = 0;
	tw_vec_each(part, &capture->parts)
		bytes += part == except ? 0 : TW_MIN(part->bytes, share);
	return bytes;
}

void tw_capture_fit(struct tw_capture *capture, const struct tw_time_conv *conv, uint64_t bytes,
		    int32_t first, enum tw_keep keep)
{
	if (capture->bytes <= bytes)
		return;
	struct tw_capture_part *firing = tw_capture_find_tid(capture, first);
	if (firing) {
		cut_part(capture, conv, firing, bytes, keep);
		bytes -= firing->bytes;
	}
	// If there are too many threads for a useful share, the first go, which ended longest ago.
	uint64_t least = bytes_at_share(capture, firing, TW_SMALLEST_SHARE);
	for (size_t i = 0; least > bytes && i + 1 < capture->parts.len; i++) {
		struct tw_capture_part *part = &capture->parts.items[i];
		if (part == firing)
			continue;
		least -= TW_MIN(part->bytes, TW_SMALLEST_SHARE);
		cut_part(capture, conv, part, 0, keep);
	}
	uint64_t share = 0;
	for (uint64_t too_large = bytes + 1; too_large - share > 1;) {
		uint64_t middle = share + (too_large - share) / 2;
		if (bytes_at_share(capture, firing, middle) <= bytes)
			share = middle;
		else
			too_large = middle;
	}
	tw_vec_each(part, &capture->parts)
		if (part != firing)
			cut_part(capture, conv, part, share, keep);
	tw_capture_compact(capture);
}

uint64_t tw_capture_part_bytes_since(const struct tw_capture_part *part,
				     const struct tw_time_conv *conv, uint64_t time)
{
	if (part->pinned || part->fragments.len != 1 || part->fragments.items->spooled.len)
		return part->bytes;
	return TW_PART_BYTES + tw_fragment_cost_since(part->fragments.items, conv, time);
}
