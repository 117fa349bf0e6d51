/* program.h: random x86-64 programs, and random ways through them.
 *
 * The code is assembled here byte by byte, so its branches are known without any decoder. */
#pragma once

#include "tests/flow/rig.h"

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

// One thread's way through a program.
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

// A random program that ran on one thread.
struct run {
	struct rig rig;
	struct program program;
	struct tw_sim sim;
	tw_truth truth;
};

// The rig has no stream yet.
void run_random_program(struct run *run, const struct tw_sim_options *options, size_t branches);
void run_free(struct run *run);
