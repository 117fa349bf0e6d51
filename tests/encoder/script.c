#include "tests/encoder/script.h"

#include "base/cleanup.h"
#include "decoder/pt/flow.h"

static bool add_track(tw_script *script, struct tw_flow_cursor *cursor)
{
	if (!tw_vec_push(script, (struct tw_script_track){ .track = *cursor->track }))
		return false;
	for (const struct tw_branch_batch *batch; (batch = tw_flow_next(cursor));)
		for (size_t i = 0; i < batch->len; i++)
			if (!tw_vec_push(&tw_vec_last(script)->steps,
					 (struct tw_script_step){ batch->items[i], batch->view }))
				return false;
	return true;
}

bool tw_script_load(const struct tw_recording *recording, tw_script *script, struct tw_error *err)
{
	tw_cleanup(tw_flow_close) struct tw_flow *flow = NULL;
	if (!tw_flow_open(recording, &(struct tw_decode_options){ .jobs = 1 }, &flow, err))
		return false;
	const struct tw_track_list *tracks = tw_flow_tracks(flow);
	for (size_t i = 0; i < tracks->len; i++) {
		struct tw_time_range all = { &tracks->items[i], 0, TW_TIME_MAX, 0 };
		tw_cleanup(tw_flow_cursor_close) struct tw_flow_cursor cursor =
			tw_flow_cursor_open(flow, &all, 1, TW_DETAIL_BRANCHES, err);
		if (tw_flow_next_track(&cursor) && !add_track(script, &cursor))
			return tw_fail_memory(err);
		if (cursor.failed)
			return false;
	}
	return true;
}

void tw_script_free(tw_script *script)
{
	tw_vec_each(track, script)
		tw_vec_free(&track->steps);
	tw_vec_free(script);
}
