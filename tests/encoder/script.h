/* script.h: the branches of a recording, held in memory to be played again. */
#pragma once

#include "decoder/pt/flow.h"

struct tw_script_step {
	struct tw_branch branch;
	const struct tw_view *view;
};

struct tw_script_track {
	struct tw_track track;
	TW_VEC(struct tw_script_step) steps;
};

typedef TW_VEC(struct tw_script_track) tw_script;

bool tw_script_load(const struct tw_recording *recording, tw_script *script, struct tw_error *err);
void tw_script_free(tw_script *script);
