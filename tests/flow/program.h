/* program.h: random x86-64 programs, and random paths through them.
 *
 * The code is assembled here byte by byte, so its branches are known without any decoder. */
#pragma once

#include "tests/flow/scene.h"

enum { PROGRAM_INSTRUCTIONS = 600 };

struct program {
	uint64_t seed;
	struct program_instruction {
		uint64_t address;
		size_t target;
		uint8_t form, len;
	} instructions[PROGRAM_INSTRUCTIONS];
};

// Maps it in two images, with direct branches between them.
void program_generate(struct program *program, uint64_t seed, struct rig *rig);
// Timing settings, packet forms and disturbances, as the seed picks them.
struct tw_sim_options program_random_options(uint64_t seed);

// One thread's path through a program.
struct runner {
	const struct program *program;
	uint64_t seed;
	size_t at;
	bool running, in_transaction;
	TW_VEC(size_t) stack;
};

// Plays about so many branches. It stops at a branch's target.
void runner_run(struct runner *runner, struct tw_sim *sim, size_t branches);
void runner_free(struct runner *runner);

// Runs a random program to the end of its trace. The rig has no stream yet.
void scene_run_random(struct scene *scene, const struct tw_sim_options *options, size_t branches);
