/* replay.h: plays a script on simulated CPUs, one for each thread, into a new recording. */
#pragma once

#include "tests/encoder/cpu.h"
#include "tests/encoder/inject.h"

struct tw_replay_options {
	struct tw_sim_options sim;
	TW_VEC(struct tw_injection) injections;
	uint64_t repeat;   // play each track this often,
	uint64_t size;     // and until it has this many bytes
	uint64_t ring;     // keep only so many of its last bytes; 0: all
	uint64_t copies;   // of each track, as further threads
	double apart_ns;   // between snapshots
	bool time_regions; // each snapshot records its region's length, as a latency trigger does
	FILE *truth;       // may be null
};

bool tw_replay(const struct tw_recording *source, const tw_script *script,
	       struct tw_replay_options *options, const char *path, struct tw_error *err);
