#include "tests/encoder/script.h"

#include "base/cleanup.h"

#include <string.h>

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

bool tw_plant_parse(char *text, enum tw_plant_kind kind, struct tw_plant *out, struct tw_error *err)
{
	const char *where = strsep(&text, ","), *amount = strsep(&text, ",");
	if (!amount)
		return tw_fail(err, TW_USAGE, "give WHERE,AMOUNT[,N]", "%s has no amount", where);
	*out = (struct tw_plant){ .kind = kind, .before = !strncmp(where, "before:", 7) };
	if (!strncmp(where, "0x", 2))
		out->address = strtoull(where, NULL, 16);
	else
		out->function = out->before ? where + 7 : where;

	struct tw_duration duration = { 0 };
	uint64_t branches = 0;
	if (kind == TW_PLANT_OVERFLOW ? !tw_parse_count(amount, &branches, err)
				      : !tw_parse_duration(amount, &duration, err))
		return false;
	out->amount = (double)branches + (double)duration.value / TW_TIME_SCALE;
	return !text || tw_parse_count(text, &out->nth, err);
}

static bool enters(const struct tw_script_step *step, const char *function)
{
	unsigned kind = step->branch.kind;
	// The first call of a region was made before the recording began.
	if (kind != TW_BRANCH_CALL && kind != TW_BRANCH_JUMP && kind != TW_BRANCH_RESUME)
		return false;
	struct tw_location target = tw_view_locate(step->view, step->branch.to);
	uint32_t count, index = target.image ? tw_image_symbol_at(target.image, target.address)
					     : TW_NO_SYMBOL;
	if (index == TW_NO_SYMBOL)
		return false;
	const struct tw_symbol *symbol = &tw_image_symbols(target.image, &count)[index];
	return symbol->address == target.address && symbol->kind == TW_SYMBOL_FUNCTION &&
	       tw_image_symbol_matches(target.image, index, function);
}

static bool is_at(const struct tw_plant *plant, const struct tw_script_step *previous,
		  const struct tw_script_step *step)
{
	if (!step->branch.instructions)
		return false;
	if (plant->function)
		return enters(plant->before ? step : previous, plant->function);
	struct tw_location start = tw_view_locate(step->view, previous->branch.to);
	return start.image &&
	       plant->address - start.address <= step->branch.from - previous->branch.to;
}

bool tw_plant_fires(struct tw_plant *plant, const struct tw_script_step *previous,
		    const struct tw_script_step *step)
{
	return is_at(plant, previous, step) && (++plant->hits == plant->nth || !plant->nth);
}
