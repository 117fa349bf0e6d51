/* scene.h: one thread on a simulated CPU, its ground truth, and a small loop for it to run.
 *
 *     loop:   nop x 8; call short; nop x 8; call long; jne loop; jmp *%rax
 *     short:  nop x 29; ret      10 ns at 3 GHz
 *     long:   nop x 149; ret     50 ns */
#pragma once

#include "tests/flow/rig.h"

enum {
	SCENE_LOOP = 0x401000,
	SCENE_CALL_SHORT = SCENE_LOOP + 8,
	SCENE_CALL_LONG = SCENE_CALL_SHORT + 5 + 8,
	SCENE_JNE = SCENE_CALL_LONG + 5,
	SCENE_JMP_RAX = SCENE_JNE + 2,
	SCENE_SHORT = SCENE_LOOP + 0x40,
	SCENE_LONG = SCENE_LOOP + 0x80,
	SCENE_BYTES = 0x200,
	SCENE_BRANCHES = 5, // in a round
};

struct scene {
	struct rig rig;
	struct tw_sim sim;
	tw_truth truth;
	decoded_tracks tracks;
};

// Starts the CPU, with no code mapped.
void scene_init(struct scene *scene, const struct tw_sim_options *options);
// Also maps the loop, and resumes at its start. Null `options` are the defaults.
void scene_start(struct scene *scene, const struct tw_sim_options *options);
// `stall_before` is the branch of each round that is late by `stall_ns`.
void scene_play(struct scene *scene, size_t rounds, size_t stall_before, double stall_ns);
// Ends the trace, and decodes all of it in every way.
const struct decoded *scene_finish(struct scene *scene);
// Decodes the streams that the test has made.
const struct decoded *scene_decode(struct scene *scene);
void scene_free(struct scene *scene);
