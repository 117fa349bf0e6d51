#include "analysis/diff/extent.h"

#include "decoder/timeline/losses.h"

static enum tw_extent_kind kind_of(enum tw_reason last)
{
	switch (last) {
	case TW_REASON_UNKNOWN:
	case TW_REASON_EXIT:
	case TW_REASON_FULL:
		return TW_EXTENT_RUN;
	case TW_REASON_REGION:
		return TW_EXTENT_REGIONS;
	case TW_REASON_ENTRY:
	case TW_REASON_MARKER:
		return TW_EXTENT_TO_MARK;
	case TW_REASON_TRIGGER:
	case TW_REASON_SLOW:
	case TW_REASON_TYPICAL:
		return TW_EXTENT_HISTORY;
	default:
		return TW_EXTENT_STOPPED;
	}
}

struct tw_extent tw_extent_of(const struct tw_timeline *timeline, const struct tw_filter *filter)
{
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	if (summary && summary->regions)
		return (struct tw_extent){ TW_EXTENT_REGIONS, summary->regions };
	if (summary)
		return (struct tw_extent){ summary->ending == TW_REASON_EXIT ? TW_EXTENT_RUN
									     : TW_EXTENT_STOPPED,
					   1 };
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	size_t count = recording->snapshots.len;
	struct tw_extent extent = {
		kind_of(count ? tw_vec_last(&recording->snapshots)->reason : TW_REASON_UNKNOWN),
		filter->snapshot ? 1 : count,
	};
	bool regions = extent.kind == TW_EXTENT_REGIONS;
	if (filter->from || filter->until || (filter->snapshot && count > 1 && !regions))
		extent.kind = TW_EXTENT_WINDOW;
	// A named region may outgrow the ring and still be whole. If not, it has TW_LOSS_WRAPPED.
	else if (extent.kind < TW_EXTENT_WRAPPED && !(regions && recording->setup.trigger) &&
		 tw_ring_has_wrapped(timeline, filter))
		extent.kind = TW_EXTENT_WRAPPED;
	return extent;
}

bool tw_extents_match(struct tw_extent old, struct tw_extent new)
{
	return old.kind == new.kind &&old.kind < TW_EXTENT_WRAPPED &&
	       (old.kind != TW_EXTENT_TO_MARK || old.snapshots == new.snapshots);
}
