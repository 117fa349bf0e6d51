#include "tests/encoder/script.h"

#include "base/cleanup.h"

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	tw_script *script = context;
	return tw_vec_push(script, (struct tw_script_track){ .track = *track }) ||
	       tw_fail_memory(err);
}

static bool add_steps(void *context, const struct tw_branch_batch *batch, struct tw_error *err)
{
	struct tw_script_track *track = tw_vec_last((tw_script *)context);
	for (size_t i = 0; i < batch->len; i++)
		if (!tw_vec_push(&track->steps,
				 (struct tw_script_step){ batch->items[i], batch->view }))
			return tw_fail_memory(err);
	return true;
}

bool tw_script_load(const struct tw_recording *recording, tw_script *script, struct tw_error *err)
{
	tw_cleanup(tw_flow_close) struct tw_flow *flow = NULL;
	if (!tw_flow_open(recording, &(struct tw_decode_options){ .jobs = 1 }, &flow, err))
		return false;
	size_t count;
	const struct tw_track *tracks = tw_flow_tracks(flow, &count);
	struct tw_flow_sink sink = { script, begin_track, add_steps, NULL };
	for (size_t i = 0; i < count; i++) {
		struct tw_time_range all = { &tracks[i], 0, TW_TIME_MAX, 0 };
		if (!tw_flow_walk(flow, &all, 1, TW_DETAIL_BRANCHES, &sink, err))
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
