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

// Something that happens at a place in the program.
struct tw_plant {
	enum tw_plant_kind { TW_PLANT_STALL, TW_PLANT_SLEEP, TW_PLANT_OVERFLOW } kind;
	const char *function; // or null, and then `address` is in the image
	uint64_t address;
	bool before;   // the call of the function, not after it
	double amount; // nanoseconds, or branches
	uint64_t nth;  // from 1; 0: each time
	uint64_t hits;
};

// Parses WHERE,AMOUNT[,N], and keeps pointers into the text.
bool tw_plant_parse(char *text, enum tw_plant_kind kind, struct tw_plant *out,
		    struct tw_error *err);
// Whether it happens among the instructions that lead up to a step. Counts the hit.
bool tw_plant_fires(struct tw_plant *plant, const struct tw_script_step *previous,
		    const struct tw_script_step *step);
