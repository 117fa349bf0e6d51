#include "analysis/timeline/long_waits.h"

static tw_time length_of(const struct tw_long_wait *wait)
{
	return wait->interval->end - wait->interval->start;
}

static int most_important_first(const void *left, const void *right)
{
	const struct tw_long_wait *a = left, *b = right;
	int order = b->in_trigger - a->in_trigger;
	order = order ? order : TW_COMPARE(length_of(b), length_of(a));
	return order ? order : TW_COMPARE(a->index, b->index);
}

bool tw_long_waits_offer(struct tw_long_waits *waits, struct tw_long_wait wait,
			 const tw_ancestry *callers)
{
	if (waits->list.len == waits->room) {
		if (most_important_first(&wait, tw_vec_last(&waits->list)) > 0)
			return true;
		waits->list.len--;
	}
	for (size_t i = callers->len; i-- > 0 && wait.frame_count < TW_THREAD_FRAMES;) {
		uint32_t function = callers->items[i].function;
		if (function != TW_FUNCTION_KERNEL &&
		    !tw_function_is_kernel(waits->functions, function))
			wait.frames[wait.frame_count++] = function;
	}
	if (!tw_vec_push(&waits->list, wait))
		return false;
	tw_vec_sort(&waits->list, most_important_first);
	return true;
}

bool tw_long_wait_find_other(struct tw_timeline *timeline, const struct tw_long_wait *wait,
			     struct tw_other_thread *out, struct tw_error *err)
{
	struct tw_wait_site site = { wait->track,
				     wait->interval->period,
				     wait->interval->preempted,
				     wait->frames,
				     wait->frame_count,
				     wait->frames[wait->frame_count ? wait->frame_count - 1 : 0] };
	return tw_other_thread_find(timeline, &site, out, err);
}
